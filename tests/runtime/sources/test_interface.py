"""Live capture, on a veth pair."""

import signal
import sys
import time

import numpy as np
import pytest

from packets import ethernet, udp

WATCH = """
import sys, edgeguard
from edgeguard_runtime.sources.capture import open_interface
traffic = edgeguard.Traffic()
try:
    with open_interface(sys.argv[1]) as capture:
        for tick in traffic.read(capture):
            size = tick["features"][:, 1].max(initial=0)
            print(tick["time"], len(tick["nodes"]), traffic.packets, size, flush=True)
except edgeguard.InputError as error:
    sys.exit(str(error))
except KeyboardInterrupt:
    print(traffic.packets, capture.dropped)
"""
FRAME = ethernet(udp("10.0.0.2", "10.0.0.1", 1000))


def watch(link, name="watched", capabilities=("net_raw",)):
    # A shell's background jobs inherit an ignored SIGINT.
    code = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler){WATCH}"
    return link.start(sys.executable, "-c", code, name, capabilities=capabilities)


def ticks_until(watcher, done):
    """Rows of time, nodes, packets so far, and the largest mean size."""
    ticks = []
    while not ticks or not done(*ticks[-1]):
        assert len(ticks) < 15
        line = watcher.stdout.readline()
        assert line, watcher.stderr.read()
        ticks.append([float(word) for word in line.split()])
    return ticks


def interrupt(watcher):
    watcher.send_signal(signal.SIGINT)
    watcher.wait(timeout=2)
    packets, dropped = map(int, watcher.stdout.readlines()[-1].split())
    return packets, dropped, watcher.stderr.read()


def test_cap_net_raw_is_enough_and_a_silent_link_keeps_ticking(link):
    watcher = watch(link)
    ticks = ticks_until(watcher, lambda *_: True)
    link.send([FRAME], 100)
    ticks += ticks_until(watcher, lambda _, nodes, packets, __: packets == 100 and not nodes)
    times, nodes, _, sizes = np.transpose(ticks)
    assert (np.diff(times) == 1).all()
    assert times[-1] == pytest.approx(time.time(), abs=2)
    assert (nodes[0], nodes.max(), sizes.max()) == (0, 2, 1028)
    assert interrupt(watcher) == (100, 0, "")


def test_capture_outlives_a_link_that_goes_down_or_away(link):
    link.ip("link", "set", link.WATCHED, "down")
    watcher = watch(link)
    ticks = ticks_until(watcher, lambda *_: True)

    def hear_100_more():
        link.wait_for_capture()
        link.send([FRAME], 100)
        expected = ticks[-1][2] + 100
        ticks.extend(ticks_until(watcher, lambda _, __, packets, ___: packets == expected))

    link.ip("link", "set", link.WATCHED, "up")
    hear_100_more()
    link.ip("link", "set", link.WATCHED, "down")
    ticks += ticks_until(watcher, lambda *_: True)
    link.ip("link", "set", link.WATCHED, "up")
    hear_100_more()
    link.ip("link", "delete", link.WATCHED)
    link.plug()
    hear_100_more()
    assert (np.diff(np.transpose(ticks)[0]) == 1).all()
    assert interrupt(watcher)[2].count("waiting for it") >= 2


def test_kernel_drops_are_reported(link):
    watcher = watch(link)
    link.wait_for_capture()
    watcher.send_signal(signal.SIGSTOP)
    link.send([FRAME], 200_000)
    watcher.send_signal(signal.SIGCONT)
    resumed = time.time()
    ticks_until(watcher, lambda end, *_: end > resumed)
    packets, dropped, warnings = interrupt(watcher)
    # Whole frames would fill the buffer at 30,000.
    assert packets > 60_000
    assert packets + dropped == 200_000
    assert f"the kernel dropped {dropped} frames" in warnings


@pytest.mark.parametrize(
    ("name", "capabilities", "message"),
    [("watched", [], "needs CAP_NET_RAW"), ("absent", ["net_raw"], "no interface named 'absent'")],
)
def test_an_interface_that_cannot_be_opened_says_why(link, name, capabilities, message):
    assert message in watch(link, name, capabilities).communicate(timeout=20)[1]
