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
from mansard.training.seams import find_seams

MAX_PATCHES = 3
PLAIN_TRIES = 30
MAX_PHOTO_ROTATION = 10

Plane = NDArray[np.uint8]


class Crops(Dataset[tuple[Plane, Plane, Plane]]):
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
        self._scale, self._has_seams = card.scale, card.has_seams
        cells = np.array([len(census.cells) for census in scenes.censuses])
        self.labelled_pixels = int(cells.sum()) * CELL**2
        in_dataset = np.bincount(scenes.dataset_numbers, cells)[scenes.dataset_numbers]
        weights = cells / np.maximum(in_dataset, 1) ** recipe.balance
        self._chances = weights / weights.sum()

    def __getitem__(self, index: int) -> tuple[Plane, Plane, Plane]:
        """RGB (crop, crop, 3), class ids (crop, crop), and seams likewise."""
        recipe, random = self._recipe, np.random.default_rng([self._seed, index])
        crop = self._plain_ground(random) if random.random() < recipe.plain_chance else None
        metres = 1.0
        if crop is None:
            crop, metres = self._crop(random)
            if random.random() < recipe.patch_chance:
                self._patch_holes(crop, random)
        seams = np.zeros(crop.shape[:2], np.uint8)
        if self._has_seams:
            terraces = random.random() < recipe.terrace_chance
            seams = find_seams(crop, self._is_object[crop[..., 3]], metres, terraces, random)

        image, ids = cv2.cvtColor(crop, cv2.COLOR_RGBA2RGB), cv2.extractChannel(crop, 3)
        original = image
        if random.random() < recipe.colour_chance:
            roofs = cv2.LUT(ids, self._is_object).view(bool) if self._overhead else None
            image = recolour(image, roofs, random)
        if random.random() < recipe.optics_chance:
            image = change_optics(image, random)
        if image is not original:
            cv2.copyTo(original, (ids == IGNORED).view(np.uint8), image)
        return np.asarray(image, np.uint8), np.asarray(ids, np.uint8), seams

    def _scene(self, random: Generator) -> int:
        return int(random.choice(len(self._chances), p=self._chances))

    def _place(self, scene: int, side: int, random: Generator) -> Box:
        """A square that covers a labelled cell, moved inside where it fits."""
        census = self._scenes.censuses[scene]
        centre = census.cells[random.integers(len(census.cells))] + random.integers(CELL, size=2)
        spare = np.subtract(census.shape, side)
        top, left = np.where(spare < 0, spare // 2, np.clip(centre - side // 2, 0, spare)).tolist()
        return Box(top, left, top + side, left + side)

    def _square(self, scene: int, side: int, random: Generator) -> Labelled:
        box = self._place(scene, side, random)
        inside = box.within(self._scenes.censuses[scene].shape)
        above, left, below, right = np.abs(np.subtract(inside, box)).tolist()
        pixels = self._scenes.read(scene, inside)
        return cv2.copyMakeBorder(
            pixels, above, below, left, right, cv2.BORDER_CONSTANT, value=self._blank
        )

    def _crop(self, random: Generator) -> tuple[Labelled, float]:
        """With the metres across one of its pixels, if it is aerial."""
        recipe, scene = self._recipe, self._scene(random)
        metres = self._scenes.censuses[scene].metres
        if random.random() < recipe.warp_chance:
            zoom = recipe.zoom ** random.uniform(-1, 1)
            if (finest := self._scale.finest_metres) and (most := self._scale.metres_per_pixel):
                zoom *= metres / (finest * (most / finest) ** random.random())
            crop, metres = self._warped(scene, zoom, random), metres / zoom
        else:
            crop = self._square(scene, recipe.crop, random)
        for axis in (0, 1) if self._overhead else (1,):
            if random.random() < 0.5:
                crop = cv2.flip(crop, axis)
        if recipe.quarter_turns and random.random() < 0.5:
            crop = cv2.transpose(crop)
        return crop, metres

    def _warped(self, scene: int, zoom: float, random: Generator) -> Labelled:
        size = self._recipe.crop
        degrees = random.uniform(-1, 1) * self._recipe.rotation
        reach = abs(math.cos(math.radians(degrees))) + abs(math.sin(math.radians(degrees)))
        side = math.ceil(size * reach / zoom) + 2
        square = self._square(scene, side, random)
        matrix = cv2.getRotationMatrix2D(((side - 1) / 2, (side - 1) / 2), degrees, zoom)
        matrix = np.add(matrix, [0, 0, (size - side) / 2])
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
            cv2.copyTo(self._crop(random)[0], holes.view(np.uint8), crop)

    def _plain_ground(self, random: Generator) -> Labelled | None:
        """A whole crop of forest, field or water, mirrored out from a patch with nothing on it."""
        size = self._recipe.crop
        for _ in range(PLAIN_TRIES):
            side = int(random.integers(24, min(size, 160)))
            patch = self._square(self._scene(random), side, random)
            ids = patch[..., 3]
            if not (self._is_object[ids] | (ids == IGNORED)).any():
                rest = size - len(patch)
                return cv2.copyMakeBorder(patch, 0, rest, 0, rest, cv2.BORDER_REFLECT)
        return None
