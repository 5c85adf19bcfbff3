"""Random crops, straight from the scenes."""

import math

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from torch.utils.data import Dataset

from mansard.classes import IGNORED
from mansard.models.card import Card
from mansard.tiling import Box
from mansard.training.appearance import change_optics, recolour
from mansard.training.recipe import Recipe
from mansard.training.scenes import CELL, Labelled, Scenes

MAX_PATCHES = 3
PLAIN_TRIES = 30
MAX_PHOTO_ROTATION = 10


class Crops(Dataset[tuple[NDArray[np.uint8], NDArray[np.uint8]]]):
    """Crop number `index` depends on the seed and the index alone, so a run can resume."""

    def __init__(self, scenes: Scenes, recipe: Recipe, card: Card, seed: int) -> None:
        self._overhead = card.scale.short_side is None
        if not self._overhead:
            # A street has an up, and no holes, roofs or empty fields.
            upright = {"quarter_turns": False, "rotation": min(recipe.rotation, MAX_PHOTO_ROTATION)}
            recipe = recipe.model_copy(update=upright | {"patch_chance": 0, "plain_chance": 0})
        self._scenes, self._recipe, self._seed = scenes, recipe, seed
        self.meanings = scenes.meanings.credit
        self._blank = (*card.normalisation.fill, IGNORED)
        self._is_object = np.zeros(IGNORED + 1, np.uint8)
        self._is_object[[entry.id for entry in card.classes if entry.role != "background"]] = 1
        self._is_object = self._is_object[scenes.meanings.drawn_as]
        self._cell_totals = np.cumsum([len(census.cells) for census in scenes.censuses])
        self.labelled_pixels = int(self._cell_totals[-1]) * CELL**2

    def __getitem__(self, index: int) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """RGB (crop, crop, 3) and class ids (crop, crop)."""
        recipe, random = self._recipe, np.random.default_rng([self._seed, index])
        crop = self._plain_ground(random) if random.random() < recipe.plain_chance else None
        if crop is None:
            crop = self._crop(random)
            if random.random() < recipe.patch_chance:
                self._patch_holes(crop, random)

        image, ids = cv2.cvtColor(crop, cv2.COLOR_RGBA2RGB), cv2.extractChannel(crop, 3)
        original = image
        if random.random() < recipe.colour_chance:
            roofs = cv2.LUT(ids, self._is_object).view(bool) if self._overhead else None
            image = recolour(image, roofs, random)
        if random.random() < recipe.optics_chance:
            image = change_optics(image, random)
        if image is not original:
            cv2.copyTo(original, (ids == IGNORED).view(np.uint8), image)
        return np.asarray(image, np.uint8), np.asarray(ids, np.uint8)

    def _place(self, side: int, random: Generator) -> tuple[int, Box]:
        """A scene and a square that covers a labelled cell, moved inside where it fits."""
        cell = int(random.integers(self._cell_totals[-1]))
        scene = int(np.searchsorted(self._cell_totals, cell, side="right"))
        census = self._scenes.censuses[scene]
        centre = census.cells[cell - self._cell_totals[scene]] + random.integers(CELL, size=2)
        spare = np.subtract(census.shape, side)
        top, left = np.where(spare < 0, spare // 2, np.clip(centre - side // 2, 0, spare)).tolist()
        return scene, Box(top, left, top + side, left + side)

    def _square(self, side: int, random: Generator) -> Labelled:
        scene, box = self._place(side, random)
        inside = box.within(self._scenes.censuses[scene].shape)
        above, left, below, right = np.abs(np.subtract(inside, box)).tolist()
        pixels = self._scenes.read(scene, inside)
        return cv2.copyMakeBorder(
            pixels, above, below, left, right, cv2.BORDER_CONSTANT, value=self._blank
        )

    def _crop(self, random: Generator) -> Labelled:
        recipe = self._recipe
        if random.random() < recipe.warp_chance:
            crop = self._warped(random)
        else:
            crop = self._square(recipe.crop, random)
        for axis in (0, 1) if self._overhead else (1,):
            if random.random() < 0.5:
                crop = cv2.flip(crop, axis)
        if recipe.quarter_turns and random.random() < 0.5:
            crop = cv2.transpose(crop)
        return crop

    def _warped(self, random: Generator) -> Labelled:
        size = self._recipe.crop
        degrees = random.uniform(-1, 1) * self._recipe.rotation
        zoom = self._recipe.zoom ** random.uniform(-1, 1)
        reach = abs(math.cos(math.radians(degrees))) + abs(math.sin(math.radians(degrees)))
        side = math.ceil(size * reach / zoom) + 2
        square = self._square(side, random)
        matrix = cv2.getRotationMatrix2D(((side - 1) / 2, (side - 1) / 2), degrees, zoom)
        matrix[:, 2] += (size - side) / 2
        crop = cv2.warpAffine(square, matrix, (size, size), flags=cv2.INTER_LINEAR)
        ids = cv2.extractChannel(square, 3)
        crop[..., 3] = cv2.warpAffine(ids, matrix, (size, size), flags=cv2.INTER_NEAREST)
        return crop

    def _patch_holes(self, crop: Labelled, random: Generator) -> None:
        """Fill no-data with other ground, as the mosaics that a model will meet have no holes."""
        for _ in range(MAX_PATCHES):
            holes = crop[..., 3] == IGNORED
            if holes.mean() < 0.05:
                return
            cv2.copyTo(self._crop(random), holes.view(np.uint8), crop)

    def _plain_ground(self, random: Generator) -> Labelled | None:
        """A whole crop of forest, field or water, mirrored out from a patch with nothing on it."""
        size = self._recipe.crop
        for _ in range(PLAIN_TRIES):
            patch = self._square(int(random.integers(24, min(size, 160))), random)
            ids = patch[..., 3]
            if not (self._is_object[ids] | (ids == IGNORED)).any():
                rest = size - len(patch)
                return cv2.copyMakeBorder(patch, 0, rest, 0, rest, cv2.BORDER_REFLECT)
        return None
