"""All that is measured on one image, a block at a time."""

import math
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mansard.classes import IGNORED, ClassTable
from mansard.datasets.dataset import Ids, Sample
from mansard.imagery.gdal import bounded_cache
from mansard.imagery.ground import Ground
from mansard.imagery.photo import fitted, resized_ids
from mansard.runtimes.segmenting import Tile
from mansard.scoring import boundaries, confusion
from mansard.scoring.boundaries import Widths
from mansard.scoring.buildings import Matcher, Matches, building_ids
from mansard.scoring.confusion import Confusion, Counts, pair_counts
from mansard.scoring.distances import PREDICTION, TRUTH, hd95, keep_borders
from mansard.scoring.predicting import Predict, Read, give_drawn, is_building
from mansard.scoring.spool import Spool
from mansard.tiling import Box
from mansard.workers import core_count, ordered_map

BLOCK = 2048
GLIMPSE_SIDE = 480
GLIMPSE_METRES = 200


class Glimpse(NamedTuple):
    """A small copy of both masks over a box of a sample."""

    box: Box
    truth: Ids
    predicted: Ids


@dataclass
class ImageTally:
    confusion: Confusion
    counts: Counts
    misplaced: NDArray[np.int64]
    """As the confusion matrix, for the wrong pixels that are only a misplaced boundary."""
    matches: Matches | None = None
    glimpses: dict[int, Glimpse] = field(default_factory=dict)
    """For each class, where it is most wrong: all of a photo, or a part of a raster."""


class Tallier:
    """Takes the blocks of one pair of masks. Close it."""

    def __init__(self, classes: ClassTable, shape: tuple[int, int], metres: float | None) -> None:
        self._shape, self._count = shape, len(classes)
        self._widths, self.spool = Widths.of(shape, metres), Spool()
        matrix = Confusion(classes)
        self.tally = ImageTally(matrix, matrix.counts(), matrix.matrix.copy())

    def close(self) -> None:
        self.spool.close()

    def around(self, box: Box) -> Box:
        return box.grown(max(self._widths) + 1).within(self._shape)

    def add(self, box: Box, truth: Ids, predicted: Ids) -> None:
        """The masks cover `around(box)`, and ignore the same pixels."""
        around, tally = self.around(box), self.tally
        inner = box.relative_to(around).slices
        tally.confusion.add(truth[inner], predicted[inner])

        def outline(side: tuple[str, Ids]) -> tuple[Ids, NDArray[np.int64]]:
            name, ids = side
            keep_borders(self.spool, name, ids, around, box)
            band = boundaries.band(ids, self._widths.band)[inner]
            return band, _histogram(ids[inner], band)

        sides = (TRUTH, truth), (PREDICTION, predicted)
        (true_band, true), (predicted_band, guessed) = ordered_map(outline, sides, 2, 2)
        agree = (truth[inner] == predicted[inner]) & (true_band > 0) & (predicted_band > 0)
        both = _histogram(truth[inner], agree.view(np.uint8))
        tally.counts[confusion.BAND_BOTH] += both[: self._count]
        tally.counts[confusion.BAND_EITHER] += (true + guessed - both)[: self._count]

        present = np.flatnonzero((true + guessed)[:IGNORED])
        slipped = boundaries.misplaced(truth, predicted, present, self._widths.slack)[inner]
        if slipped.any():
            was, became = (ids[inner][slipped][:, None] for ids in (truth, predicted))
            tally.misplaced += pair_counts(was, became, self._count)

    def finish(self) -> ImageTally:
        counts = self.tally.counts
        counts += self.tally.confusion.counts()
        true, predicted = counts[confusion.TRUE] > 0, counts[confusion.PREDICTED] > 0
        counts[confusion.HD95_IMAGES], counts[confusion.HD95_UNMATCHED] = (
            true & predicted,
            true ^ predicted,
        )
        shared = np.flatnonzero(true & predicted).tolist()
        distances = ordered_map(partial(hd95, self.spool), shared, core_count(), len(shared))
        counts[confusion.HD95_SUM, shared] = list(distances)
        return self.tally


