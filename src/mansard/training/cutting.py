"""Where in the scenes a crop falls, and how it is turned, zoomed and flipped."""

import math

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mansard.classes import IGNORED
from mansard.models.card import Card
from mansard.tiling import Box
from mansard.training.recipe import Recipe
from mansard.training.scenes import CELL, Labelled, Scenes

MAX_PHOTO_ROTATION = 10


def _shift(distance: float) -> NDArray[np.float64]:
    return np.array([[1, 0, distance], [0, 1, distance], [0, 0, 1]])


class Cutter:
    def __init__(self, scenes: Scenes, recipe: Recipe, card: Card) -> None:
        self._overhead = card.scale.short_side is None
        if not self._overhead:
            upright = {"quarter_turns": False, "rotation": min(recipe.rotation, MAX_PHOTO_ROTATION)}
            recipe = recipe.model_copy(update=upright)
        self._scenes, self._recipe, self._scale = scenes, recipe, card.scale
        self.blank = (*card.normalisation.fill, IGNORED)
        """What lies beyond a scene's edge."""
        cells = np.array([len(census.cells) for census in scenes.censuses])
        in_dataset = np.bincount(scenes.dataset_numbers, cells)[scenes.dataset_numbers]
        weights = cells / np.maximum(in_dataset, 1) ** recipe.balance
        self._chances = weights / weights.sum()

    def any_scene(self, random: Generator) -> int:
        return int(random.choice(len(self._chances), p=self._chances))

    def _place(self, scene: int, side: int, random: Generator) -> Box:
        """A square that covers a labelled cell, moved inside where it fits."""
        census = self._scenes.censuses[scene]
        centre = census.cells[random.integers(len(census.cells))] + random.integers(CELL, size=2)
        spare = np.subtract(census.shape, side)
        top, left = np.where(spare < 0, spare // 2, np.clip(centre - side // 2, 0, spare)).tolist()
        return Box(top, left, top + side, left + side)

    def square(self, scene: int, side: int, random: Generator) -> Labelled:
        box = self._place(scene, side, random)
        inside = box.within(self._scenes.censuses[scene].shape)
        above, left, below, right = np.abs(np.subtract(inside, box)).tolist()
        pixels = self._scenes.read(scene, inside)
        return cv2.copyMakeBorder(
            pixels, above, below, left, right, cv2.BORDER_CONSTANT, value=self.blank
        )

    def crop(self, random: Generator) -> tuple[Labelled, float]:
        """With the metres across one of its pixels, if it is aerial."""
        recipe, scene = self._recipe, self.any_scene(random)
        metres = self._scenes.censuses[scene].metres
        if random.random() < recipe.warp_chance:
            zoom = recipe.zoom ** random.uniform(-1, 1)
            if (finest := self._scale.finest_metres) and (most := self._scale.metres_per_pixel):
                zoom *= metres / (finest * (most / finest) ** random.random())
            crop, metres = self._warped(scene, zoom, random), metres / zoom
        else:
            crop = self.square(scene, recipe.crop, random)
        for axis in (0, 1) if self._overhead else (1,):
            if random.random() < 0.5:
                crop = cv2.flip(crop, axis)
        if recipe.quarter_turns and random.random() < 0.5:
            crop = cv2.transpose(crop)
        return crop, metres

    def _warped(self, scene: int, zoom: float, random: Generator) -> Labelled:
        recipe, size = self._recipe, self._recipe.crop
        tumbles = random.random() < recipe.tumble_chance
        degrees = random.uniform(-1, 1) * (180 if tumbles else recipe.rotation)
        # From the crop's centre to the scene's. The last row is that of a camera that is pitched.
        lean = math.tan(math.radians(recipe.tilt * random.uniform(-1, 1) * random.random())) / size
        to_scene = np.vstack([cv2.getRotationMatrix2D((0, 0), degrees, 1 / zoom), [0, lean, 1]])
        corners = np.array([[[-1, -1], [-1, 1], [1, -1], [1, 1]]]) * (size / 2)
        side = math.ceil(2 * np.abs(cv2.perspectiveTransform(corners, to_scene)).max()) + 2
        square = self.square(scene, side, random)
        matrix = _shift((side - 1) / 2) @ to_scene @ _shift((1 - size) / 2)

        def warp(pixels: Labelled, method: int) -> Labelled:
            flags = method | cv2.WARP_INVERSE_MAP
            if lean:
                return cv2.warpPerspective(pixels, matrix, (size, size), flags=flags)
            return cv2.warpAffine(pixels, matrix[:2], (size, size), flags=flags)

        crop = warp(square, cv2.INTER_LINEAR)
        crop[..., 3] = warp(cv2.extractChannel(square, 3), cv2.INTER_NEAREST)
        return crop
