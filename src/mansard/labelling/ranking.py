"""Which photos to correct first."""

import heapq

import numpy as np
from numpy.typing import NDArray

LEVELS = 3  # of each colour channel
SURE_WEIGHT = 0.1


def lessons(
    pixels: NDArray[np.uint8], ids: NDArray[np.uint8], confidence: NDArray[np.float32], classes: int
) -> NDArray[np.float64]:
    """How much a photo has of each class in each rough colour. Doubtful pixels count most."""
    colours = (pixels.astype(int) * LEVELS >> 8) @ LEVELS ** np.arange(3)
    kinds, weights = (
        ids.astype(int) * LEVELS**3 + colours,
        (SURE_WEIGHT + 1 - confidence) * (ids < classes),
    )
    return (
        np.bincount(kinds.ravel(), weights.ravel(), classes * LEVELS**3)[: classes * LEVELS**3]
        / ids.size
    )


def rank(photos: NDArray[np.float64], done: list[bool]) -> list[tuple[int, float]]:
    """The photos not done, best first, each with what it adds to those before it.

    A lesson's worth is the square root of how much of it has been seen, so rare ones come early,
    and a photo like one that is chosen already comes late.
    """
    seen = photos[done].sum(axis=0)

    def gain(index: int) -> float:
        return float((np.sqrt(seen + photos[index]) - np.sqrt(seen)).sum())

    waiting = sorted((-gain(index), index) for index in range(len(photos)) if not done[index])
    order = []
    while waiting:
        _, index = heapq.heappop(waiting)
        # Gains only shrink, so one that still leads the stale ones is the best.
        if waiting and (-gain(index), index) > waiting[0]:
            heapq.heappush(waiting, (-gain(index), index))
        else:
            order.append((index, gain(index)))
            seen = seen + photos[index]
    return order
