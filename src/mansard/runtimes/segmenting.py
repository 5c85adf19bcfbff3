"""Streaming a scene through a model, in memory that does not depend on its size."""

import itertools
import math
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mansard.classes import IGNORED
from mansard.imagery.gdal import bounded_cache
from mansard.imagery.masks import BLOCK
from mansard.models.card import Card
from mansard.models.scene import Scene
from mansard.runtimes.predictor import Predictor
from mansard.tiling import Blend, Box, Span, likeliest, spans, weighted
from mansard.workers import core_count, ordered_map

# A large scene is cut into blocks, each about this many scores across. A row or a column of
# windows on the border between two is predicted twice.
BLOCK_SCORES = 24_000
TILE = (2 * BLOCK, 8 * BLOCK)
SEAM_PROBABILITY = 0.6  # on val, the lowest that safely cuts under 2% of detached houses
SURROUNDINGS = 6  # of the model's pixels: wider than a seam


class Surroundings(NamedTuple):
    """A tile with a margin, so that buildings are told apart alike on both sides of its edge."""

    box: Box
    ids: NDArray[np.uint8]
    seams: NDArray[np.bool_]


@dataclass(frozen=True)
class Tile:
    """A finished part of the raster's own grid."""

    box: Box
    ids: NDArray[np.uint8]
    confidence: NDArray[np.float32]
    """The probability of each pixel's class, where that is not the background."""
    scores: dict[int, NDArray[np.float32]] = field(default_factory=dict)
    """By class id. Good until the next tile. A class that is unlikely all over may be left out."""
    surroundings: Surroundings | None = None
    """Where the model finds seams."""


