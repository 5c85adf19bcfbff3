"""Where one building ends and its neighbour begins: the target of a network's seam output."""

from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mansard.classes import IGNORED
from mansard.training.scenes import Labelled

NO_SEAM, SEAM, UNSURE = range(3)
HOUSE_M2 = (35, 350)
NARROWEST_METRES = 5
LEAST_FILL = 0.65  # of its rectangle, for a house to be repeated as a terrace
TERRACES = 4

Instances = NDArray[Any]
"""A number for each building, and 0 for the ground: uint16 (H, W), which OpenCV can filter."""


def _square(radius: int) -> NDArray[np.uint8]:
    return np.ones((2 * radius + 1, 2 * radius + 1), np.uint8)


def _near_two(instances: Instances, radius: int) -> NDArray[np.bool_]:
    lowest = cv2.erode(instances - 1, _square(radius)) + 1  # the ground wraps round to the top
    return np.asarray(lowest < cv2.dilate(instances, _square(radius)))


def _repeat_house(
    crop: Labelled, instances: Instances, number: int, metres: float, random: Generator
) -> None:
    """Copy a house side by side, with its shadow, as masks never show a party wall."""
    house = (instances == number).view(np.uint8)
    if not house.any():
        return
    centre, size, degrees = cv2.minAreaRect(cv2.findNonZero(house))
    if cv2.countNonZero(house) < LEAST_FILL * (size[0] + 1) * (size[1] + 1):
        return
    along = int((size[0] > size[1]) != (random.random() < 0.35))
    turn = np.radians(degrees + 90 * along)
    # Mostly a slice from the middle of the roof, so that no strip of ground gives the wall away.
    width = max(size[along] * random.uniform(0.5, 0.95), NARROWEST_METRES / metres)
    step = np.array([np.cos(turn), np.sin(turn)]) * width * random.choice([-1, 1])
    columns, rows = cv2.findNonZero(cv2.dilate(house, _square(round(2 / metres)))).reshape(-1, 2).T
    past = (np.column_stack([columns, rows]) - centre) @ step / width
    rows, columns = (axis[np.abs(past) <= width / 2 + 0.7] for axis in (rows, columns))
    pixels, is_roof = crop[rows, columns], house[rows, columns] > 0
    own = instances.max() + 1
    for place in range(1, int(random.integers(2, 6))):
        across, down = np.rint(step * place).astype(int)
        y, x = rows + down, columns + across
        free = (np.minimum(y, x) >= 0) & (np.maximum(y, x) < len(crop))
        under = instances[y[free], x[free]]
        is_own = ((under == number) | (under >= own)) & is_roof[free]
        free[free] = ((under == 0) | is_own) & (crop[y[free], x[free], 3] != IGNORED)
        if (free & is_roof).sum() < 0.6 * is_roof.sum():
            return
        copy, roofing = pixels.copy(), pixels[is_roof, :3].astype(np.float32)
        colour = random.uniform(60, 210) * 1.25 ** (random.uniform(-1, 1, 3) * random.random())
        roofing += (colour - roofing.mean(axis=0)) * random.uniform(0.3, 1)
        copy[is_roof, :3] = roofing.clip(0, 255)
        crop[y[free], x[free]] = copy[free]
        roof = free & is_roof
        instances[y[roof], x[roof]] = own + place


def find_seams(
    crop: Labelled, built: NDArray[np.uint8], metres: float, terraces: bool, random: Generator
) -> NDArray[np.uint8]:
    """NO_SEAM, SEAM or UNSURE for each pixel. With `terraces`, some are first drawn on the crop."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(built, connectivity=4)
    areas = statistics[:, cv2.CC_STAT_AREA] * metres**2
    areas[0] = 0
    numbers, instances = np.asarray(labels, np.int32), labels.astype(np.uint16)
    if terraces:
        houses = np.flatnonzero((areas > HOUSE_M2[0]) & (areas < HOUSE_M2[1]))
        for number in random.permutation(houses)[:TERRACES]:
            _repeat_house(crop, instances, int(number), metres, random)
    # A large region may be one hall, or a row of houses that the mask has merged.
    seams = np.where(areas > HOUSE_M2[1], UNSURE, NO_SEAM).astype(np.uint8).take(numbers)
    beside_ground = cv2.dilate((instances == 0).view(np.uint8), _square(1)) > 0
    seams[_near_two(instances, 1) | (_near_two(instances, 2) & beside_ground)] = SEAM
    return np.asarray(seams)
