"""From the patches of every tile to one set of buildings."""

from collections.abc import Callable
from typing import Any

import numpy as np
import shapely

from mansard.aerial.coverage import unseen_ground
from mansard.aerial.drafting import Buildings, Drafter
from mansard.aerial.joining import Joiner
from mansard.aerial.patches import Patch
from mansard.aerial.regions import NO_RIM, Regions, outline_of
from mansard.aerial.tracing import Geometries
from mansard.runtimes.segmenting import tiles_of
from mansard.tiling import Box

Emit = Callable[[int, Buildings], None]
"""Takes a class id, and some finished buildings of that class."""


def _near(shapes: Geometries, others: Any, distance: float) -> Any:
    """Whether each shape's bounds come that close to one of the others'."""
    grown = shapely.bounds(others).reshape(-1, 4) + distance * np.array([-1, -1, 1, 1])
    near = np.zeros(len(shapes), bool)
    near[shapely.STRtree(shapely.box(*grown.T)).query(shapes)[0]] = True
    return near


class Mapper:
    """Takes blocks row by row, and the patches of each row by row. Tiles may be missing."""

    def __init__(
        self, shape: tuple[int, int], class_ids: list[int], drafter: Drafter, emit: Emit
    ) -> None:
        self._whole, self._drafter, self._emit = Box(0, 0, *shape), drafter, emit
        self._joiners = {class_id: Joiner(shape) for class_id in class_ids}
        self._waiting: dict[int, list[Regions]] = {class_id: [] for class_id in class_ids}
        self._obstacles: list[Geometries] = []
        outer = self._whole.grown(2 * round(drafter.reach) + 2)
        self._frame = shapely.box(
            [outer.left, outer.left, outer.left, shape[1]],
            [outer.top, shape[0], 0, 0],
            [outer.right, outer.right, 0, outer.right],
            [0, outer.bottom, shape[0], shape[0]],
        )
        self._block, self._to_come = self._whole, iter(list[Box]())
        self.seen: list[Any] = []

    def begin(self, block: Box) -> None:
        self.finish()
        self._block, self._to_come = block, iter(tiles_of(block))

    def add(self, patch: Patch) -> None:
        for box in self._to_come:
            if box == patch.box:
                break
            self._skip(box)
        self.seen.extend(patch.seen)
        self._obstacles.append(unseen_ground(patch.box, patch.seen))
        for class_id, (finished, near_edge, rim) in patch.finds.items():
            self._finished(class_id, finished)
            self._waiting[class_id] += [near_edge, self._joiners[class_id].add(patch.box, rim)]
        self._passed(patch.box)

    def finish(self) -> None:
        for box in self._to_come:
            self._skip(box)

    def _skip(self, box: Box) -> None:
        self._obstacles.append(np.array([outline_of(box)]))
        for class_id, joiner in self._joiners.items():
            if len(regions := joiner.add(box, NO_RIM)):
                self._waiting[class_id].append(regions)
        self._passed(box)

    def _finished(self, class_id: int, buildings: Buildings) -> None:
        if len(buildings.polygons):
            self._obstacles.append(buildings.polygons)
            self._emit(class_id, buildings)

    def _passed(self, box: Box) -> None:
        """At the end of a row of tiles, draw the regions whose surroundings are all known."""
        block, whole, reach = self._block, self._whole, self._drafter.reach
        if box.right < block.right:
            return
        ahead = (
            Box(box.bottom, block.left, block.bottom, block.right),
            Box(block.top, block.right, block.bottom, whole.right),
            Box(block.bottom, 0, whole.bottom, whole.right),
        )
        open_ground = [outline_of(part) for part in ahead if min(part.shape) > 0]
        undrawn = list(open_ground)
        for class_id, parts in self._waiting.items():
            if parts:
                regions = Regions.of(parts)
                held = _near(regions.polygons, open_ground, reach)
                obstacles = np.concatenate([self._frame, *self._obstacles])
                self._finished(class_id, self._drafter.draft(regions[~held], obstacles))
                parts[:] = [regions[held]] if held.any() else []
                undrawn.extend(regions.polygons[held])
            undrawn += self._joiners[class_id].unfinished()
        obstacles = np.concatenate(self._obstacles)
        self._obstacles = [obstacles[_near(obstacles, undrawn, reach)]]