def _histogram(ids: Ids, where: Ids) -> NDArray[np.int64]:
    return cv2.calcHist([ids], [0], where, [256], [0, 256]).ravel().astype(np.int64)


def _paired(truth: Read, predicted: Read, box: Box) -> tuple[Ids, Ids]:
    true, guessed = truth(box), predicted(box)
    ignored = (true == IGNORED) | (guessed == IGNORED)
    if ignored.any():
        true[ignored], guessed[ignored] = IGNORED, IGNORED
    return true, guessed


def _note_worst(
    worst: dict[int, tuple[int, Box]], box: Box, truth: Ids, predicted: Ids, side: int
) -> None:
    for cell in box.split(side, side):
        true, guessed = (ids[cell.relative_to(box).slices] for ids in (truth, predicted))
        wrong = (true != guessed).view(np.uint8)
        counts = _histogram(true, wrong) + _histogram(guessed, wrong)
        for class_id in np.flatnonzero(counts).tolist():
            worst[class_id] = max(worst.get(class_id, (0, cell)), (counts[class_id], cell))


def tally_image(
    sample: Sample, classes: ClassTable, predict: Predict, thorough: bool
) -> ImageTally:
    """Without `thorough`, only its confusion matrix."""
    with sample.open() as opened, bounded_cache():
        whole = Box(0, 0, *opened.image.shape)
        sizes = (
            Ground(opened.image, sample.picture.gsd).pixel_size if sample.picture.aerial else None
        )
        tallier = opened.enter_context(closing(Tallier(classes, whole.shape, sizes and max(sizes))))
        matcher = None
        if thorough and sizes and building_ids(classes):
            matcher = Matcher(tallier.spool, whole.shape, sizes)
            give_drawn(sample, classes, matcher, TRUTH)

        def truth(box: Box) -> Ids:
            ids = opened.ids(box)
            np.copyto(ids, IGNORED, where=~opened.image.valid(box))
            return ids

        pair = partial(_paired, truth, predict(sample, opened, matcher))
        if not thorough:
            for box in whole.split(BLOCK, BLOCK):
                tallier.tally.confusion.add(*pair(box))
            tallier.tally.counts = tallier.tally.confusion.counts()
            return tallier.tally

        to_trace = {TRUTH, PREDICTION} - matcher.given if matcher else set()
        side = 2 ** min(max(math.ceil(math.log2(GLIMPSE_METRES / max(sizes or [1]))), 8), 11)
        worst: dict[int, tuple[int, Box]] = {}
        for box in whole.split(BLOCK, BLOCK):
            masks = pair(around := tallier.around(box))
            tallier.add(box, *masks)
            true, guessed = (ids[box.relative_to(around).slices] for ids in masks)
            if sizes:
                _note_worst(worst, box, true, guessed, side)
            if matcher:
                matcher.count_only(box, true != IGNORED)
                sure = np.broadcast_to(np.float32(1), box.shape)
                for name, ids in ((TRUTH, true), (PREDICTION, guessed)):
                    if name in to_trace:
                        matcher.add_tile(name, Tile(box, ids, sure), is_building(classes))
        tally = tallier.finish()
        tally.matches = matcher.matches() if matcher else None

        places = {key: _full_size(cell, side, whole) for key, (_, cell) in worst.items()}
        places = places if sizes else dict.fromkeys(range(len(classes)), whole)
        glimpses = {
            box: Glimpse(box, *(resized_ids(i, fitted(box.shape, GLIMPSE_SIDE)) for i in pair(box)))
            for box in set(places.values())
        }
        tally.glimpses = {class_id: glimpses[box] for class_id, box in places.items()}
        return tally


def _full_size(cell: Box, side: int, whole: Box) -> Box:
    """A cell that the image's edge has cut, grown back inwards."""
    return Box(cell.bottom - side, cell.right - side, cell.bottom, cell.right).within(whole.shape)
