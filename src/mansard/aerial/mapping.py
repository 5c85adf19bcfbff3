"""From classified tiles to rows of a footprint layer."""

import shapely

from mansard.aerial.coverage import Coverage
from mansard.aerial.joining import Joiner
from mansard.aerial.layers import FootprintWriter
from mansard.classes import IGNORED, ClassTable
from mansard.models.scene import Scene
from mansard.runtimes.segmenting import Tile


class Mapper:
    def __init__(
        self, scene: Scene, classes: ClassTable, writer: FootprintWriter, min_area: float
    ) -> None:
        self._ground, self._writer, self._min_area = scene.ground, writer, min_area
        self._joiners = {
            entry: Joiner(scene.image.shape) for entry in classes if entry.role != "background"
        }
        self.coverage = Coverage()

    def add(self, tile: Tile) -> None:
        self.coverage.add(tile.box, tile.ids != IGNORED)
        for entry, joiner in self._joiners.items():
            polygons, confidence = joiner.add(tile.box, tile.ids == entry.id, tile.confidence)
            if not len(polygons):
                continue
            left, top, right, bottom = shapely.bounds(polygons).T
            pixel_areas = self._ground.pixel_areas((left + right) / 2, (top + bottom) / 2)
            areas = shapely.area(polygons) * pixel_areas
            # Rounded, so that four pixels of 0.9999 m count as 4 m² as the table shows them.
            kept = areas.round(2) >= self._min_area
            self._writer.add(polygons[kept], entry.name, areas[kept], confidence[kept])
