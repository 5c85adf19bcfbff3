"""Boundary IoU, and telling a misplaced boundary from a region of the wrong class."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mansard.classes import IGNORED

Ids = NDArray[np.uint8]
BAND_OF_DIAGONAL, SLACK_OF_DIAGONAL = 0.02, 0.005
AERIAL_METRES = 2
LEAST_PIXELS, MOST_PIXELS = 3, 256


class Widths(NamedTuple):
    """In the truth's pixels."""

    band: int
    """Of the strip inside each outline, on which boundary IoU is taken."""
    slack: int
    """How far a boundary may be out and still be the same boundary."""

    @classmethod
    def of(cls, shape: tuple[int, int], metres: float | None) -> "Widths":
        """A raster can be any size, so its diagonal says nothing of the things in it."""
        diagonal = math.hypot(*shape)
        widths = (diagonal * BAND_OF_DIAGONAL, diagonal * SLACK_OF_DIAGONAL)
        if metres:
            widths = (AERIAL_METRES / metres,) * 2
        return cls(*(min(max(round(width), LEAST_PIXELS), MOST_PIXELS) for width in widths))


def band(ids: Ids, width: int) -> Ids:
    """Nonzero within `width` of another class or of the array's edge (Cheng and others, 2021)."""
    edges = cv2.morphologyEx(ids, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    edges[[0, -1]], edges[:, [0, -1]] = 1, 1
    return np.asarray(cv2.dilate(edges, np.ones((2 * width - 1,) * 2, np.uint8)), np.uint8)


def _spread(bits: Ids, reach: int) -> Ids:
    """Each bit set wherever it was set within that reach, in doubling steps."""
    for turned in (False, True):
        done = 0
        while done < reach:
            step, wider = min(done + 1, reach - done), bits.copy()
            old, new = (bits.T, wider.T) if turned else (bits, wider)
            new[step:] |= old[:-step]
            new[:-step] |= old[step:]
            bits, done = wider, done + step
    return bits


def _has_near(ids: Ids, wanted: Ids, present: NDArray[np.intp], reach: int) -> NDArray[np.bool_]:
    """Whether `ids` has, near each pixel, the class that `wanted` has there."""
    near = np.zeros(ids.shape, bool)
    # Eight classes at a time, as the bits of one byte.
    for start in range(0, len(present), 8):
        eight, bit = present[start : start + 8], np.zeros(IGNORED + 1, np.uint8)
        bit[eight] = 1 << np.arange(len(eight))
        has, wants = (np.asarray(cv2.LUT(plane, bit), np.uint8) for plane in (ids, wanted))
        near |= _spread(has, reach) & wants > 0
    return near


def misplaced(
    truth: Ids, predicted: Ids, present: NDArray[np.intp], slack: int
) -> NDArray[np.bool_]:
    """Wrong pixels that moving a boundary would put right: each mask has the other's class near."""
    near = _has_near(truth, predicted, present, slack) & _has_near(predicted, truth, present, slack)
    return np.asarray(near & (truth != predicted))
