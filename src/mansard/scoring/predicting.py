"""A sample's predicted mask, from a model or from files, in a form that can be read by boxes."""

import math
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import shapely

from mansard.aerial.drafting import least_confidence
from mansard.classes import IGNORED, ClassTable, background_of, ids_by_key, name_key
from mansard.datasets.area import Within
from mansard.datasets.dataset import Ids, OpenSample, Sample
from mansard.datasets.vectors import VectorLabel
from mansard.errors import MansardError
from mansard.imagery import gdal
from mansard.imagery.masks import mask_writer
from mansard.models.card import Card
from mansard.models.scene import Scene
from mansard.runtimes.predictor import Predictor
from mansard.runtimes.segmenting import segment
from mansard.scoring.buildings import Matcher, building_ids
from mansard.scoring.distances import PREDICTION
from mansard.tiling import Box

MAX_HELD_PIXELS = 2**26

Read = Callable[[Box], Ids]
Predict = Callable[[Sample, OpenSample, Matcher | None], Read]
"""What it opens lasts as long as the open sample. It gives the matcher any outlines that it has."""


def is_building(classes: ClassTable) -> Ids:
    return np.isin(np.arange(IGNORED + 1), building_ids(classes)).astype(np.uint8)


def give_drawn(sample: Sample, classes: ClassTable, matcher: Matcher, side: str) -> None:
    """Polygons keep neighbours apart, which their mask would merge."""
    label = sample.label.label if isinstance(sample.label, Within) else sample.label
    if isinstance(label, VectorLabel):
        ids = np.frombuffer(sample.lookup, np.uint8)[label.ids]
        corner = (sample.part.left, sample.part.top) if sample.part else (0, 0)
        polygons = label.polygons[is_building(classes)[ids] > 0]
        matcher.add_polygons(side, shapely.transform(polygons, lambda points: points - corner))


def _check_classes(model: ClassTable, dataset: ClassTable, samples: list[Sample]) -> None:
    known = ids_by_key(model)
    for sample in samples:
        for entry in (dataset[class_id] for class_id in sorted(sample.present)):
            if name_key(entry.name) not in known:
                raise MansardError(
                    f"{sample.label.files[0]} has the class {entry.name!r}, which the model lacks. "
                    "Merge or ignore it in a class file (--classes)."
                )


def _to_dataset_ids(model: ClassTable, dataset: ClassTable, sample: Sample) -> Ids:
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


def by_model(
    samples: list[Sample], classes: ClassTable, predictor: Predictor, card: Card
) -> Predict:
    _check_classes(card.classes, classes, samples)

    def predict(sample: Sample, opened: OpenSample, matcher: Matcher | None) -> Read:
        lookup, image = _to_dataset_ids(card.classes, classes, sample), opened.image

        def run(write: Callable[[Box, Ids], None]) -> None:
            with closing(segment(Scene(image, card, sample.picture.gsd), predictor, card)) as tiles:
                for tile in tiles:
                    write(tile.box, np.asarray(cv2.LUT(tile.ids, lookup), np.uint8)[None])
                    if matcher:
                        matcher.add_tile(
                            PREDICTION, tile, is_building(classes)[lookup], least_confidence(card)
                        )

        if math.prod(image.shape) <= MAX_HELD_PIXELS:
            ids = np.empty(image.shape, np.uint8)
            run(lambda box, part: np.copyto(ids[box.slices], part[0]))
            return lambda box: ids[box.slices].copy()
        path = Path(opened.enter_context(tempfile.TemporaryDirectory())) / "predicted.tif"
        with mask_writer(path, path, image, classes) as write:
            run(write)
        stored = opened.enter_context(gdal.open_raster_file(path))
        return lambda box: stored.read(1, window=gdal.window_of(box))

    return predict


def by_files(samples: list[Sample], classes: ClassTable, predictions: list[Sample]) -> Predict:
    """`predictions` are the same samples, labelled by another tool."""
    twins = dict(zip(samples, predictions, strict=True))

    def predict(sample: Sample, opened: OpenSample, matcher: Matcher | None) -> Read:
        twin = twins[sample]
        stored = opened.enter_context(twin.open())
        if matcher:
            give_drawn(twin, classes, matcher, PREDICTION)

        def read(box: Box) -> Ids:
            ids = stored.ids(box)
            gaps = ids == IGNORED
            if gaps.any() and (gaps & opened.image.valid(box) & (opened.ids(box) != IGNORED)).any():
                raise MansardError(
                    f"{twin.label.files[0]} has no-data where the truth is labelled, and "
                    "leaving that out would flatter it. Give every labelled pixel a class."
                )
            return ids

        return read

    return predict
