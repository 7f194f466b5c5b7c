"""A veth pair in a network namespace of its own, for tests of live capture.

    with namespaces.link() as link:
        watcher = link.start(sys.executable, ..., link.WATCHED, capabilities=["net_raw"])
        link.wait_for_capture()
        link.send(frames)

Neither end has an address, so the link is silent but for what a test sends.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import time
import uuid

import pytest

import programs

_SENDER = """
import pickle, socket, sys, time
frames, repeat, rate = pickle.load(sys.stdin.buffer)
with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
    wire.bind((sys.argv[1], 0))
    start = time.monotonic()
    for number, frame in enumerate(frames * repeat):
        if rate:
            time.sleep(max(0, start + number / rate - time.monotonic()))
        wire.send(frame)
"""


class Link:
    WATCHED, SENDING = "watched", "sending"

    def __init__(self, namespace, stack):
        self._namespace, self._stack = namespace, stack
        self._inside = ["ip", "netns", "exec", namespace]

    def ip(self, *arguments):
        command = ["ip", "-n", self._namespace, *arguments]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def plug(self):
        """Makes the pair, as at first or after `ip("link", "delete", WATCHED)`."""
        self.ip("link", "add", self.WATCHED, "type", "veth", "peer", "name", self.SENDING)
        for end in (self.WATCHED, self.SENDING):
            self.ip("link", "set", end, "addrgenmode", "none")
            self.ip("link", "set", end, "up")

    def start(self, *command, capabilities=None):
        """A process in the namespace, with text pipes. Given `capabilities`, it has no others."""
        if capabilities is not None:
            kept = ",".join(["-all", *(f"+{name}" for name in capabilities)])
            command = [programs.tool("setpriv"), f"--bounding-set={kept}", *command]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = self._stack.enter_context(subprocess.Popen([*self._inside, *command], **pipes))
        self._stack.callback(process.kill)
        return process

    def wait_for_capture(self):
        """Until the watched end is up, and something has made it promiscuous."""
        deadline = time.monotonic() + 30
        while True:
            details = self.ip("-details", "link", "show", self.WATCHED)
            if "state UP" in details and "promiscuity 0" not in details:
                # Frames that come while libpcap is still setting up its buffer are lost.
                time.sleep(0.3)
                return
            assert time.monotonic() < deadline, "nothing captures on the link"
            time.sleep(0.05)

    def send(self, frames, repeat=1, rate=None):
        """Sends Ethernet frames to the watched end: `rate` a second, or as fast as it can."""
        command = [*self._inside, sys.executable, "-c", _SENDER, self.SENDING]
        subprocess.run(command, input=pickle.dumps((list(frames), repeat, rate)), check=True)


@contextlib.contextmanager
def link():
    namespace = f"edgeguard-{uuid.uuid4().hex[:8]}"
    made = subprocess.run([programs.tool("ip"), "netns", "add", namespace], capture_output=True)
    if made.returncode and not os.environ.get("CI"):
        pytest.skip("making a network namespace is not permitted")
    assert made.returncode == 0, made.stderr
    with contextlib.ExitStack() as stack:
        stack.callback(subprocess.run, ["ip", "netns", "delete", namespace], check=True)
        pair = Link(namespace, stack)
        pair.plug()
        yield pair
