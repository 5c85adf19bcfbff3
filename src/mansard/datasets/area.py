"""Labels that count only within a labelled area."""

import math
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from mansard.classes import IGNORED
from mansard.datasets.dataset import Ids, Label, ReadIds, Sample
from mansard.datasets.layers import Layer, Polygons, one_layer
from mansard.errors import MansardError
from mansard.imagery.burning import burn
from mansard.tiling import Box

# A model sees this much around a block, as it would when it maps the whole raster.
MARGIN_PX = 64


def polygons_in(tree: Any, window: Any) -> Any:
    left, top = window.col_off, window.row_off
    return np.sort(tree.query(shapely.box(left, top, left + window.width, top + window.height)))


@dataclass(frozen=True)
class Within:
    label: Label
    path: Path
    area: Polygons

    @property
    def files(self) -> tuple[Path, ...]:
        return (*self.label.files, self.path)

    def open(self, resources: ExitStack) -> ReadIds:
        read_all, tree = self.label.open(resources), shapely.STRtree(self.area)

        def read(window: Any, shape: tuple[int, int]) -> Ids:
            outside = np.full(shape, IGNORED, np.uint8)
            burn(
                outside, [(polygon, 0) for polygon in self.area[polygons_in(tree, window)]], window
            )
            return outside | read_all(window, shape)

        return read


def _blocks(area: Polygons, shape: tuple[int, int]) -> list[Box]:
    """Boxes that hold the area and do not overlap, so that no pixel counts twice."""
    bounds = shapely.bounds(area) + MARGIN_PX * np.array([-1, -1, 1, 1])
    boxes, count = shapely.box(*bounds.round().T), 0
    while len(boxes) != count:
        count, boxes = len(boxes), shapely.envelope(shapely.get_parts(shapely.union_all(boxes)))
    return sorted(
        Box(*map(math.floor, (top, left, bottom, right))).within(shape)
        for left, top, right, bottom in shapely.bounds(boxes)
    )


def blocks_within(samples: list[Sample], path: Path) -> dict[Sample, list[Sample]]:
    """For each sample, one for each block of the area that lies on it."""
    if unplaced := [sample for sample in samples if sample.picture.transform is None]:
        raise MansardError(f"{unplaced[0].picture.path} has no georeference to place {path} by.")
    layer = Layer(path, one_layer(path, area=True), [sample.picture for sample in samples])
    blocks = {}
    for sample in samples:
        area, _ = layer.on(sample.picture)
        label = Within(sample.label, path, area)
        boxes = _blocks(area, sample.picture.shape) if len(area) else []
        blocks[sample] = [replace(sample, label=label, part=box) for box in boxes]
    if not any(blocks.values()):
        raise MansardError(f"The area in {path} misses {samples[0].picture.path}. Check its CRS.")
    return blocks
