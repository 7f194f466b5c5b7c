"""Frames or flow records in, ticks out: the C traffic counters."""

import ctypes
import itertools
import os
import time as clock
from typing import Any, Iterable, Iterator, Optional, Tuple

import numpy as np

from edgeguard_runtime.detector import binding
from edgeguard_runtime.detector.binding import FLOW, call, lib
from edgeguard_runtime.detector.coerce import as_seconds, node_id
from edgeguard_runtime.detector.flows import address_text, flow_array, in_seconds, pack_address
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources import libpcap
from edgeguard_runtime.sources.capture import Capture
from edgeguard_runtime.sources.recording import Tick

__all__ = ["EDGE_FEATURES", "FEATURES", "FILE_KEY", "FLOW", "PERIOD_S", "Traffic", "flow_array"]

_NAMES = binding.names(lib.eg_traffic_feature)
FEATURES, EDGE_FEATURES = _NAMES[:48], _NAMES[48:]
PERIOD_S = 1.0
# For recorded traffic, so that results repeat. It is public, so not for a live link.
FILE_KEY = b"EdgeGuard replay"

_PROCESS_KEY = os.urandom(16)
_EDGES_PER_NODE = 16
# By this long after a frame arrived, the kernel has handed it over.
_LIVE_LAG_S = 0.25


