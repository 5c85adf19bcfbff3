"""From one photo to its mask, and to the share of each class."""

import math
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from mansard.classes import IGNORED
from mansard.errors import MansardError
from mansard.imagery.photo import Photo, fitted, resized, resized_ids
from mansard.models.card import Card
from mansard.models.scene import Scene
from mansard.runtimes.loading import Device, open_model, shared_predictor
from mansard.runtimes.predictor import Predictor
from mansard.runtimes.segmenting import segment, whole_scores
from mansard.street.blending import Blender, covering_views
from mansard.street.corrections import WHOLE_PHOTO
from mansard.street.metadata import Metadata
from mansard.street.projection import Geometry, Projection, choose_geometry, confirmed
from mansard.street.sphere import Floats, Pixels, Sphere
from mansard.street.views import FOUR_VIEWS, View, panorama_for, render
from mansard.workers import ordered_map

MAX_MASK_WIDTH = 4096
GRID = (1080, 2160)  # six cells to the degree
PREVIEW_WIDTH = 960
LABEL_SIDE = 1024
LEAST_SKY_SEEN = 0.99


@dataclass(frozen=True)
class Method:
    projection: Projection
    four_views: bool
    nadir: float
    excluded: tuple[int, ...]


@dataclass(frozen=True)
class Measured:
    geometry: Geometry
    mask: Pixels
    shares: list[float]
    sky_view_factor: float | None
    preview: Pixels
    corrected: list[str]
    """The views, or the photo, whose labels took the place of predictions."""


def _counts(ids: Pixels) -> NDArray[np.float64]:
    return np.asarray(cv2.calcHist([ids], [0], None, [256], [0, 256]), np.float64).ravel()


def _cover(ids: Pixels, labels: Pixels) -> None:
    np.copyto(ids, labels, where=labels != IGNORED)


def _sampled(ids: Pixels, sphere: Sphere, directions: Floats) -> Pixels:
    return sphere.locate(directions, GRID).sample(resized_ids(ids, GRID), IGNORED, nearest=True)


