"""Scoring a split, on the truth's own pixels."""

from contextlib import closing

import cv2
import numpy as np
from numpy.typing import NDArray

from mansard.classes import IGNORED, ClassTable, background_of, ids_by_key, name_key
from mansard.datasets.dataset import Sample
from mansard.errors import MansardError
from mansard.models.card import Card
from mansard.models.scene import Scene
from mansard.runtimes.predictor import Predictor
from mansard.runtimes.segmenting import segment
from mansard.scoring.confusion import Confusion, Scores
from mansard.tiling import Box
from mansard.workers import Progress, no_progress, ordered_map

SMALL_SIDE = 4096


def _check_classes(model: ClassTable, dataset: ClassTable, samples: list[Sample]) -> None:
    known = ids_by_key(model)
    for sample in samples:
        for entry in (dataset[class_id] for class_id in sorted(sample.present)):
            if name_key(entry.name) not in known:
                raise MansardError(
                    f"{sample.label.files[0]} has the class {entry.name!r}, which the model lacks. "
                    "Merge or ignore it in a class file (--classes)."
                )


def _to_dataset_ids(model: ClassTable, dataset: ClassTable, sample: Sample) -> NDArray[np.uint8]:
    """A lookup that matches classes by name. What the sample does not label is its background."""
    ids, background = ids_by_key(dataset), background_of(dataset)
    lookup = np.full(IGNORED + 1, IGNORED, np.uint8)
    for entry in model:
        match = ids.get(name_key(entry.name))
        if match is None or match in sample.unlabelled:
            match = background
        # With no background to fall back on, the id after the last is always wrong.
        lookup[entry.id] = len(dataset) if match is None else match
    return lookup


def _scores(confusion: Confusion, samples: list[Sample]) -> Scores:
    if not confusion.matrix.any():
        raise MansardError(
            f"{samples[0].picture.path.parent} has nothing to score: "
            "every pixel is no-data or ignored."
        )
    return confusion.scores()


def score_model(
    samples: list[Sample],
    classes: ClassTable,
    predictor: Predictor,
    card: Card,
    progress: Progress = no_progress,
) -> Scores:
    _check_classes(card.classes, classes, samples)

    def score(sample: Sample) -> Confusion:
        confusion, lookup = Confusion(classes), _to_dataset_ids(card.classes, classes, sample)
        with sample.open() as opened:
            scene = Scene(opened.image, card, sample.picture.gsd)
            with closing(segment(scene, predictor, card)) as tiles:
                for tile in tiles:
                    confusion.add(
                        opened.ids(tile.box), np.asarray(cv2.LUT(tile.ids, lookup), np.uint8)
                    )
        return confusion

    # A small image is a window or two, too few to keep the runtime's streams busy.
    small = all(max(sample.picture.shape) <= SMALL_SIDE for sample in samples)
    threads = predictor.streams + 1 if small else 1
    total = Confusion(classes)
    with closing(ordered_map(score, samples, threads, ahead=threads - 1)) as results:
        for done, (sample, confusion) in enumerate(zip(samples, results, strict=True), 1):
            total.matrix += confusion.matrix
            progress(done / len(samples), sample.name)
    return _scores(total, samples)


def score_masks(
    samples: list[Sample],
    classes: ClassTable,
    predictions: list[Sample],
    progress: Progress = no_progress,
) -> Scores:
    """`predictions` are the same samples, labelled by another tool."""
    confusion = Confusion(classes)
    for done, (sample, prediction) in enumerate(zip(samples, predictions, strict=True), 1):
        with sample.open() as opened, prediction.open() as predicted_mask:
            for box in Box(0, 0, *opened.image.shape).split(2048, 4096):
                truth, predicted = opened.ids(box), predicted_mask.ids(box)
                truth[~opened.image.valid(box)] = IGNORED
                if ((predicted == IGNORED) & (truth != IGNORED)).any():
                    raise MansardError(
                        f"{prediction.label.files[0]} has no-data where the truth is labelled, and "
                        "leaving that out would flatter it. Give every labelled pixel a class."
                    )
                confusion.add(truth, predicted)
        progress(done / len(samples), sample.name)
    return _scores(confusion, samples)
