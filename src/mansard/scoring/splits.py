"""Scoring a split, on the truth's own pixels."""

from contextlib import closing
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mansard.aerial.scene import Scene
from mansard.aerial.segmenting import segment
from mansard.classes import IGNORED, ClassTable
from mansard.datasets.dataset import Sample
from mansard.datasets.labels import decode_labels
from mansard.datasets.pairing import masks_for
from mansard.errors import MansardError
from mansard.imagery.raster import Raster
from mansard.models.card import Card
from mansard.runtimes.predictor import Predictor
from mansard.scoring.confusion import Confusion, Scores
from mansard.tiling import Box
from mansard.workers import Progress, no_progress


def _to_dataset_ids(model: ClassTable, dataset: ClassTable) -> NDArray[np.uint8]:
    """A lookup that matches classes by name. The model's other classes become background."""
    ids = {entry.name.casefold(): entry.id for entry in dataset}
    background = next(entry.id for entry in dataset if entry.role == "background")
    lookup = np.full(IGNORED + 1, IGNORED, np.uint8)
    lookup[: len(model)] = [ids.get(entry.name.casefold(), background) for entry in model]
    if missing := [entry.name for entry in dataset if entry.id not in lookup]:
        raise MansardError(
            f"The model has no class named {missing[0]!r}, so it cannot be scored on this data."
        )
    return lookup


def _scores(confusion: Confusion, samples: list[Sample]) -> Scores:
    if not confusion.matrix.any():
        raise MansardError(
            f"{samples[0].image.parent} has nothing to score: every pixel is no-data or ignored."
        )
    return confusion.scores()


def score_model(
    samples: list[Sample],
    classes: ClassTable,
    predictor: Predictor,
    card: Card,
    gsd: float | None,
    progress: Progress = no_progress,
) -> Scores:
    confusion = Confusion(classes)
    lookup = _to_dataset_ids(card.classes, classes)
    for done, sample in enumerate(samples, 1):
        with (
            Raster(sample.image) as raster,
            closing(segment(Scene(raster, card, gsd), predictor, card)) as tiles,
        ):
            for tile in tiles:
                confusion.add(sample.label.read(tile.box), lookup[tile.ids])
        progress(done / len(samples), sample.image.name)
    return _scores(confusion, samples)


def score_masks(
    samples: list[Sample], classes: ClassTable, folder: Path, progress: Progress = no_progress
) -> Scores:
    """Score the masks that any tool saved in `folder`, one for each image."""
    confusion = Confusion(classes)
    masks = decode_labels(masks_for([sample.image for sample in samples], folder))
    for done, (sample, mask) in enumerate(zip(samples, masks, strict=True), 1):
        with Raster(sample.image) as raster:
            for box in Box(0, 0, *raster.shape).split(2048, 4096):
                truth, predicted = sample.label.read(box), mask.read(box)
                truth[~raster.valid(box)] = IGNORED
                if ((predicted == IGNORED) & (truth != IGNORED)).any():
                    raise MansardError(
                        f"{mask.path} has no-data where the truth is labelled, and leaving that "
                        "out would flatter it. Give every labelled pixel a class."
                    )
                confusion.add(truth, predicted)
        progress(done / len(samples), sample.image.name)
    return _scores(confusion, samples)