class Measurer:
    """Safe to call from several threads. With no predictor, only labels are measured."""

    def __init__(self, predictor: Predictor | None, card: Card, method: Method) -> None:
        self._predictor, self._card, self._method = predictor, card, method
        self._side = card.scale.short_side or card.window
        self._kept = np.arange(IGNORED + 1, dtype=np.uint8)
        self._kept[list(method.excluded)] = IGNORED
        field = 90 if method.four_views else card.scale.field_of_view
        self._typical = View(0, 0, field)
        self._views = (
            [*FOUR_VIEWS.values()] if method.four_views else covering_views(field, method.nadir)
        )

    @cached_property
    def _blender(self) -> Blender:
        return Blender(self._views, self._side, GRID)

    @cached_property
    def _label_blender(self) -> Blender:
        return Blender([*FOUR_VIEWS.values()], LABEL_SIDE, GRID)

    def __call__(self, path: Path, tags: Metadata, labels: dict[str, Pixels]) -> Measured:
        """`labels` are masks of the four views, by their names, or of the whole photo."""
        photo = Photo(path)
        geometry = choose_geometry(photo, tags, self._method.projection)
        if geometry.sphere:
            # Finer than a view's middle needs, since its edges are stretched.
            panorama = panorama_for(photo, geometry.sphere, self._typical, 3 * self._side // 2)
            geometry = confirmed(geometry, panorama)
        if geometry.sphere:
            mask, amounts, factor = self._panorama(panorama, geometry.sphere, photo.shape, labels)
            preview = resized(panorama, fitted(photo.shape, PREVIEW_WIDTH))
        else:
            labels = {part: ids for part, ids in labels.items() if part == WHOLE_PHOTO}
            scene = Scene(photo, self._card)
            mask, factor = self._flat(scene, labels.get(WHOLE_PHOTO)), None
            # At the model's scale, which is decoded already.
            size = fitted(min(photo.shape, scene.shape), PREVIEW_WIDTH)
            amounts, preview = _counts(mask), resized(photo.pixels(scene.shape), size)
        amounts = amounts[: len(self._card.classes)]
        if not amounts.any():
            raise MansardError(f"{photo.path} has nothing to measure: all of it is left out.")
        return Measured(
            geometry, mask, (amounts / amounts.sum()).tolist(), factor, preview, list(labels)
        )

    def _flat(self, scene: Scene, label: Pixels | None) -> Pixels:
        mask = np.full(scene.image.shape, IGNORED, np.uint8)
        if self._predictor and (label is None or (label == IGNORED).any()):
            with closing(segment(scene, self._predictor, self._card)) as tiles:
                for tile in tiles:
                    mask[tile.box.slices] = tile.ids
        if label is not None:
            _cover(mask, resized_ids(label, scene.image.shape))
        return np.asarray(cv2.LUT(mask, self._kept), np.uint8)

    def _scores(self, panorama: Pixels, sphere: Sphere, view: View) -> Floats:
        """Of no class at all, where there is nothing to predict or nothing to predict it with."""
        side, seen = self._side, self._seen(sphere, view)
        if not self._predictor or (seen is not None and not seen.any()):
            return np.zeros((1, side, side), np.float32)
        # Drawn at twice the size and averaged, as the model's own photos were shrunk.
        pixels = render(panorama, sphere, view, 2 * side, self._card.normalisation.fill)
        return whole_scores(resized(pixels, (side, side)), self._predictor, self._card)

    def _seen(self, sphere: Sphere, view: View) -> NDArray[np.bool_] | None:
        return None if sphere.is_whole else sphere.locate(view.directions(self._side), GRID).seen

    def _pixel_count(
        self, sphere: Sphere, scores: list[Floats], labels: dict[str, Pixels]
    ) -> NDArray[np.float64]:
        """Of each id in the four views."""
        total = np.zeros(IGNORED + 1)
        for (name, view), planes in zip(FOUR_VIEWS.items(), scores, strict=True):
            ids = np.where(planes.any(0), planes.argmax(0), IGNORED).astype(np.uint8)
            if (whole := labels.get(WHOLE_PHOTO)) is not None:
                _cover(ids, _sampled(whole, sphere, view.directions(self._side)))
            if name in labels:
                _cover(ids, resized_ids(labels[name], (self._side, self._side)))
            seen = self._seen(sphere, view)
            total += _counts(ids) if seen is None else np.bincount(ids[seen], minlength=len(total))
        return total

    def _correct(self, level: Pixels, sphere: Sphere, labels: dict[str, Pixels]) -> None:
        if (whole := labels.get(WHOLE_PHOTO)) is not None:
            _cover(level, _sampled(whole, sphere, Sphere().directions(GRID)))
        for index, name in enumerate(FOUR_VIEWS):
            if name in labels:
                self._label_blender.paste(
                    index, resized_ids(labels[name], (LABEL_SIDE,) * 2), level
                )

    def _panorama(
        self, panorama: Pixels, sphere: Sphere, shape: tuple[int, int], labels: dict[str, Pixels]
    ) -> tuple[Pixels, NDArray[np.float64], float | None]:
        """The mask, how much there is of each id, and the sky view factor."""
        four_views, streams = (
            self._method.four_views,
            self._predictor.streams if self._predictor else 1,
        )
        with closing(
            ordered_map(partial(self._scores, panorama, sphere), self._views, streams, streams)
        ) as each:
            scores = list(each) if four_views else []
            level = self._blender.classify(scores or each, IGNORED)
        self._correct(level, sphere, labels)
        latitudes = Sphere().latitudes(len(level))
        if not four_views:
            level[latitudes < -math.radians(self._method.nadir)] = IGNORED
        mask = self._on_own_grid(level, sphere, shape)
        if not sphere.is_whole:
            level[~np.asarray(sphere.locate(Sphere().directions(GRID), GRID).seen)] = IGNORED

        rows = np.stack([_counts(row) for row in level])
        amounts = (
            self._pixel_count(sphere, scores, labels) if four_views else np.cos(latitudes) @ rows
        )
        amounts[list(self._method.excluded)] = 0
        return mask, amounts, self._sky_view_factor(rows, latitudes)

    def _on_own_grid(self, level: Pixels, sphere: Sphere, shape: tuple[int, int]) -> Pixels:
        size = fitted(shape, MAX_MASK_WIDTH)
        if sphere != Sphere():
            directions = sphere.directions(fitted(shape, GRID[1]))
            level = Sphere().locate(directions, GRID).sample(level, IGNORED, nearest=True)
        return resized_ids(np.asarray(cv2.LUT(level, self._kept), np.uint8), size)

    def _sky_view_factor(self, rows: NDArray[np.float64], latitudes: Floats) -> float | None:
        """The sky's part of the light on level ground, if the upper half was all seen."""
        light = (np.sin(latitudes).clip(min=0) * np.cos(latitudes)) @ rows
        skies = [entry.id for entry in self._card.classes if entry.role == "sky"]
        seen = light[:IGNORED].sum()
        return (
            float(light[skies].sum() / seen)
            if skies and seen >= LEAST_SKY_SEEN * light.sum()
            else None
        )


@dataclass(frozen=True)
class Order:
    """A `Measurer` that can be sent to a cluster's worker, which opens the model for itself."""

    key: str
    model: str | Path
    device: Device
    method: Method

    def __call__(self, path: Path, tags: Metadata, labels: dict[str, Pixels]) -> Measured:
        return _measurer_for(self)(path, tags, labels)


@lru_cache(maxsize=1)
def _measurer_for(order: Order) -> Measurer:
    card = open_model(order.model).card
    predictor = shared_predictor(order.key, order.model, order.device, card.window)
    return Measurer(predictor, card, order.method)
