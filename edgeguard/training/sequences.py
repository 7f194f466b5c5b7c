"""For networks with long memories, whose training data is made afresh for every pass."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch

from edgeguard.training.batches import Batch, random_batches, sample_batch
from edgeguard.training.dataset import Dataset, prepare
from edgeguard.training.recipe import History, Recipe
from edgeguard.training.split import Split
from edgeguard_export.targets.egm import Interface
from edgeguard_runtime.sources.recording import Recording

_ROWS_IN_A_PASS = 300_000
_FIXED_SHARE = 1 / 8  # of the batches, which come from the data that the teacher has judged
_LEAST_BATCHES, _SAMPLE_ROWS = 20, 100_000


class SequenceRecipe(Recipe):
    ticks: ClassVar[int]  # that a batch spans, and that gradients reach back

    def __init__(self, options: Any, interface: Interface, data: Dataset, split: Split) -> None:
        super().__init__(options, interface, data, split)
        self._injection = split.injection
        self._recordings = split.injection.recordings if split.injection else split.train

    def vary(self, recording: Recording, rng: np.random.Generator) -> Recording:
        """Augments a recording before it goes through the stream."""
        return recording

    def starts(self, data: Dataset) -> np.ndarray | None:
        """The ticks at which a stream may begin, if not at any."""
        return None

    def batches(
        self, rows: int, history: History, rng: np.random.Generator, device: torch.device
    ) -> Iterator[Batch]:
        def walk(data: Dataset) -> Iterator[Batch]:
            ticks = self.ticks if self.interface.ordered else 1
            return random_batches(data, rows, rng, device, ticks, 1, self.starts(data))

        fixed = walk(self.data)
        while True:
            data = prepare(
                [self._remade(each, rng) for each in self._stretches(rng)], self.interface
            )
            for batch in itertools.islice(walk(data), max(_LEAST_BATCHES, data.rows // rows)):
                yield replace(batch, remade=True)
                if rng.random() < _FIXED_SHARE:
                    yield next(fixed)

    def sample(self, device: torch.device) -> Batch:
        """Without the injected attacks."""
        data = prepare(self._stretches(np.random.default_rng(0)), self.interface)
        return sample_batch(data, device, min(_SAMPLE_ROWS, 2 * data.rows), 8 * self.ticks)

    def _stretches(self, rng: np.random.Generator) -> list[Recording]:
        """Of each recording, as much as fits in a pass."""
        share = min(1, _ROWS_IN_A_PASS / sum(len(each.nodes) for each in self._recordings))
        stretches = []
        for recording in self._recordings:
            ticks = min(
                recording.tick_count, max(8 * self.ticks, round(share * recording.tick_count))
            )
            start = int(rng.integers(recording.tick_count - ticks + 1))
            stretches.append(recording.span(start, start + ticks))
        return stretches

    def _remade(self, recording: Recording, rng: np.random.Generator) -> Recording:
        recording = self.vary(recording, rng)
        return self._injection.inject(recording, rng) if self._injection else recording
