"""Hosts are numbers while a scene is drawn, and 16-byte addresses once it is finished.

A number below 2**32 is an IPv4 address. One below 2**33 is a group in ff02::/16. Any other holds
an IPv6 host's /48 and its place there. A finished IPv4 address is in its IPv4-mapped form.
"""

from ipaddress import ip_address
from socket import AF_INET, AF_INET6, inet_ntop

import numpy as np

from edgeguard_runtime.errors import InputError

ADDRESS = np.dtype("V16")
FIRST_IPV6 = 1 << 32
_MAPPED = bytes(10) + b"\xff\xff"
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # odd, so that distinct hosts stay distinct


def is_group(hosts: np.ndarray) -> np.ndarray:
    """Multicast or broadcast."""
    return (hosts >= 224 << 24) & (hosts < 2 * FIRST_IPV6)


def addresses_of(hosts: np.ndarray) -> np.ndarray:
    number = hosts.astype(np.uint64)
    kinds = [hosts < FIRST_IPV6, hosts < 2 * FIRST_IPV6]
    halves = np.empty((len(hosts), 2), ">u8")
    halves[:, 0] = np.select(kinds, [np.uint64(0), np.uint64(0xFF02 << 48)], number >> 16 << 16)
    halves[:, 1] = np.select(kinds, [number | 0xFFFF << 32, number & 0xFFFF], number * _SCRAMBLE)
    return halves.view(ADDRESS)[:, 0]


def is_ipv4(addresses: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(addresses).view("V12,V4")["f0"] == np.void(_MAPPED)


def packed_address(text: str) -> np.void:
    try:
        packed = ip_address(text).packed
    except ValueError:
        raise InputError(f"{text!r} is not an IP address. Give one such as 192.0.2.7.") from None
    return np.void(packed if len(packed) == 16 else _MAPPED + packed)


def address_names(addresses: np.ndarray) -> list[str]:
    return [
        inet_ntop(AF_INET, packed[12:]) if packed[:12] == _MAPPED else inet_ntop(AF_INET6, packed)
        for packed in addresses.tolist()
    ]
