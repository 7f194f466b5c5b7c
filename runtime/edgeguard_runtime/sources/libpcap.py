"""pcap.h in ctypes. The library is loaded on first use, so only captures need it."""

import ctypes
import functools
from ctypes import c_char_p, c_int, c_uint
from ctypes import c_void_p as address
from typing import Any, Dict

from edgeguard_runtime.errors import BackendError

# What pcap_next_ex returns.
FRAME, NOTHING_YET, FAILED, END_OF_FILE = 1, 0, -1, -2
# Some of what pcap_activate returns.
NO_SUCH_DEVICE, PERMISSION_DENIED, NOT_UP = -5, -8, -9

# Debian's name for the library, and everyone else's.
_NAMES = ("libpcap.so.0.8", "libpcap.so.1")
_SIGNATURES: Dict[str, Any] = {
    "pcap_open_offline": (address, c_char_p, c_char_p),
    "pcap_create": (address, c_char_p, c_char_p),
    "pcap_set_snaplen": (c_int, address, c_int),
    "pcap_set_promisc": (c_int, address, c_int),
    "pcap_set_timeout": (c_int, address, c_int),
    "pcap_set_buffer_size": (c_int, address, c_int),
    "pcap_activate": (c_int, address),
    "pcap_compile": (c_int, address, address, c_char_p, c_int, c_uint),
    "pcap_setfilter": (c_int, address, address),
    "pcap_freecode": (None, address),
    "pcap_setnonblock": (c_int, address, c_int, c_char_p),
    "pcap_get_selectable_fd": (c_int, address),
    "pcap_datalink": (c_int, address),
    "pcap_stats": (c_int, address, address),
    "pcap_geterr": (c_char_p, address),
    "pcap_close": (None, address),
}


class Program(ctypes.Structure):
    _fields_ = (("length", c_uint), ("instructions", address))


class Statistics(ctypes.Structure):
    _fields_ = (("received", c_uint), ("dropped", c_uint), ("dropped_by_interface", c_uint))


def error_buffer() -> Any:
    return ctypes.create_string_buffer(256)


@functools.lru_cache(maxsize=None)
def load() -> ctypes.CDLL:
    for file in _NAMES:
        try:
            library = ctypes.CDLL(file)
        except OSError:
            continue
        for name, (result, *arguments) in _SIGNATURES.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, arguments
        return library
    raise BackendError("Captures need libpcap. Install it with `sudo apt install libpcap0.8`.")
