"""Training crops: cut from the scenes, then patched, mixed and recoloured."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from torch.utils.data import Dataset

from mansard.classes import IGNORED
from mansard.models.card import Card
from mansard.training.appearance import change_optics, grass, recolour, shade
from mansard.training.cutting import Cutter
from mansard.training.recipe import Recipe
from mansard.training.scenes import CELL, Labelled, Scenes
from mansard.training.seams import find_seams

MAX_PATCHES = 3
PLAIN_TRIES = 30
RARE_TRIES = 4

Plane = NDArray[np.uint8]


class Crops(Dataset[tuple[Plane, Plane, Plane]]):
    """Crop number `index` depends on the seed and the index alone, so a run can resume."""

    def __init__(self, scenes: Scenes, recipe: Recipe, card: Card, seed: int) -> None:
        self._overhead = card.scale.short_side is None
        self._recipe, self._seed, self._has_seams = recipe, seed, card.has_seams
        self._cutter = Cutter(scenes, recipe, card)
        self.meanings = scenes.meanings.credit
        self._is_object = np.zeros(IGNORED + 1, np.uint8)
        self._is_object[[entry.id for entry in card.classes if entry.role != "background"]] = 1
        self._is_object = self._is_object[scenes.meanings.drawn_as]
        roles = ("background",) if self._overhead else ("green", "sky")
        plain = [entry.id for entry in card.classes if entry.role in roles]
        self._is_plain = np.isin(scenes.meanings.drawn_as, plain)
        self._greens = [entry.id for entry in card.classes if entry.role == "green"]
        pixels = np.sum([census.id_pixels for census in scenes.censuses], axis=0)
        self._drawn_as = scenes.meanings.drawn_as
        self._class_pixels = np.bincount(self._drawn_as, pixels)[: len(card.classes)].clip(min=1)
        self.labelled_pixels = sum(len(census.cells) for census in scenes.censuses) * CELL**2

    def __getitem__(self, index: int) -> tuple[Plane, Plane, Plane]:
        """RGB (crop, crop, 3), class ids (crop, crop), and seams likewise."""
        recipe, random = self._recipe, np.random.default_rng([self._seed, index])
        crop, metres = self._whole_crop(random)
        if random.random() < recipe.mix_chance:
            self._mix(crop, random)
        if self._greens and random.random() < recipe.lawn_chance:
            self._lay_lawn(crop, random)
        seams = np.zeros(crop.shape[:2], np.uint8)
        if self._has_seams:
            terraces = random.random() < recipe.terrace_chance
            seams = find_seams(crop, self._is_object[crop[..., 3]], metres, terraces, random)

        image, ids = cv2.cvtColor(crop, cv2.COLOR_RGBA2RGB), cv2.extractChannel(crop, 3)
        original = image
        if random.random() < recipe.colour_chance:
            roofs = cv2.LUT(ids, self._is_object).view(bool) if self._overhead else None
            image = recolour(image, roofs, random)
        if random.random() < recipe.shade_chance:
            image = shade(image, random)
        if random.random() < recipe.optics_chance:
            image = change_optics(image, random)
        if image is not original:
            cv2.copyTo(original, (ids == IGNORED).view(np.uint8), image)
        return np.asarray(image, np.uint8), np.asarray(ids, np.uint8), seams

    def _whole_crop(self, random: Generator) -> tuple[Labelled, float]:
        if random.random() < self._recipe.plain_chance:
            plain = self._plain(random)
            if plain is not None:
                return plain, 1
        if random.random() < self._recipe.rare_chance:
            drawn = [self._cutter.crop(random) for _ in range(RARE_TRIES)]
            crop, metres = max(drawn, key=lambda pair: self._rarity(pair[0]))
        else:
            crop, metres = self._cutter.crop(random)
        if random.random() < self._recipe.patch_chance:
            self._patch_holes(crop, random)
        return crop, metres

    def _rarity(self, crop: Labelled) -> float:
        counts = np.bincount(self._drawn_as[crop[::4, ::4, 3]].ravel(), minlength=IGNORED)
        return float(np.sqrt(counts[: len(self._class_pixels)] / self._class_pixels).sum())

    def _lay_lawn(self, crop: Labelled, random: Generator) -> None:
        """Across the foreground, which in street photos is nearly always paved."""
        size = len(crop)
        lawn = np.dstack([grass(size, random), np.full((size, size), self._greens[0], np.uint8)])
        left, right = random.uniform(0.1, 0.9, 2) * size
        edge = np.linspace(left, right, size)
        cv2.copyTo(lawn, (np.arange(size)[:, None] > edge).view(np.uint8), crop)

    def _mix(self, crop: Labelled, random: Generator) -> None:
        """Lay part of another crop over this one, so that no class is known by its place."""
        other, size = self._whole_crop(random)[0], len(crop)
        sides = random.integers(size // 4, 3 * size // 4, 2)
        here, there = (
            tuple(map(slice, corner, corner + sides))
            for corner in random.integers(size - sides + 1, size=(2, 2))
        )
        crop[here] = other[there]

    def _patch_holes(self, crop: Labelled, random: Generator) -> None:
        """Fill no-data with other ground, as the mosaics that a model will meet have no holes."""
        for _ in range(MAX_PATCHES):
            if self._overhead:
                holes = crop[..., 3] == IGNORED
            else:  # where an ignored thing is still part of the street
                blank = np.array(self._cutter.blank)
                holes = cv2.inRange(crop, blank, blank) > 0
            if holes.mean() < 0.05:
                return
            cv2.copyTo(self._cutter.crop(random)[0], holes.view(np.uint8), crop)

    def _plain(self, random: Generator) -> Labelled | None:
        """A whole crop of forest, field, water, lawn or sky, mirrored out from a patch of it."""
        size = self._recipe.crop
        for _ in range(PLAIN_TRIES):
            side = int(random.integers(24, min(size, 160)))
            patch = self._cutter.square(self._cutter.any_scene(random), side, random)
            if self._is_plain[patch[..., 3]].all():
                rest = size - len(patch)
                return cv2.copyMakeBorder(patch, 0, rest, 0, rest, cv2.BORDER_REFLECT)
        return None
