"""The batch of each step, which depends on the seed and the step alone."""

import itertools
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from mansard.training.crops import Crops
from mansard.training.recipe import Recipe

# A pool covers the labelled pixels this many times over, within its limits.
POOL_COVER = 4
LEAST_POOL = 400


class Batch(NamedTuple):
    pixels: Tensor
    ids: Tensor
    seams: Tensor
    encoded: list[Tensor] | None = None
    """The backbone's output for these pixels, where that is cached."""


class Share(NamedTuple):
    """One process's part of every batch."""

    batch: int
    process: int = 0
    processes: int = 1

    @property
    def size(self) -> int:
        return self.batch // self.processes

    def places(self, first_step: int) -> Iterator[int]:
        """Its places in the endless row of crops."""
        for step in itertools.count(first_step):
            first = step * self.batch + self.process * self.size
            yield from range(first, first + self.size)


def _start_worker(index: int) -> None:
    cv2.setNumThreads(0)


def fresh_batches(
    crops: Crops, share: Share, first_step: int, workers: int, pin: bool
) -> Iterator[Batch]:
    loader = DataLoader(
        crops,
        share.size,
        sampler=share.places(first_step),
        num_workers=workers,
        worker_init_fn=_start_worker,
        pin_memory=pin,
        generator=torch.Generator(),
    )
    return itertools.starmap(Batch, loader)


def cached_batches(
    crops: Crops,
    recipe: Recipe,
    share: Share,
    first_step: int,
    seed: int,
    encode: Callable[[Tensor], list[Tensor]],
) -> Iterator[Batch]:
    """From a fixed pool of crops, each of which goes through the frozen backbone once."""
    wanted = POOL_COVER * crops.labelled_pixels // recipe.crop**2
    size = min(max(wanted, LEAST_POOL), recipe.cache)
    pool: dict[int, list[Tensor]] = {}

    def entry(index: int) -> list[Tensor]:
        if index not in pool:
            pixels, *labels = (torch.from_numpy(part)[None] for part in crops[index])
            pool[index] = [
                pixels,
                *labels,
                *(level.to("cpu", torch.bfloat16) for level in encode(pixels)),
            ]
        return pool[index]

    @lru_cache(maxsize=1)
    def shuffled(turn: int) -> list[int]:
        return list(np.random.default_rng([seed, turn]).permutation(size))

    order = (shuffled(place // size)[place % size] for place in share.places(first_step))
    while True:
        entries = [entry(int(index)) for index in itertools.islice(order, share.size)]
        pixels, ids, seams, *encoded = map(torch.cat, zip(*entries, strict=True))
        yield Batch(pixels, ids, seams, encoded)
