"""Labelled scenes at a model's scale, and where in them there is something to learn."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mansard.aerial.scene import Scene
from mansard.classes import IGNORED
from mansard.datasets.dataset import Sample
from mansard.errors import MansardError
from mansard.imagery.raster import Raster
from mansard.models.card import Card
from mansard.tiling import Box
from mansard.workers import core_count, ordered_map

CELL = 64
MAX_HELD_PIXELS = 4096**2
MAX_OPEN_SCENES = 48  # macOS allows a process 256 open files

Labelled = NDArray[Any]
"""Red, green, blue and class id (H, W, 4), uint8, so that one warp moves them all."""


@dataclass(frozen=True)
class Census:
    shape: tuple[int, int]
    cells: NDArray[np.int64]
    """The top left corners (N, 2) of the cells that hold labelled pixels."""
    class_pixels: NDArray[np.int64]


def _read(scene: Scene, sample: Sample, box: Box) -> Labelled:
    pixels, valid = scene.read(box)
    ids = sample.label.read(box, scene.scale)
    ids[~valid] = IGNORED
    return np.dstack([pixels, ids])


class Scenes:
    """Small scenes stay decoded while they fit in `memory` bytes; others are read by window."""

    def __init__(self, samples: list[Sample], card: Card, gsd: float | None, memory: int) -> None:
        self._samples, self._card, self._gsd = samples, card, gsd
        self._memory = memory
        self._held: dict[int, Labelled] = {}
        self._open: OrderedDict[int, Scene] = OrderedDict()
        self.censuses = list(ordered_map(self._take_census, samples, core_count(), core_count()))
        totals = sum(census.class_pixels for census in self.censuses)
        for entry, pixels in zip(card.classes, np.asarray(totals), strict=True):
            if not pixels:
                raise MansardError(
                    f"The masks in {samples[0].label.path.parent} have no {entry.name} pixel on "
                    "valid imagery. Check their values and their no-data tag."
                )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_held": {}, "_open": OrderedDict()}

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].raster.close()

    def _take_census(self, sample: Sample) -> Census:
        """Reading everything once also finds a damaged file before training starts."""
        cells, counts = [], np.zeros(IGNORED + 1, np.int64)
        with Raster(sample.image) as raster:
            scene = Scene(raster, self._card, self._gsd)
            for box in Box(0, 0, *scene.shape).split(32 * CELL, 32 * CELL):
                ids = _read(scene, sample, box)[..., 3]
                counts += np.bincount(ids.ravel(), minlength=len(counts))
                labelled = ids != IGNORED
                for axis, length in enumerate(box.shape):
                    labelled = np.logical_or.reduceat(labelled, range(0, length, CELL), axis)
                cells.append(np.argwhere(labelled) * CELL + (box.top, box.left))
        return Census(scene.shape, np.concatenate(cells), counts[: len(self._card.classes)])

    def _scene(self, index: int) -> Scene:
        scene = self._open.pop(index, None)
        self._open[index] = scene or Scene(
            Raster(self._samples[index].image), self._card, self._gsd
        )
        if len(self._open) > MAX_OPEN_SCENES:
            self._open.popitem(last=False)[1].raster.close()
        return self._open[index]

    def read(self, index: int, box: Box) -> Labelled:
        """A box that lies within the scene. The caller must not write to it."""
        whole = Box(0, 0, *self.censuses[index].shape)
        pixels = whole.bottom * whole.right
        if index not in self._held and pixels <= min(MAX_HELD_PIXELS, self._memory // 4):
            self._held[index] = _read(self._scene(index), self._samples[index], whole)
            self._memory -= self._held[index].nbytes
            self._open.pop(index).raster.close()
        if index in self._held:
            return self._held[index][box.slices]
        return _read(self._scene(index), self._samples[index], box)
