"""The batch of each step, which depends on the seed and the step alone."""

import itertools
from collections.abc import Callable, Iterator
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
    encoded: list[Tensor] | None = None
    """The backbone's output for these pixels, where that is cached."""


def _start_worker(index: int) -> None:
    cv2.setNumThreads(0)


def fresh_batches(
    crops: Crops, size: int, first_step: int, workers: int, pin: bool
) -> Iterator[Batch]:
    loader = DataLoader(
        crops,
        size,
        sampler=itertools.count(first_step * size),
        num_workers=workers,
        worker_init_fn=_start_worker,
        pin_memory=pin,
        generator=torch.Generator(),
    )
    return itertools.starmap(Batch, loader)


def cached_batches(
    crops: Crops,
    recipe: Recipe,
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
            pixels, ids = (torch.from_numpy(part)[None] for part in crops[index])
            pool[index] = [
                pixels,
                ids,
                *(level.to("cpu", torch.bfloat16) for level in encode(pixels)),
            ]
        return pool[index]

    first_round, skipped = divmod(first_step * recipe.batch, size)
    rounds = (
        np.random.default_rng([seed, n]).permutation(size) for n in itertools.count(first_round)
    )
    order = itertools.islice(itertools.chain.from_iterable(rounds), skipped, None)
    while True:
        entries = [entry(int(index)) for index in itertools.islice(order, recipe.batch)]
        pixels, ids, *encoded = map(torch.cat, zip(*entries, strict=True))
        yield Batch(pixels, ids, encoded)
