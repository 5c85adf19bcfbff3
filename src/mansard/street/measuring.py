"""From one photo to its mask, and to the share of each class."""

import math
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from mansard.classes import IGNORED
from mansard.errors import MansardError
from mansard.imagery.photo import Photo, resized
from mansard.models.card import Card
from mansard.models.scene import Scene
from mansard.runtimes.predictor import Predictor
from mansard.runtimes.segmenting import segment, whole_scores
from mansard.street.blending import Blender, covering_views
from mansard.street.metadata import Metadata
from mansard.street.projection import Geometry, Projection, choose_geometry, confirmed
from mansard.street.sphere import Floats, Pixels, Sphere
from mansard.street.views import FOUR_VIEWS, View, panorama_for, render
from mansard.workers import ordered_map

MAX_MASK_WIDTH = 4096
GRID = (1080, 2160)  # six cells to the degree
PREVIEW_WIDTH = 960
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


def _fitted(shape: tuple[int, int], longest: int) -> tuple[int, int]:
    zoom = min(1, longest / max(shape))
    return max(round(shape[0] * zoom), 1), max(round(shape[1] * zoom), 1)


def _counts(ids: Pixels) -> NDArray[np.float64]:
    return np.asarray(cv2.calcHist([ids], [0], None, [256], [0, 256]), np.float64).ravel()


def resized_ids(ids: Pixels, shape: tuple[int, int]) -> Pixels:
    return np.asarray(cv2.resize(ids, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)


class Measurer:
    """Safe to call from several threads."""

    def __init__(self, predictor: Predictor, card: Card, method: Method) -> None:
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

    def __call__(self, photo: Photo, tags: Metadata) -> Measured:
        geometry = choose_geometry(photo, tags, self._method.projection)
        if geometry.sphere:
            # Drawn at twice the size and averaged, as the model's own photos were shrunk.
            panorama = panorama_for(photo, geometry.sphere, self._typical, 2 * self._side)
            geometry = confirmed(geometry, panorama)
        if geometry.sphere:
            mask, amounts, factor = self._panorama(panorama, geometry.sphere, photo.shape)
            preview = resized(panorama, _fitted(photo.shape, PREVIEW_WIDTH))
        else:
            mask, factor = self._flat(photo), None
            amounts, preview = _counts(mask), photo.pixels(_fitted(photo.shape, PREVIEW_WIDTH))
        amounts = amounts[: len(self._card.classes)]
        if not amounts.any():
            raise MansardError(f"{photo.path} has nothing to measure: all of it is left out.")
        return Measured(geometry, mask, (amounts / amounts.sum()).tolist(), factor, preview)

    def _flat(self, photo: Photo) -> Pixels:
        mask = np.empty(photo.shape, np.uint8)
        with closing(segment(Scene(photo, self._card), self._predictor, self._card)) as tiles:
            for tile in tiles:
                mask[tile.box.slices] = cv2.LUT(tile.ids, self._kept)
        return mask

    def _panorama(
        self, panorama: Pixels, sphere: Sphere, shape: tuple[int, int]
    ) -> tuple[Pixels, NDArray[np.float64], float | None]:
        """The mask, how much there is of each id, and the sky view factor."""
        side, four_views = self._side, self._method.four_views
        in_views = []

        def score(view: View) -> Floats:
            seen = sphere.locate(view.directions(side), GRID).seen if not sphere.is_whole else None
            if seen is not None and not seen.any():
                return np.zeros((1, side, side), np.float32)
            pixels = render(panorama, sphere, view, 2 * side, self._card.normalisation.fill)
            scores = whole_scores(resized(pixels, (side, side)), self._predictor, self._card)
            if four_views:
                ids = self._kept[scores.argmax(0)]
                in_views.append(_counts(ids if seen is None else ids[seen]))
            return scores

        streams = self._predictor.streams
        with closing(ordered_map(score, self._views, streams, ahead=streams)) as scores:
            level = self._blender.classify(scores, IGNORED)
        latitudes = Sphere().latitudes(len(level))
        if not four_views:
            level[latitudes < -math.radians(self._method.nadir)] = IGNORED
        mask = self._on_own_grid(level, sphere, shape)
        if not sphere.is_whole:
            level[~np.asarray(sphere.locate(Sphere().directions(GRID), GRID).seen)] = IGNORED

        rows = np.stack([_counts(row) for row in level])
        amounts = np.sum(in_views, axis=0) if four_views else np.cos(latitudes) @ rows
        amounts[list(self._method.excluded)] = 0
        return mask, amounts, self._sky_view_factor(rows, latitudes)

    def _on_own_grid(self, level: Pixels, sphere: Sphere, shape: tuple[int, int]) -> Pixels:
        size = _fitted(shape, MAX_MASK_WIDTH)
        if sphere != Sphere():
            directions = sphere.directions(_fitted(shape, GRID[1]))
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
