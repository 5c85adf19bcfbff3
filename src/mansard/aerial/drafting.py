"""From regions to finished buildings: redrawn, kept clear of each other, and divided."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from mansard.aerial.dividing import divide, straightened, traced_walls
from mansard.aerial.regions import Regions
from mansard.aerial.regularising import MOST_SHIFT, regularise
from mansard.aerial.tracing import Geometries
from mansard.models.card import Card
from mansard.models.scene import Scene

LEAST_PART_M2 = 16.0
LEAST_CORE_M2 = 8.0
MIN_AREA_M2 = 4.0
MANY_POINTS = 100
CLEARANCE = 0.02  # units: an edge shared by chance would overlap again once it is reprojected
DECIMALS = 4  # of a pixel, which keeps a wall that ran along pixels exactly where it was


def least_confidence(card: Card, threshold: float = 0.5) -> float:
    """For a watershed, a region that barely passes has no core, and it is seldom a building."""
    return threshold + (1 - threshold) / 4 if card.has_seams and len(card.classes) == 2 else 0


class Buildings(NamedTuple):
    """In the raster's (column, row)."""

    polygons: Geometries
    confidence: NDArray[np.float64]


@dataclass(frozen=True)
class Drafter:
    pixel_size: tuple[float, float]
    """Metres down and across."""
    unit: float
    """The smallest detail to trust, in metres."""
    min_area: float = MIN_AREA_M2
    raw: bool = True
    least_confidence: float = 0

    @classmethod
    def of(
        cls, scene: Scene, card: Card, min_area: float, raw: bool, threshold: float
    ) -> "Drafter":
        size = scene.ground.pixel_size
        # On finer imagery a model draws finer, though not in proportion.
        seen = ((scene.metres or 0) * (card.scale.metres_per_pixel or 0)) ** 0.5
        return cls(size, max(*size, seen), min_area, raw, least_confidence(card, threshold))

    def pixels_in(self, square_metres: float) -> float:
        return square_metres / (self.pixel_size[0] * self.pixel_size[1])

    @property
    def least_core(self) -> float:
        return self.pixels_in(LEAST_CORE_M2)

    @property
    def reach(self) -> float:
        """How many pixels an outline may move, with its clearance."""
        return 0 if self.raw else (MOST_SHIFT + 1) * self.unit / min(self.pixel_size)

    @property
    def _stretch(self) -> NDArray[np.float64]:
        return np.asarray(np.divide(self.pixel_size[::-1], self.unit))

    def _in_units(self, shapes: Geometries) -> Geometries:
        return np.asarray(shapely.transform(shapes, lambda points: points * self._stretch))

    def _in_pixels(self, shapes: Geometries) -> Geometries:
        moved = shapely.transform(shapes, lambda points: (points / self._stretch).round(DECIMALS))
        return np.asarray(moved)

    def draft(self, regions: Regions, obstacles: Geometries) -> Buildings:
        """None will overlap another, or one of the `obstacles`."""
        # Specks go first, with some slack: the exact area is taken where each building lies.
        large = shapely.area(regions.polygons) >= 0.7 * self.pixels_in(self.min_area)
        regions = regions[large & (regions.confidence >= self.least_confidence)]
        if not self.raw and len(regions):
            outlines, axes = regularise(
                self._in_units(regions.polygons), self.min_area / self.unit**2
            )
            outlines = self._apart(self._in_pixels(outlines), regions.polygons, obstacles)
            left = ~shapely.is_empty(outlines)
            regions, axes = replace(regions, polygons=outlines)[left], axes[left]
        if not len(regions.walls):
            return Buildings(regions.polygons, regions.confidence)

        walls, wall_owner = traced_walls(regions)
        if not self.raw:
            walls = self._in_pixels(straightened(self._in_units(walls), axes[wall_owner]))
        least = self.pixels_in(max(LEAST_PART_M2, self.min_area))
        polygons, owner = divide(regions.polygons, walls, wall_owner, least)
        confidence, parts = regions.confidence[owner], np.flatnonzero(np.bincount(owner)[owner] > 1)
        marks = shapely.points(regions.marks[:, 1:3])
        mark, part = shapely.STRtree(polygons[parts]).query(marks, "within")
        confidence[parts[part]] = regions.marks[mark, 3]
        return Buildings(polygons, confidence)

    def _apart(self, outlines: Geometries, raw: Geometries, obstacles: Geometries) -> Geometries:
        """Where two have grown into each other, the larger gives way, as it shows less."""
        outlines = np.where(shapely.is_valid(outlines), outlines, raw)
        shapes = np.concatenate([outlines, obstacles])
        one, other = shapely.STRtree(shapes).query(outlines)
        rank = np.append(shapely.area(outlines).argsort().argsort(), np.full(len(obstacles), -1))
        one, other = (index[rank[other] < rank[one]] for index in (one, other))
        shapely.prepare(obstacles[shapely.get_num_coordinates(obstacles) > MANY_POINTS])
        meets = shapely.intersects(shapes[other], shapes[one])
        meets[meets] = ~shapely.touches(shapes[one[meets]], shapes[other[meets]])
        clearance = CLEARANCE / self._stretch.min()
        for index, obstacle in zip(one[meets], shapes[other[meets]], strict=True):
            near = shapely.intersection(obstacle, outlines[index].envelope.buffer(1, quad_segs=1))
            rest = outlines[index].difference(near.buffer(clearance, join_style="mitre"))
            outlines[index] = max(shapely.get_parts(rest), key=shapely.area, default=rest)
        return np.asarray(outlines)
