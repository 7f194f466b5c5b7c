"""Equations 1 to 8 and 12 to 16: from raw readings to each station's features, and the graph."""

import re
from typing import NamedTuple

import torch
from torch import Tensor, nn

from edgeguard.models.columns import named, pick
from edgeguard.models.stag_guardnet.options import Options
from edgeguard_export.layers import (
    Affinity,
    Delay,
    Deviation,
    Difference,
    Fade,
    Graph,
    Robust,
    SignedLog,
    Standardise,
    UnitRange,
)
from edgeguard_export.targets.egm import Interface
from edgeguard_runtime.errors import InputError

_SPATIAL = (
    r"uav|drone|altitude|distance|rssi|drift|overlap|latitude|longitude|zone|district"
    r"|^(x|y|lat|lon)$"
)
_COMMUNICATION = (
    r"packet|pkt|pps|byte|syn|udp|connect|conn|session|handshake|retrans|message|request"
)
_DEVIATION = (
    r"(packet|arrival).?rate|pps|syn|udp|fail|latency|queue|retr|delay|downgrade|rssi|overlap"
)
_SAMPLED_PLACES = 1000


class Groups(NamedTuple):
    spatial: list[str]
    communication: list[str]
    deviation: list[str]


def groups_of(features: list[str], options: Options) -> Groups:
    """Where no name says what a column is, all serve, except as places."""

    def group(setting: str, pattern: str) -> list[str]:
        usual = [name for name in features if re.search(pattern, name, re.IGNORECASE)]
        return named(setting, features) or usual

    return Groups(
        group(options.spatial, _SPATIAL),
        group(options.communication, _COMMUNICATION) or features,
        group(options.deviation, _DEVIATION) or features,
    )


class Conditioning(nn.Module):
    def __init__(self, interface: Interface, options: Options) -> None:
        super().__init__()
        if not (0 < options.baseline < 1 and max(options.persistence, options.retention) < 1):
            raise InputError("baseline, persistence and retention must lie between 0 and 1.")
        self.features, self.options = interface.features, options
        self.groups, count = groups_of(interface.features, options), len(interface.features)
        self.width = 2 * (2 * count + 3)
        self.scale = nn.Sequential(SignedLog(count), UnitRange(count))
        self.change, self.deviation = Difference(), Deviation(options.baseline)
        self.persist, self.difference = Fade(options.persistence), Difference()
        self.robust, self.standardise = Robust(count), Standardise(count + 3)
        self.filter = Standardise(self.width, min_variance=options.min_variance)

    def forward(self, features: Tensor, graph: Graph) -> tuple[Tensor, Tensor, Tensor]:
        """Returns H [stations, width], the readings from 0 to 1, and the deviation score."""
        y = self.scale(features)
        change = self.change(y, graph)
        deviation = self.deviation(change, graph)
        trend, score = (self._mean_size(x) for x in (change, deviation))
        persistence = self.persist(score, graph) * (1 - self.options.persistence)
        slow = self.standardise(torch.cat([y - deviation, trend, score, persistence], 1))
        v = torch.cat([self.robust(deviation), slow], 1)
        return self.filter(torch.cat([v, self.difference(v, graph)], 1)), y.clamp(0, 1), score

    def _mean_size(self, x: Tensor) -> Tensor:
        names = self.groups.deviation
        return pick(x, self.features, *names).abs().sum(1, keepdim=True) / len(names)


class Places(Standardise):
    """Scales all channels alike, so that a squared distance is that over `2 sigma^2`, where sigma
    is the median distance between two stations."""

    def fit(self, x: Tensor) -> None:
        sigma = torch.pdist(x[:: 1 + len(x) // _SAMPLED_PLACES]).median().nan_to_num()
        self.gain.fill_((2 * sigma**2 + 1e-2).rsqrt())


class Links(nn.Module):
    """Builds the tick's graph, and returns what `Aggregate` needs."""

    def __init__(self, features: list[str], groups: Groups, options: Options) -> None:
        super().__init__()
        self.features, self.groups, self.options = features, groups, options
        self.places = Places(len(groups.spatial), limit=100) if groups.spatial else None
        self.delay, self.affinity = Delay(), Affinity(options.closeness * bool(groups.spatial))

    def forward(self, unit: Tensor, score: Tensor, graph: Graph) -> Tensor:
        places = pick(unit, self.features, *self.groups.spatial)
        talk = pick(unit, self.features, *self.groups.communication)
        length = ((talk * talk).sum(1, keepdim=True) + 1e-6).sqrt()
        talk, score = talk * (self.options.similarity**0.5 / length), score.clamp(max=1)
        queries = torch.cat([talk, self.options.coupling * self.delay(score, graph)], 1)
        places = self.places(places) if self.places else places
        return self.affinity(places, queries, torch.cat([talk, score], 1), graph)