def blocks_of(scene: Scene, card: Card) -> list[Box]:
    """Parts of the raster that can be segmented apart, with the same result as all at once."""
    cells = max(BLOCK_SCORES // card.planes, 4 * card.window)
    height, width = (
        side * math.ceil(cells * scale / side)
        for side, scale in zip(TILE, scene.scale, strict=True)
    )
    return Box(0, 0, *scene.image.shape).split(height, width)


def tiles_of(block: Box) -> list[Box]:
    return block.split(*TILE)


def segment(scene: Scene, predictor: Predictor, card: Card) -> Generator[Tile, None, None]:
    """Tiles that cover the raster once, each after the ones above it and to its left.

    Close the generator before the raster, as its threads read ahead.
    """
    for block in blocks_of(scene, card):
        yield from segment_block(scene, predictor, card, block)


def segment_block(
    scene: Scene, predictor: Predictor, card: Card, block: Box, threshold: float = 0.5
) -> Generator[Tile, None, None]:
    """The tiles of one block, row by row. Those that the raster knows to be empty are left out."""
    raster, odds = scene.image, threshold / (1 - threshold)
    margin = math.ceil(SURROUNDINGS * max(scene.scale)) * card.has_seams
    needed = _cells_under(block.grown(margin).within(raster.shape), scene)
    rows, columns = (
        spans(length, card.window, card.overlap, start, stop)
        for length, start, stop in zip(scene.shape, needed[:2], needed[2:], strict=True)
    )
    with bounded_cache():
        raster.prepare_for_windows(math.ceil(card.window * scene.scale[0]))
        with closing(_predict_windows(scene, predictor, card, rows, columns)) as windows:
            blend = Blend(rows, columns, card.planes, windows)
            for box in filter(raster.may_have_data, tiles_of(block)):
                around = box.grown(margin).within(raster.shape)
                scores = _scores_on(around, scene, blend, odds)
                seams = scores.pop(len(card.classes), None)
                ids, confidence = _classify(scores, card, odds)
                np.copyto(ids, IGNORED, where=~raster.counted(around))
                inner = box.relative_to(around).slices
                yield Tile(
                    box,
                    ids[inner],
                    confidence[inner],
                    {class_id: plane[inner] for class_id, plane in scores.items()},
                    None if seams is None else Surroundings(around, ids, seams > SEAM_PROBABILITY),
                )


def _predict_windows(
    scene: Scene, predictor: Predictor, card: Card, rows: list[Span], columns: list[Span]
) -> Generator[NDArray[np.float32] | None, None, None]:
    def predict(places: list[tuple[Span, Span]]) -> list[NDArray[np.float32] | None]:
        images = {}
        for index, (row, column) in enumerate(places):
            box = Box(row.start, column.start, row.stop, column.stop)
            if not scene.image.may_have_data(box, scene.scale):
                continue
            pixels, valid = scene.read(box)
            if valid.any():
                images[index] = pad_to_window(pixels, card.window)
        results: list[NDArray[np.float32] | None] = [None] * len(places)
        if images:
            for index, scores in zip(images, predictor(np.stack([*images.values()])), strict=True):
                results[index] = weighted(scores, *places[index])
        return results

    def batches() -> Iterator[list[tuple[Span, Span]]]:
        places = itertools.product(rows, columns)
        while batch := list(itertools.islice(places, predictor.batch)):
            yield batch

    # More threads than streams, so that some read while the others wait on the network.
    threads = predictor.streams + min(core_count(), 4)
    with closing(ordered_map(predict, batches(), threads, ahead=2 * threads)) as results:
        for batch in results:
            yield from batch


def whole_scores(
    pixels: NDArray[np.uint8], predictor: Predictor, card: Card
) -> NDArray[np.float32]:
    """Probabilities (classes, H, W) for a small image that is already at the model's scale."""
    whole = Box(0, 0, pixels.shape[0], pixels.shape[1])
    if whole.shape == (card.window, card.window):
        return np.asarray(predictor(pixels[None])[0])
    rows, columns = (spans(length, card.window, card.overlap) for length in whole.shape)

    def predict(row: Span, column: Span) -> NDArray[np.float32]:
        window = pad_to_window(
            pixels[row.start : row.stop, column.start : column.stop], card.window
        )
        return weighted(predictor(np.stack([window]))[0], row, column)

    windows = itertools.starmap(predict, itertools.product(rows, columns))
    return Blend(rows, columns, card.planes, windows).read(whole)


def pad_to_window(pixels: NDArray[np.uint8], window: int) -> NDArray[np.uint8]:
    """Mirrored, not filled: the networks pool over the whole window, and expect ground."""
    height, width, _ = pixels.shape
    if (height, width) == (window, window):
        return pixels
    padded = cv2.copyMakeBorder(pixels, 0, window - height, 0, window - width, cv2.BORDER_REFLECT)
    return np.asarray(padded, np.uint8)


def _cells_under(box: Box, scene: Scene) -> Box:
    """The model's pixels from which a box of the raster's is interpolated."""
    if scene.scale == (1, 1):
        return box
    down, across = scene.scale
    return Box(
        math.floor(box.top / down) - 1,
        math.floor(box.left / across) - 1,
        math.ceil(box.bottom / down) + 1,
        math.ceil(box.right / across) + 1,
    ).within(scene.shape)


def _scores_on(box: Box, scene: Scene, blend: Blend, odds: float) -> dict[int, NDArray[np.float32]]:
    """By class id. A class too unlikely to win anywhere in the box may be left out."""
    cells = _cells_under(box, scene)
    scores = dict(enumerate(blend.read(cells)))
    if scene.scale == (1, 1):
        return scores
    if len(scores) > 3:
        least = 0.5 * min(odds, 1 / odds) / len(scores)
        scores = {key: plane for key, plane in scores.items() if not key or plane.max() >= least}
    rows, columns = (
        (np.arange(start, stop) + 0.5) / scale - 0.5 - first
        for start, stop, scale, first in zip(box[:2], box[2:], scene.scale, cells[:2], strict=True)
    )
    return {key: _between(_between(plane, columns, 1), rows, 0) for key, plane in scores.items()}


def _between(plane: NDArray[np.float32], places: NDArray[Any], axis: int) -> NDArray[np.float32]:
    """Linear interpolation along one axis. Two of these are quicker than one warp."""
    places = places.clip(0, plane.shape[axis] - 1)
    before = places.astype(np.intp)
    rises = np.diff(plane, axis=axis, append=plane.take([-1], axis)).take(before, axis)
    rises *= np.expand_dims(places - before, 1 - axis).astype(np.float32)
    rises += plane.take(before, axis)
    return rises


def _classify(
    scores: dict[int, NDArray[np.float32]], card: Card, odds: float
) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """The likeliest class, once the background is weighted by the threshold's odds."""
    ground = {entry.id for entry in card.classes if entry.role == "background"}
    return likeliest(
        {key: plane * odds if key in ground else plane for key, plane in scores.items()}
    )
