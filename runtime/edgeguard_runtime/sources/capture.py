"""Capture files and live interfaces, opened with libpcap for `Traffic.read`."""

import abc
import ctypes
import logging
import os
import select
import time
from pathlib import Path
from typing import Any, Optional, TypeVar, Union

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources import libpcap

_log = logging.getLogger("edgeguard")
_Self = TypeVar("_Self", bound="Capture")

# pcap in microseconds, in nanoseconds and as Kuznetsov modified it; pcapng.
_MAGIC_NUMBERS = (0xA1B2C3D4, 0xA1B23C4D, 0xA1B2CD34, 0x0A0D0D0A)
# Room for tags, IPv6 with some extensions, and TCP's flags.
_SNAP_BYTES = 160
# A tenth of a second of a gigabit flood, and several seconds of most links.
_BUFFER_BYTES = 32 << 20
# The kernel hands frames over at least this often.
_DELIVERY_S = 0.1
_DROP_WARNING_INTERVAL_S = 10


class Capture(abc.ABC):
    """An open source of frames. `handle` is libpcap's, and None while there is none."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.pcap = libpcap.load()
        self.handle: Optional[int] = None
        self.closed = False

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    @property
    def link_type(self) -> int:
        return int(self.pcap.pcap_datalink(self.handle))

    def close(self) -> None:
        self._release()
        self.closed = True

    @abc.abstractmethod
    def carry_on(self, outcome: int) -> bool:
        """Deals with what pcap_next_ex last returned, and says whether more frames may come."""

    def _release(self) -> None:
        if self.handle:
            self.pcap.pcap_close(self.handle)
        self.handle = None

    def _error(self) -> str:
        return str(self.pcap.pcap_geterr(self.handle).decode(errors="replace"))


class File(Capture):
    def __init__(self, path: Union[str, Path]) -> None:
        super().__init__("standard input" if path == "-" else str(path))
        error = libpcap.error_buffer()
        self.handle = self.pcap.pcap_open_offline(os.fsencode(path), error)
        if not self.handle:
            reason = os.fsdecode(error.value).replace(f"{path}: ", "")
            advice = "Unpack it, or pipe it from zcat to `-`." if str(path).endswith(".gz") else ""
            raise InputError(
                f"Cannot read {self.name}: {reason}. Give a pcap or pcapng file. {advice}".strip()
            )

    def carry_on(self, outcome: int) -> bool:
        if outcome == libpcap.FAILED:
            if "truncated" not in self._error():
                raise InputError(
                    f"Cannot read all of {self.name}: {self._error()}. If it is damaged, repair it "
                    "with pcapfix; if it mixes link types, split it by interface with tshark."
                )
            _log.warning("%s: dropped the last frame, which is cut short.", self.name)
        return outcome == libpcap.FRAME


class Interface(Capture):
    """`dropped` counts the frames that the kernel had no room for."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.dropped = 0
        self._dropped_by_handle = 0
        self._next_drop_check = 0.0
        status = self._open()
        if status == libpcap.PERMISSION_DENIED:
            raise InputError(
                f"Capturing on {name} needs CAP_NET_RAW. Run as root, or give the service "
                "`AmbientCapabilities=CAP_NET_RAW`."
            )
        if status == libpcap.NO_SUCH_DEVICE:
            raise InputError(f"There is no interface named {name!r}. `ip link` lists them.")
        if status == libpcap.NOT_UP:
            _log.warning("%s is down; waiting for it.", name)
        elif status < 0:
            raise InputError(f"Cannot capture on {name}: {self._failure}.")

    def close(self) -> None:
        self._report_drops()
        super().close()

    def carry_on(self, outcome: int) -> bool:
        if outcome == libpcap.FAILED:
            # The interface is gone or, in libpcap before 1.10, merely down.
            _log.warning("%s: %s; waiting for it.", self.name, self._error())
            self._report_drops()
            self._release()
        elif not self.handle:
            time.sleep(_DELIVERY_S)
            if self._open() >= 0:
                _log.info("%s is back.", self.name)
        elif outcome == libpcap.NOTHING_YET:
            select.select([self.pcap.pcap_get_selectable_fd(self.handle)], [], [], _DELIVERY_S)
        if time.monotonic() >= self._next_drop_check:
            self._report_drops()
        return True

    def _open(self) -> int:
        """Returns libpcap's status, which is negative for a failure."""
        pcap, error = self.pcap, libpcap.error_buffer()
        self.handle = pcap.pcap_create(os.fsencode(self.name), error)
        if not self.handle:
            self._failure = os.fsdecode(error.value)
            return libpcap.FAILED
        self._dropped_by_handle = 0
        pcap.pcap_set_snaplen(self.handle, _SNAP_BYTES)
        pcap.pcap_set_promisc(self.handle, 1)
        pcap.pcap_set_timeout(self.handle, int(_DELIVERY_S * 1000))
        pcap.pcap_set_buffer_size(self.handle, _BUFFER_BYTES)
        status: int = pcap.pcap_activate(self.handle)
        if status >= 0:
            status = self._set_empty_filter() or pcap.pcap_setnonblock(self.handle, 1, error)
        if status < 0:
            self._failure = self._error()
            self._release()
        return status

    def _set_empty_filter(self) -> int:
        """The kernel learns the snap length from the filter, and with none copies whole frames."""
        program = ctypes.byref(libpcap.Program())
        status: int = self.pcap.pcap_compile(self.handle, program, b"", 1, 0)
        status = status or self.pcap.pcap_setfilter(self.handle, program)
        self.pcap.pcap_freecode(program)
        return status

    def _report_drops(self) -> None:
        statistics = libpcap.Statistics()
        if not self.handle or self.pcap.pcap_stats(self.handle, ctypes.byref(statistics)):
            return
        new = (statistics.dropped - self._dropped_by_handle) % (1 << 32)
        self._dropped_by_handle = statistics.dropped
        self.dropped += new
        self._next_drop_check = time.monotonic() + (_DROP_WARNING_INTERVAL_S if new else 1)
        if new:
            _log.warning("%s: the kernel dropped %d frames, so counts are low.", self.name, new)


def is_capture(path: Union[str, Path]) -> bool:
    """Whether a file begins as pcap or pcapng does. A pipe is not looked into."""
    if not Path(path).is_file():
        return False
    try:
        with Path(path).open("rb") as file:
            start = file.read(4)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return any(
        number in _MAGIC_NUMBERS
        for number in (int.from_bytes(start, "big"), int.from_bytes(start, "little"))
    )


def open_file(path: Union[str, Path]) -> File:
    """Opens pcap or pcapng; `-` is standard input."""
    return File(str(path))


def open_interface(name: str) -> Interface:
    """Starts capturing, in promiscuous mode. An interface that is down is waited for."""
    return Interface(name)
