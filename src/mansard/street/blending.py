"""Covering the sphere with overlapping views, and blending their scores back onto it."""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mansard.classes import IGNORED
from mansard.street.sphere import Floats, Pixels, Sphere, rotation
from mansard.street.views import View
from mansard.tiling import likeliest

STEP = 0.81  # of a view's width, from one to the next in a ring
PROBE = 6  # cells between those that are tried first, to find where a view lies
MARGIN = 2.5  # degrees by which rings overlap
LOWEST_RING = -45
HIGHEST_RING = 20  # once rings reach this high, a cap takes the rest of the sky
WIDEST_ZENITH = 125
CAP_VIEWS = 4


def _cap(latitude: float) -> list[View]:
    """Views of all that lies above it."""
    if 2 * (90 - latitude) <= WIDEST_ZENITH:
        return [View(0, 90, 2 * (90 - latitude))]
    # One would hold roofs and treetops, small and lying on their sides.
    pitch, join = (90 + latitude) / 2, rotation(180 / CAP_VIEWS, latitude)[:, 1, None, None]
    reach = np.abs(View(0, pitch, 90).place(join)).max()
    field = 2 * math.degrees(math.atan(reach))
    return [View(360 * (index + 0.5) / CAP_VIEWS, pitch, field) for index in range(CAP_VIEWS)]


def covering_views(field: float, nadir: float) -> list[View]:
    """Upright views of `field` degrees, from `nadir` below the horizon, up to the zenith."""
    count = math.ceil(360 / (STEP * field))
    # A view's top and bottom edges come nearest the horizon where it meets its neighbour.
    sag = math.cos(math.pi / count)

    def at_joins(edge: float, factor: float = sag) -> float:
        return math.degrees(math.atan(math.tan(math.radians(edge)) * factor))

    views = [View(0, -90, 2 * (90 + LOWEST_RING + 2 * MARGIN))] if -nadir < LOWEST_RING else []
    covered: float = LOWEST_RING
    while covered < HIGHEST_RING:
        lowest = covered - MARGIN
        pitch = min(lowest, at_joins(lowest, 1 / sag)) + field / 2
        views += [View(360 * index / count, pitch, field) for index in range(count)]
        covered = min(pitch + field / 2, at_joins(pitch + field / 2))
    return [*views, *_cap(covered - MARGIN)]


class Patch(NamedTuple):
    """A box of the level grid that a view reaches."""

    where: tuple[slice, slice]
    columns: Floats
    rows: Floats
    weights: Floats


def _runs(flags: NDArray[np.bool_]) -> list[slice]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]


class Blender:
    """Onto a whole, level, equirectangular grid. One serves every photo."""

    def __init__(self, views: list[View], side: int, shape: tuple[int, int]) -> None:
        self.views, self._shape = views, shape
        directions = Sphere().directions(shape)
        self._patches = [self._patches_of(view, side, directions) for view in views]

    @staticmethod
    def _patches_of(view: View, side: int, directions: Floats) -> list[Patch]:
        """Two, for a view that lies across the seam."""
        x, y = view.place(directions[:, ::PROBE, ::PROBE])
        near = np.maximum(abs(x), abs(y)) <= 1.001
        # Grown by wrapping round, so that it holds all that lies between the probes.
        rows, columns = (
            np.repeat(np.any([np.roll(flags, n) for n in range(-3, 3)], 0), PROBE)[:length]
            for flags, length in zip((near.any(1), near.any(0)), directions.shape[1:], strict=True)
        )
        patches = []
        for where in itertools.product(_runs(rows), _runs(columns)):
            x, y = view.place(directions[:, *where])
            # A view knows least at its edges. The floor lets views that only touch leave no gap.
            tapers = [(abs(t) <= 1.001) * (1 - abs(t)).clip(min=1e-3) for t in (x, y)]
            weights = np.square(tapers[0] * tapers[1], dtype=np.float32)
            if weights.any():
                # Kept off the view's last pixel, where OpenCV takes a slow path.
                across, down = (((t + 1) * (side / 2) - 0.5).clip(0, side - 1.05) for t in (x, y))
                patches.append(Patch(where, across, down, weights))
        return patches

    def paste(self, index: int, ids: Pixels, grid: Pixels) -> None:
        """Put one view's ids (side, side) on a grid, except those that are ignored."""
        for where, columns, rows, weights in self._patches[index]:
            placed = cv2.remap(ids, columns, rows, cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE)
            np.copyto(grid[where], placed, where=(weights > 0) & (placed != IGNORED))

    def classify(self, scores: Iterable[Floats], unreached: int) -> Pixels:
        """Class ids on the grid, from each view's probabilities (classes, side, side) in turn."""
        sums: dict[int, Floats] = {0: np.zeros(self._shape, np.float32)}
        for patches, planes in zip(self._patches, scores, strict=True):
            for class_id in np.flatnonzero(planes.max((1, 2)) >= 0.5 / len(planes)).tolist():
                if class_id not in sums:
                    sums[class_id] = np.zeros(self._shape, np.float32)
                for where, columns, rows, weights in patches:
                    plane = cv2.remap(
                        planes[class_id],
                        columns,
                        rows,
                        cv2.INTER_LINEAR,
                        None,
                        cv2.BORDER_REPLICATE,
                    )
                    cv2.accumulateProduct(plane, weights, sums[class_id][where])
        ids, best = likeliest(sums)
        ids[best == 0] = unreached
        return ids
