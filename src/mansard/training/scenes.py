"""Labelled scenes at a model's scale, and where in them there is something to learn."""

import logging
from collections import OrderedDict
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mansard.classes import IGNORED
from mansard.datasets.dataset import OpenSample, Sample
from mansard.errors import MansardError
from mansard.models.card import Card
from mansard.models.scene import Scene
from mansard.tiling import Box
from mansard.training.meanings import Meanings
from mansard.workers import core_count, ordered_map

CELL = 64
MAX_HELD_PIXELS = 4096**2
MAX_OPEN_SCENES = 48  # macOS allows a process 256 open files

Labelled = NDArray[Any]
"""Red, green, blue and class id (H, W, 4), uint8, so that one warp moves them all."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Census:
    shape: tuple[int, int]
    cells: NDArray[np.int64]
    """The top left corners (N, 2) of the cells that hold labelled pixels."""
    id_pixels: NDArray[np.int64]
    metres: float
    """Across one pixel, or 1 for a photo."""


class _OpenScene:
    def __init__(self, sample: Sample, card: Card, lookup: NDArray[np.uint8]) -> None:
        self._opened, self._lookup = OpenSample(sample), lookup
        self._scene = Scene(self._opened.image, card, sample.picture.gsd)
        self.shape, self.metres = self._scene.shape, self._scene.metres or 1
        self.close = self._opened.close

    def read(self, box: Box) -> Labelled:
        pixels, valid = self._scene.read(box)
        ids = self._lookup[self._opened.ids(box, self._scene.scale)]
        ids[~valid] = IGNORED
        return np.dstack([pixels, ids])


class Scenes:
    """Small scenes stay decoded while they fit in `memory` bytes; others are read by window."""

    def __init__(
        self, datasets: list[list[Sample]], card: Card, memory: int, painted_over: float = 0
    ) -> None:
        samples = [sample for dataset in datasets for sample in dataset]
        self.dataset_numbers = np.repeat(range(len(datasets)), [len(d) for d in datasets])
        self._samples, self._card = samples, card
        self.meanings = Meanings(samples, card.classes, painted_over)
        self._memory = memory
        self._held: dict[int, Labelled] = {}
        self._open: OrderedDict[int, _OpenScene] = OrderedDict()
        self.censuses: list[Census] = []
        for census, whole in ordered_map(self._take_census, samples, core_count(), core_count()):
            # Held from now, so that forked loaders share one copy and none decodes it again.
            if whole is not None and whole.nbytes <= self._memory:
                self._hold(len(self.censuses), whole)
            self.censuses.append(census)
        self._check_classes()

    def _check_classes(self) -> None:
        totals = np.sum([census.id_pixels for census in self.censuses], axis=0)
        totals = np.bincount(self.meanings.drawn_as, totals)
        absent = [entry.name for entry in self._card.classes if not totals[entry.id]]
        where = self._samples[0].label.files[0].parent
        if len(self._card.classes) - len(absent) < 2:
            raise MansardError(
                f"The training labels in {where} have no {(absent or ['other'])[-1]} pixel on "
                "valid imagery, so there is nothing to learn. Check their values and no-data tag."
            )
        if absent:
            log.warning("Warning: the training split has no %s to learn from.", ", ".join(absent))

    def _open_scene(self, sample: Sample) -> _OpenScene:
        return _OpenScene(sample, self._card, self.meanings.lookup(sample))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_held": {}, "_open": OrderedDict()}

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def _take_census(self, sample: Sample) -> tuple[Census, Labelled | None]:
        """With the scene, if it is small. Reading it all finds a damaged file before training."""
        cells, counts = [], np.zeros(IGNORED + 1, np.int64)
        with closing(self._open_scene(sample)) as scene:
            for box in Box(0, 0, *scene.shape).split(32 * CELL, 32 * CELL):
                part = scene.read(box)
                ids = part[..., 3]
                counts += np.bincount(ids.ravel(), minlength=len(counts))
                labelled = ids != IGNORED
                for axis, length in enumerate(box.shape):
                    labelled = np.logical_or.reduceat(labelled, range(0, length, CELL), axis)
                cells.append(np.argwhere(labelled) * CELL + (box.top, box.left))
        census = Census(scene.shape, np.concatenate(cells), counts, scene.metres)
        return census, part if len(cells) == 1 else None

    def _hold(self, index: int, whole: Labelled) -> None:
        self._held[index] = whole
        self._memory -= whole.nbytes

    def _scene(self, index: int) -> _OpenScene:
        scene = self._open.pop(index, None)
        self._open[index] = scene or self._open_scene(self._samples[index])
        if len(self._open) > MAX_OPEN_SCENES:
            self._open.popitem(last=False)[1].close()
        return self._open[index]

    def read(self, index: int, box: Box) -> Labelled:
        """A box that lies within the scene. The caller must not write to it."""
        whole = Box(0, 0, *self.censuses[index].shape)
        pixels = whole.bottom * whole.right
        if index not in self._held and pixels <= min(MAX_HELD_PIXELS, self._memory // 4):
            self._hold(index, self._scene(index).read(whole))
            self._open.pop(index).close()
        if index in self._held:
            return self._held[index][box.slices]
        return self._scene(index).read(box)
