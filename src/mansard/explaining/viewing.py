"""One image as each model sees it, with every map brought back to one grid."""

import math
from contextlib import closing
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from mansard.classes import IGNORED
from mansard.datasets.pictures import Picture
from mansard.errors import MansardError
from mansard.explaining.maps import Explanation, Map, explain_image
from mansard.imagery.photo import resized_ids
from mansard.models.card import Card
from mansard.models.folder import Model
from mansard.models.scene import Scene
from mansard.runtimes.pytorch import network_of, normalise
from mansard.tiling import WINDOW_MULTIPLE, Box

MAX_CELLS = 2048 * 1024


@dataclass(frozen=True)
class Seen:
    name: str
    model: Model
    class_id: int
    pixels: NDArray[np.uint8]
    """At the model's scale."""
    explanation: Explanation
    iou: float | None


def part_to_explain(picture: Picture, card: Card, at: tuple[int, int] | None) -> Box | None:
    """Of a raster, the window around a column and row. A photo is explained whole."""
    if not picture.is_raster or not picture.aerial:
        if at:
            raise MansardError(f"{picture.path} is explained whole, so leave out --at.")
        return None
    height, width = picture.shape
    column, row = at or (width // 2, height // 2)
    if not (0 <= column < width and 0 <= row < height):
        raise MansardError(f"--at {column} {row} is outside {picture.path}: {width} × {height} px.")
    with closing(picture.open()) as image:
        down, across = (round(card.window * s) for s in Scene(image, card, picture.gsd).scale)
    top, left = (
        max(min(row - down // 2, height - down), 0),
        max(min(column - across // 2, width - across), 0),
    )
    return Box(top, left, top + down, left + across).within(picture.shape)


def _cropped(
    explanation: Explanation, shape: tuple[int, int], padded: tuple[int, ...]
) -> Explanation:
    """Less what lies over the padding."""

    def crop(maps: Map) -> Map:
        rows, columns = (
            math.ceil(n * part / whole)
            for n, part, whole in zip(maps.shape[-2:], shape, padded, strict=False)
        )
        return maps[..., :rows, :columns]

    attention = explanation.attention
    return replace(
        explanation,
        cam=crop(explanation.cam),
        attention=attention and replace(attention, maps=crop(attention.maps)),
        enhancements=[
            replace(block, maps={name: crop(plane) for name, plane in block.maps.items()})
            for block in explanation.enhancements
        ],
    )


def look(
    name: str,
    model: Model,
    class_id: int,
    picture: Picture,
    part: Box | None,
    truth: NDArray[np.uint8] | None,
    device: str,
) -> Seen:
    """`truth` is 1 on the class, 0 off it, or IGNORED, on the part's own pixels."""
    with closing(picture.open(part)) as image:
        scene = Scene(image, model.card, picture.gsd)
        if math.prod(scene.shape) > MAX_CELLS:
            raise MansardError(f"{picture.path} is too long for {name} to see at once. Crop it.")
        pixels, valid = scene.read(Box(0, 0, *scene.shape))
    if not valid.any():
        raise MansardError(f"{picture.path} has no data there. Choose a place: --at COLUMN ROW.")
    below, right = (
        max(-length % WINDOW_MULTIPLE, 2 * WINDOW_MULTIPLE - length) for length in scene.shape
    )
    padded = cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_REFLECT)
    images = normalise(torch.from_numpy(padded)[None].to(device), model.card.normalisation)
    region = None if truth is None else (resized_ids(truth, scene.shape) == 1) & valid
    found = explain_image(network_of(model).to(device), images, class_id, scene.shape, region)

    iou = None
    if truth is not None:
        predicted = resized_ids(np.where(valid, found.predicted, IGNORED), truth.shape)
        counted = (truth != IGNORED) & (predicted != IGNORED)
        true, guessed = truth[counted] == 1, predicted[counted] == class_id
        iou = float((true & guessed).sum() / either) if (either := (true | guessed).sum()) else None
    return Seen(name, model, class_id, pixels, _cropped(found, scene.shape, padded.shape), iou)
