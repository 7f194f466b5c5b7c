"""Episodes, read off the attack packets that the capture shows."""

import numpy as np

from edgeguard.simulators.traffic.addresses import ADDRESS, addresses_of

EPISODE = np.dtype(
    [("node", ADDRESS), ("start", "f8"), ("end", "f8"), ("label", "U6"), ("kind", "U13")]
)
_TELLING = 8  # packets of a pulse, before which nobody could know it


def episodes_of(sent: np.ndarray, kind: str, evident: float, pause: float) -> np.ndarray:
    """The victim's episodes and then each source's, from one attack's packets in time order."""
    time = sent["time"]
    pulses = np.split(time, np.flatnonzero(np.diff(time) > pause) + 1)
    spans = [
        (pulse[max(_TELLING - 1, int(pulse.searchsorted(evident)))], pulse[-1])
        for pulse in pulses
        if len(pulse) >= _TELLING and pulse[-1] >= evident
    ]
    sources, first, source = np.unique(sent["src"], return_index=True, return_inverse=True)
    last = time[first]
    np.maximum.at(last, source, time)

    episodes = np.zeros(len(spans) + len(sources), EPISODE)
    episodes["node"] = addresses_of(np.append(sent["dst"][: len(spans)], sources))
    episodes["start"] = np.append([start for start, _ in spans], time[first])
    episodes["end"] = np.append([end for _, end in spans], last)
    episodes["label"], episodes["kind"] = "source", kind
    episodes["label"][: len(spans)] = "victim"
    return episodes
