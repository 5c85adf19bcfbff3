"""A generated street, photographed as panoramas from along its pavement."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image
from PIL.ExifTags import GPS, IFD

from mansard.street.sphere import Floats, Pixels, Sphere

SHAPE = (1024, 2048)
EYE_HEIGHT = 1.7
ROAD, PAVEMENT = 4.0, 7.5  # metres from the centre line to the kerb, and to the house fronts
LENGTH, HEIGHT, DETAIL = 150, 16, 24  # of a side of the street in metres, and pixels in each
STOPS = (30, 52, 74, 96, 118)
# In open sea, so that nobody takes it for a real street.
LATITUDE, LONGITUDE = 39.75, 39.0
METRES_IN_A_DEGREE = 111_030
WALLS = ((168, 98, 74), (214, 200, 170), (150, 84, 66), (196, 192, 184), (182, 150, 108))
XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF '
    'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description '
    'xmlns:GPano="http://ns.google.com/photos/1.0/panorama/" '
    'GPano:ProjectionType="equirectangular" GPano:PoseHeadingDegrees="0"/></rdf:RDF></x:xmpmeta>'
)


class Side(NamedTuple):
    """An upright sheet along the street."""

    offset: float
    picture: Pixels
    """RGBA, with the ground at the bottom."""


def _box(
    picture: Pixels, x: float, z: float, wide: float, high: float, colour: tuple[int, ...]
) -> None:
    corners = np.rint(DETAIL * np.array([[x, HEIGHT - z - high], [x + wide, HEIGHT - z]])).astype(
        int
    )
    cv2.rectangle(picture, corners[0].tolist(), corners[1].tolist(), (*colour, 255), cv2.FILLED)


def _houses(random: Generator, until: float) -> Pixels:
    picture, x = np.zeros((HEIGHT * DETAIL, LENGTH * DETAIL, 4), np.uint8), 0.0
    while x < until:
        bays, floors = int(random.integers(3, 6)), int(random.integers(2, 5))
        _box(picture, x, 0, 2.4 * bays, 3.2 * floors + 0.6, WALLS[random.integers(len(WALLS))])
        _box(picture, x, 3.2 * floors + 0.2, 2.4 * bays, 0.5, (84, 78, 76))
        for bay, floor in np.ndindex(bays, floors):
            left, sill = x + 2.4 * bay + 0.6, 3.2 * floor + 1
            _box(picture, left, sill, 1.2, 1.7, (232, 230, 224))
            for across, up in np.ndindex(2, 2):
                _box(
                    picture,
                    left + 0.1 + 0.55 * across,
                    sill + 0.1 + 0.8 * up,
                    0.42,
                    0.68,
                    (52, 64, 78),
                )
        _box(picture, x + 2.95, 0, 1.3, 2.7, (70, 46, 36))
        x += 2.4 * bays
    return picture


def _trees(random: Generator, start: float) -> Pixels:
    picture = np.zeros((HEIGHT * DETAIL, LENGTH * DETAIL, 4), np.uint8)
    crowns = [(x, random.uniform(5, 8), 2.0) for x in np.arange(start, LENGTH, 6.0)]
    for x, z, _ in crowns:
        _box(picture, x - 0.15, 0, 0.3, z, (66, 52, 40))
    for x, z, spread in [*crowns, *((x, 0.6, 0.7) for x in np.arange(start, LENGTH, 1.5))]:
        for dx, dz in random.normal(0, spread / 1.5, (int(900 * spread**2), 2)).tolist():
            if np.hypot(dx, dz) < 1.7 * spread:
                leaf = np.multiply((62, 104, 44), random.uniform(0.4, 1.4) + 0.08 * dz).clip(0, 255)
                centre = round(DETAIL * (x + dx)), round(DETAIL * (HEIGHT - z - dz))
                cv2.circle(picture, centre, 3, (*leaf.tolist(), 255), cv2.FILLED)
    return picture


def _ground(x: Floats, y: Floats) -> Floats:
    joints = (np.abs(x) % 0.7 < 0.03) | (y % 0.7 < 0.03)
    dashes = (np.abs(x) < 0.07) & (y % 6 < 3)
    regions = [dashes, np.abs(x) < ROAD, np.abs(x) < ROAD + 0.2, joints]
    grey = np.select(regions, [225, 88, 190, 120], 160)[..., None] * np.array([1, 0.99, 0.97])
    return np.where((np.abs(x) > PAVEMENT + 1)[..., None], np.array([84, 116, 56]), grey).astype(
        np.float32
    )


def _photograph(sides: list[Side], along: float, random: Generator) -> Pixels:
    right, forward, up = Sphere().directions(SHAPE)
    height = np.sqrt(up.clip(min=0))[..., None]
    image = np.array([214, 226, 238]) * (1 - height) + np.array([92, 146, 216]) * height
    distance = np.where(up < 0, -EYE_HEIGHT / up, np.inf)
    below = up < 0
    image[below] = _ground(1.5 + (right * distance)[below], along + (forward * distance)[below])
    for offset, picture in sides:
        reach = (offset - 1.5) / right
        columns, rows = (
            DETAIL * (along + forward * reach),
            DETAIL * (HEIGHT - EYE_HEIGHT - up * reach),
        )
        seen = cv2.remap(picture, columns.clip(-9, 30_000), rows.clip(-9, 30_000), cv2.INTER_LINEAR)
        hit = (seen[..., 3] > 200) & (reach > 0) & (reach < distance)
        image[hit], distance[hit] = seen[hit, :3] * (1 if offset > 0 else 0.85), reach[hit]
    grain = random.normal(0, 5, (*SHAPE, 1)) * np.isfinite(distance)[..., None]
    return np.asarray(cv2.GaussianBlur(image + grain, (0, 0), 0.6).clip(0, 255), np.uint8)


def write_street(folder: Path) -> None:
    """Houses at the south end, which give way to trees, first on one side and then on both."""
    random = np.random.default_rng(0)
    sides = [
        side
        for offset, change in ((-PAVEMENT, 60), (PAVEMENT, 100))
        for side in (
            Side(offset, _houses(random, change)),
            Side(1.1 * offset, _trees(random, change)),
        )
    ]
    for number, along in enumerate(STOPS, 1):
        exif = Image.Exif()
        exif[IFD.GPSInfo] = {
            GPS.GPSLatitudeRef: "N",
            GPS.GPSLatitude: (LATITUDE, 0, 3600 * along / METRES_IN_A_DEGREE),
            GPS.GPSLongitudeRef: "W",
            GPS.GPSLongitude: (LONGITUDE, 0, 0),
        }
        image = Image.fromarray(_photograph(sides, along, random))
        image.save(folder / f"synthetic-{number}.jpg", quality=90, exif=exif, xmp=XMP.encode())