class Traffic:
    """Counts packets or flow records into one-second ticks of the graph of hosts.

    A tick holds the `max_nodes` busiest hosts of its second, as a dictionary for
    `detector.predict(**tick)`. `max_hosts` fixes the memory. `key` is 16 bytes for the hash of
    addresses, by default random.
    """

    def __init__(
        self, max_nodes: int = 256, max_hosts: int = 4096, key: Optional[bytes] = None
    ) -> None:
        key = _PROCESS_KEY if key is None else key
        if not isinstance(key, bytes) or len(key) != 16:
            raise InputError("The key must be 16 bytes, such as os.urandom(16).")
        try:
            config = binding.TrafficConfig(max_nodes, max_hosts, tuple(key))
            fits = 1 <= max_nodes <= max_hosts <= binding.MAX_NODES
        except TypeError:
            fits = False
        if not fits:
            raise InputError(
                f"Choose integers with 1 <= max_nodes <= max_hosts <= {binding.MAX_NODES}."
            )
        self._max_nodes = max_nodes
        self._memory = np.empty(lib.eg_traffic_bytes(ctypes.byref(config)), np.uint8)
        self._handle = ctypes.c_void_p()
        where = self._memory.ctypes.data, self._memory.size
        call(lib.eg_traffic_create, ctypes.byref(config), *where, ctypes.byref(self._handle))
        self._counts = lib.eg_traffic_count(self._handle).contents
        self._ended = ctypes.c_void_p()

    @property
    def capacity(self) -> Tuple[int, int]:
        """The `max_nodes` and `max_edges` with which a detector takes every tick."""
        return self._max_nodes, self._max_nodes * _EDGES_PER_NODE

    @property
    def packets(self) -> int:
        return int(self._counts.packets)

    @property
    def not_ip(self) -> int:
        """Frames skipped because they carry something else, such as ARP."""
        return int(self._counts.not_ip)

    @property
    def malformed(self) -> int:
        """Frames skipped because their IP header is cut short or impossible."""
        return int(self._counts.malformed)

    def frame(
        self, time: float, data: bytes, link_type: int = 1, length: Optional[int] = None
    ) -> Optional[Tick]:
        """Takes a frame, `length` bytes long on the wire. Returns the tick that ended before it."""
        try:
            data = memoryview(data).tobytes()
            frame = binding.Frame(as_seconds(time), data, len(data), length or 0, link_type)
            fits = frame.length == (length or 0) and frame.link_type == link_type
        except TypeError:
            fits = False
        if not fits:
            raise InputError("A frame is bytes, and its link type and length are 32-bit integers.")
        call(lib.eg_traffic_add_frame, self._handle, ctypes.byref(frame), ctypes.byref(self._ended))
        return _copy_tick(self._ended.value)

    def flow(
        self, time: float, duration: float, source: str, destination: str, **fields: Any
    ) -> Optional[Tick]:
        """Takes a flow record, with other `fields` of FLOW. Returns the tick that ended before it.

        The record counts at its average rate for one second.
        """
        only = np.zeros(1, np.int64)
        sources, destinations = ([source], only), ([destination], only)
        record = flow_array([as_seconds(time)], duration, sources, destinations, **fields)
        return next(self._add_flows(record), None)

    def feed_frames(self, frames: Iterable[Tuple[Any, ...]]) -> Iterator[Tick]:
        """Yields every tick of some frames, each given as the arguments of `frame`."""
        yield from filter(None, itertools.starmap(self.frame, frames))
        yield from filter(None, [self.flush()])

    def feed_flows(self, flows: np.ndarray) -> Iterator[Tick]:
        """Yields every tick of a whole log, an array of FLOW. Long flows are cut into seconds."""
        if getattr(flows, "dtype", None) != FLOW or flows.ndim != 1:
            raise InputError("Flow records must be a flat array of FLOW, as flow_array makes.")
        for slices in in_seconds(flows):
            yield from self._add_flows(slices)
        yield from filter(None, [self.flush()])

    def read(self, capture: Capture) -> Iterator[Tick]:
        """Yields every tick of a file, or a tick each second from an interface, silent or not."""
        if not isinstance(capture, Capture):
            raise InputError(
                f"read() takes what open_file or open_interface gives, not {capture!r}."
            )
        while True:
            settled = clock.time() - _LIVE_LAG_S
            outcome, tick = self._drain(capture)
            if outcome == libpcap.NOTHING_YET:
                tick = self.poll(settled)
                lib.eg_traffic_listen(self._handle, settled)
            if not capture.carry_on(outcome):
                break
            if tick:
                yield tick
        yield from filter(None, [self.flush()])

    def poll(self, now: float) -> Optional[Tick]:
        """Ends the open tick if `now` lies beyond it. Call this when input may have stopped."""
        return _copy_tick(lib.eg_traffic_poll(self._handle, as_seconds(now)))

    def flush(self) -> Optional[Tick]:
        """Ends the open tick, as at the end of a log."""
        return self.poll(float("inf"))

    def node(self, address: str) -> int:
        """The id that an address has in ticks."""
        return int(lib.eg_traffic_node(self._handle, pack_address(address)))

    def address(self, node: int) -> str:
        """The address of a node of the latest tick."""
        packed = lib.eg_traffic_address(self._handle, node_id(node))
        if not packed:
            raise InputError(f"Node {node} is not in the latest tick. Ask before the next ends.")
        return address_text(ctypes.string_at(packed, 16))

    def _add_flows(self, flows: np.ndarray) -> Iterator[Tick]:
        start, done, taken = flows.ctypes.data, 0, ctypes.c_size_t()
        results = ctypes.byref(taken), ctypes.byref(self._ended)
        while done < len(flows):
            rest = start + done * FLOW.itemsize, len(flows) - done
            call(lib.eg_traffic_add_flows, self._handle, *rest, *results)
            done += taken.value
            yield from filter(None, [_copy_tick(self._ended.value)])

    def _drain(self, capture: Capture) -> Tuple[int, Optional[Tick]]:
        if capture.closed:
            raise InputError(f"{capture.name} is closed. Read it inside its `with` block.")
        if not capture.handle:
            return libpcap.NOTHING_YET, None
        outcome = ctypes.c_int()
        source = capture.pcap.pcap_next_ex, capture.handle, capture.link_type
        results = ctypes.byref(outcome), ctypes.byref(self._ended)
        try:
            call(lib.eg_traffic_drain, self._handle, *source, *results)
        except InputError as error:
            raise InputError(f"{capture.name}: {error}") from None
        return outcome.value, _copy_tick(self._ended.value)


def _copy_tick(address: Any) -> Optional[Tick]:
    if not address:
        return None
    return binding.Tick.from_address(address).copied(len(FEATURES), len(EDGE_FEATURES))
