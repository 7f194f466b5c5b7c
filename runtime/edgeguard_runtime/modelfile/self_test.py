"""A few consecutive ticks, stored in the model file with the scores that PyTorch gave them."""

from typing import List, NamedTuple

import numpy as np

from edgeguard_runtime.modelfile.container import pack_array, unpack_arrays
from edgeguard_runtime.sources.recording import Tick

# Nodes are renumbered from 0, which keeps the site's ids out of the file and the edges small.
_FIELDS = (("features", "<f4"), ("nodes", "<u2"), ("edges", "<u2"), ("edge_features", "<f4"))


class SelfTest(NamedTuple):
    ticks: List[Tick]
    scores: List[np.ndarray]

    def pack(self) -> bytes:
        return b"".join(
            b"".join(pack_array(tick[name], dtype) for name, dtype in _FIELDS)
            + pack_array(scores, "<f4")
            for tick, scores in zip(self.ticks, self.scores)
        )


def unpack_self_test(data: bytes, features: int, edge_features: int) -> SelfTest:
    """Raises ValueError if the arrays do not fit together."""
    arrays = unpack_arrays(data, [dtype for _, dtype in _FIELDS] + ["<f4"])
    test = SelfTest([], [])
    for rows, nodes, edges, links, scores in zip(*[arrays] * 5):
        test.ticks.append(
            {
                "features": rows.reshape(len(nodes), features).copy(),
                "nodes": nodes.astype(np.int64),
                "edges": edges.reshape(len(edges) // 2, 2).astype(np.int64),
                "edge_features": links.reshape(len(edges) // 2, edge_features).copy(),
            }
        )
        test.scores.append(scores.reshape(len(nodes)))
    return test
