"""A generated suburb at 0.5 m, with the outlines of its buildings."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.transform import from_origin

from mansard.imagery.gdal import open_dataset

METRES_PER_PIXEL = 0.5
BLOCK = (168, 312)  # from one street to the next, down and across
STREET = 16
LOT, TERRACE_WIDTH = 46, 39
GRASS, LEAVES, ASPHALT, KERB = (88, 100, 62), (46, 62, 38), (104, 104, 106), (150, 147, 140)
ROOFS = ((128, 126, 128), (168, 166, 164), (146, 104, 88), (98, 98, 106), (196, 194, 190))
SHADOW = np.array([-5, -7])


@dataclass(frozen=True)
class Suburb:
    image: NDArray[np.uint8]
    """RGB (H, W, 3)."""
    buildings: NDArray[np.uint8]
    """1 under a roof, and 0 elsewhere (H, W)."""
    outlines: NDArray[Any]
    """A polygon for each building, in columns and rows."""

    @property
    def count(self) -> int:
        return len(self.outlines)

    def save(self, path: Path) -> None:
        """As a GeoTIFF, placed in open sea so that nobody takes it for a real town."""
        height, width = self.buildings.shape
        place = from_origin(500_000, 4_400_000, METRES_PER_PIXEL, METRES_PER_PIXEL)
        layout = {"height": height, "width": width, "count": 3, "dtype": "uint8"}
        with open_dataset(
            path, "w", driver="GTiff", crs="EPSG:32624", transform=place, **layout
        ) as dataset:
            dataset.write(self.image.transpose(2, 0, 1))
            dataset.update_tags(TIFFTAG_IMAGEDESCRIPTION="A synthetic scene, made by Mansard")


def _mottle(random: np.random.Generator, shape: tuple[int, int], size: int) -> NDArray[Any]:
    coarse = random.normal(size=(shape[0] // size + 2, shape[1] // size + 2)).astype(np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)[..., None]


def _fill(image: NDArray[Any], corners: NDArray[Any], colour: Any) -> None:
    cv2.fillConvexPoly(image, np.rint(corners).astype(np.int32), np.atleast_1d(colour).tolist())


def _shadow(image: NDArray[Any], corners: NDArray[Any]) -> None:
    swept = np.concatenate([corners, corners + SHADOW]).astype(np.float32)
    _fill(image, cv2.convexHull(swept)[:, 0], (18, 22, 30))


def _roof(image: NDArray[Any], corners: NDArray[Any], random: np.random.Generator) -> None:
    roof = np.array(ROOFS[random.integers(len(ROOFS))]) * random.uniform(0.9, 1.1)
    _fill(image, corners, roof * 1.12)
    ridge = (corners[[0, 3]] + corners[[1, 2]]) / 2
    _fill(image, np.array([corners[1], corners[2], ridge[1], ridge[0]]), roof * 0.78)


def _terrace(corners: NDArray[Any], count: int) -> list[NDArray[Any]]:
    """A rectangle cut across its ridge into equal houses."""
    cuts = np.linspace(corners[:2], corners[:1:-1], count + 1)
    return [np.array([*one, *other[::-1]]) for one, other in itertools.pairwise(cuts)]


def make_suburb(blocks: tuple[int, int] = (4, 3), seed: int = 0, terraces: float = 0) -> Suburb:
    """`terraces` is the chance that a lot holds three houses that share their walls."""
    random = np.random.default_rng(seed)
    shape = blocks[0] * BLOCK[0] + STREET, blocks[1] * BLOCK[1] + STREET
    image = np.asarray(GRASS + _mottle(random, shape, 24) * np.array([9, 6, 5]), np.float32)
    buildings = np.zeros(shape, np.uint8)

    for _ in range(image.size // 2400):
        x, y, radius = random.integers((0, 0, 5), (shape[1], shape[0], 11)).tolist()
        cv2.circle(image, (x - 4, y - 5), radius, (24, 32, 26), -1)
        cv2.circle(
            image, (x, y), radius, (np.array(LEAVES) * random.uniform(0.8, 1.4)).tolist(), -1
        )
    image += _mottle(random, shape, 3) * 8

    rows, columns = np.indices(shape)
    from_centre = np.minimum(
        abs(rows % BLOCK[0] - STREET / 2), abs(columns % BLOCK[1] - STREET / 2)
    )
    image[from_centre <= STREET / 2] = KERB
    image[from_centre <= STREET / 2 - 2] = ASPHALT

    outlines = []
    for top in range(0, shape[0] - STREET, BLOCK[0]):
        for street, y in ((top + STREET, top + STREET + 30), (top + BLOCK[0], top + BLOCK[0] - 28)):
            for left in range(0, shape[1] - STREET, BLOCK[1]):
                for x in range(left + STREET + 30, left + BLOCK[1] - 24, LOT):
                    if random.random() < 0.12:
                        continue
                    width, depth = random.uniform((20, 17), (31, 27)).tolist()
                    centre = x + random.uniform(-2, 2), y + random.uniform(-5, 5)
                    cv2.line(image, (x + 8, street), (x + 8, y), (112, 110, 110), 5)
                    in_a_row = terraces and random.random() < terraces
                    size = (TERRACE_WIDTH if in_a_row else width, depth)
                    corners = cv2.boxPoints((centre, size, random.normal(0, 3)))
                    _shadow(image, corners)
                    for house in _terrace(corners, 3 if in_a_row else 1):
                        _roof(image, house, random)
                        outlines.append(shapely.Polygon(house + 0.5))
                    _fill(buildings, corners, 1)

    photographed = cv2.GaussianBlur(image, (0, 0), 0.6) + _mottle(random, shape, 1) * 4
    return Suburb(photographed.clip(0, 255).astype(np.uint8), buildings, np.array(outlines))
