"""Counts and areas of buildings: in all, by size, by place and by zone."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from mansard.aerial.tracing import Geometries
from mansard.imagery.ground import Ground

SIZE_EDGES_M2 = (25, 50, 100, 200, 500, 1000, 5000)
CELL_METRES = 250


def size_names(edges: tuple[int, ...]) -> list[str]:
    between = (f"{low:,} to {high:,} m²" for low, high in pairwise(edges))
    return [f"under {edges[0]} m²", *between, f"{edges[-1]:,} m² and over"]


def areas_m2(shapes: Geometries, ground: Ground) -> NDArray[np.float64]:
    """Of shapes in a raster's columns and rows."""
    left, top, right, bottom = np.nan_to_num(shapely.bounds(shapes)).T
    return np.asarray(
        shapely.area(shapes) * ground.pixel_areas((left + right) / 2, (top + bottom) / 2)
    )


@dataclass(frozen=True)
class ZoneTotal:
    zone: str
    class_name: str
    count: int
    area_m2: float
    seen_m2: float
    """Of the zone's ground, the part that the imagery shows."""

    @property
    def built_share(self) -> float | None:
        return self.area_m2 / self.seen_m2 if self.seen_m2 else None


class Totals:
    """`zones` are in the raster's columns and rows."""

    def __init__(self, ground: Ground, class_names: list[str], zones: dict[str, Any]) -> None:
        self._ground, self._zone_names = ground, list(zones)
        self._zones = np.array([*zones.values()], object)
        shapely.prepare(self._zones)
        self._by_zone = {name: np.zeros((2, len(zones))) for name in class_names}
        self.by_class = {name: np.zeros(2) for name in class_names}
        self.by_size = np.zeros((2, len(SIZE_EDGES_M2) + 1))
        """Counts, and then square metres, as in `by_class`."""
        self.cell = np.maximum(np.rint(CELL_METRES / np.array(ground.pixel_size)), 1).astype(int)
        self.by_cell: Counter[tuple[int, int]] = Counter()

    def add(self, class_name: str, polygons: Geometries, areas: NDArray[np.float64]) -> None:
        self.by_class[class_name] += len(areas), areas.sum()
        sizes = np.searchsorted(SIZE_EDGES_M2, areas, "right")
        self.by_size += [np.bincount(sizes, by, self.by_size.shape[1]) for by in (None, areas)]
        cells = (shapely.bounds(polygons)[:, 1::-1] // self.cell).astype(int)
        self.by_cell.update(zip(*cells.T.tolist(), strict=True))
        if not len(self._zones):
            return
        zone, building = shapely.STRtree(polygons).query(self._zones, "intersects")
        zones, shapes, inside = self._zones[zone], polygons[building], np.ones(len(zone))
        cut = ~shapely.contains_properly(zones, shapes)
        inside[cut] = shapely.area(shapely.intersection(zones[cut], shapes[cut]))
        inside[cut] /= shapely.area(shapes[cut])
        # A hair off its middle, so that one that a boundary halves is not counted on both sides.
        x, y = np.add(shapely.get_coordinates(shapely.point_on_surface(shapes)), (1e-5, 3e-5)).T
        weights = shapely.contains_xy(zones, x, y), inside * areas[building]
        self._by_zone[class_name] += [np.bincount(zone, by, len(self._zones)) for by in weights]

    def zones(self, coverage: Geometries) -> list[ZoneTotal]:
        if not len(self._zones):
            return []
        seen = areas_m2(
            shapely.intersection(self._zones, shapely.union_all(coverage)), self._ground
        )
        return [
            ZoneTotal(zone, name, round(counts[index]), float(areas[index]), float(seen[index]))
            for index, zone in enumerate(self._zone_names)
            for name, (counts, areas) in self._by_zone.items()
        ]
