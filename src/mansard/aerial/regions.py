"""Connected regions of one class, with the walls that divide them into buildings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from mansard.aerial.tracing import Geometries, trace
from mansard.runtimes.segmenting import Tile
from mansard.tiling import Box

Rows = NDArray[np.float64]
"""A table whose first column is the index of the region that a row belongs to."""


@dataclass(frozen=True)
class Regions:
    """In the raster's (column, row)."""

    polygons: Geometries
    confidence: NDArray[np.float64]
    """The mean over each polygon's pixels."""
    walls: Rows
    """The two ends of each pixel's side that lies between two buildings."""
    marks: Rows
    """A point within each building that has such a wall, and that building's confidence."""

    def __len__(self) -> int:
        return len(self.polygons)

    def __getitem__(self, kept: NDArray[Any]) -> "Regions":
        polygons, places = self.polygons[kept], np.full(len(self), -1)
        places[kept] = np.arange(len(polygons))

        def renumbered(rows: Rows) -> Rows:
            owners = places[rows[:, 0].astype(int)]
            return np.asarray(np.column_stack([owners, rows[:, 1:]])[owners >= 0])

        return Regions(
            polygons, self.confidence[kept], renumbered(self.walls), renumbered(self.marks)
        )

    def __add__(self, other: "Regions") -> "Regions":
        return Regions.of([self, other])

    @classmethod
    def of(cls, parts: Sequence["Regions"]) -> "Regions":
        parts = [NO_REGIONS, *parts]
        firsts = np.cumsum([0, *map(len, parts)])

        def stacked(tables: list[Rows]) -> Rows:
            rows = np.concatenate(tables)
            rows[:, 0] += np.repeat(firsts[:-1], [len(table) for table in tables])
            return rows

        return cls(
            np.concatenate([part.polygons for part in parts]),
            np.concatenate([part.confidence for part in parts]),
            stacked([part.walls for part in parts]),
            stacked([part.marks for part in parts]),
        )


NO_REGIONS = Regions(np.empty(0, object), np.empty(0), np.empty((0, 5)), np.empty((0, 4)))


class Rim(NamedTuple):
    """The regions that reach a tile's sides, and so may go on in another tile."""

    regions: Regions
    sides: tuple[NDArray[np.int32], ...]
    """Along the top, left, bottom and right: each pixel's region, counted from 1, or 0."""


NO_RIM = Rim(NO_REGIONS, (np.zeros(0, np.int32),) * 4)


def _buildings(
    built: NDArray[np.bool_], seams: NDArray[np.bool_], least_core: float
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """A watershed: what the seams leave of each building, grown back over them. With centres."""
    _, labels, statistics, centres = cv2.connectedComponentsWithStats(
        np.pad(built & ~seams, 1).view(np.uint8), connectivity=4
    )
    left, top, width, height, area = statistics.T
    # One that runs out of sight may be large.
    cut_off = (
        (left == 1) | (top == 1) | (left + width > built.shape[1]) | (top + height > len(built))
    )
    numbers = np.where((area >= least_core) | cut_off, np.arange(len(area), dtype=np.int32), 0)
    grown = numbers.take(np.asarray(labels, np.int32))
    flat, around = grown.ravel(), np.array([[-1], [1], [-grown.shape[1]], [grown.shape[1]]])
    waiting = np.flatnonzero(np.pad(built, 1) & (grown == 0))
    while (reached := flat[waiting + around].max(axis=0, initial=0)).any():
        flat[waiting], waiting = reached, waiting[reached == 0]
    return grown[1:-1, 1:-1], np.asarray(centres - 1, np.float64)


def _walls_and_marks(
    tile: Tile, class_id: int, labels: NDArray[np.int32], least_core: float
) -> tuple[Rows, Rows]:
    wide = tile.surroundings
    if wide is None or not (wide.seams & (built := wide.ids == class_id)).any():
        return NO_REGIONS.walls, NO_REGIONS.marks
    buildings, centres = _buildings(built, wide.seams, least_core)
    inner = tile.box.relative_to(wide.box)
    own, walls, walled = buildings[inner.slices], [], []
    # A pixel answers for its top and left sides, so that a wall between two tiles is found once.
    for down, across in ((1, 0), (0, 1)):
        before = np.pad(buildings, ((down, 0), (across, 0)))[inner.slices]
        y, x = np.divmod(np.flatnonzero((own != before) & (own > 0) & (before > 0)), own.shape[1])
        left, top = x + tile.box.left, y + tile.box.top
        walls.append(np.column_stack([labels[y, x] - 1, left, top, left + down, top + across]))
        walled += [own[y, x], before[y, x]]

    numbers = np.unique(np.concatenate(walled))
    x, y = (np.rint(centres[numbers]).astype(int) - (inner.left, inner.top)).T
    at_home = (x >= 0) & (y >= 0) & (x < own.shape[1]) & (y < len(own))
    at_home[at_home] = own[y[at_home], x[at_home]] == numbers[at_home]
    numbers, x, y, inside = numbers[at_home], x[at_home], y[at_home], own > 0
    sums, counts = (np.bincount(own[inside], by)[numbers] for by in (tile.confidence[inside], None))
    marks = [labels[y, x] - 1, x + tile.box.left + 0.5, y + tile.box.top + 0.5, sums / counts]
    return np.concatenate(walls).astype(float), np.column_stack(marks)


def find_regions(tile: Tile, class_id: int, least_core: float = 0) -> tuple[Regions, Rim]:
    """Those that lie wholly within the tile, and the rest.

    A part that seams cut off is a building of its own if `least_core` pixels of it are clear.
    """
    mask = tile.ids == class_id
    if not mask.any():
        return NO_REGIONS, NO_RIM
    labels, polygons = trace(mask, tile.box.top, tile.box.left)
    confidence = np.bincount(labels[mask], tile.confidence[mask])[1:] / shapely.area(polygons)
    regions = Regions(polygons, confidence, *_walls_and_marks(tile, class_id, labels, least_core))
    sides = labels[0], labels[:, 0], labels[-1], labels[:, -1]
    on_rim = np.zeros(len(polygons) + 1, bool)
    on_rim[np.concatenate(sides)] = True
    numbers = np.cumsum(on_rim, dtype=np.int32) - on_rim[0]
    return regions[~on_rim[1:]], Rim(regions[on_rim[1:]], tuple(numbers[side] for side in sides))


def outline_of(box: Box) -> Any:
    return shapely.box(box.left, box.top, box.right, box.bottom)
