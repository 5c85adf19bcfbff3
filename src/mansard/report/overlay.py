"""The demo's pictures: each job's result over its imagery."""

from pathlib import Path

import cv2
import numpy as np
import pyogrio
import shapely
from numpy.typing import NDArray

from mansard.classes import ClassTable
from mansard.imagery.photo import Photo, opened, resized_ids
from mansard.imagery.raster import Raster
from mansard.report.pages import tinted
from mansard.tiling import Box

OUTLINE = (255, 214, 0)
WHITE = (255, 255, 255)
CAPTION_HEIGHT = 40
PANORAMA = (480, 960)
LEAST_SHARE = 0.02


def _captioned(image: NDArray[np.uint8], parts: list[tuple[str, tuple[int, ...]]]) -> bytes:
    """A PNG, with a line of coloured text beneath."""
    page = cv2.copyMakeBorder(image, 0, CAPTION_HEIGHT, 0, 0, cv2.BORDER_CONSTANT, value=(30,) * 3)
    left, font = 12, (cv2.FONT_HERSHEY_SIMPLEX, 0.6)
    for text, colour in parts:
        cv2.putText(page, text, (left, len(page) - 14), *font, colour, 1, cv2.LINE_AA)
        left += cv2.getTextSize(f"{text}  ", *font, 1)[0][0]
    return cv2.imencode(".png", cv2.cvtColor(page, cv2.COLOR_RGB2BGR))[1].tobytes()


def survey_png(photo: Path, mask: Path, shares: dict[str, float], classes: ClassTable) -> bytes:
    """A panorama above its classes, with the larger shares."""
    pixels = Photo(photo).pixels(PANORAMA)
    with opened(mask) as stored:
        ids = resized_ids(np.asarray(stored), PANORAMA)
    legend = [
        (f"{entry.name} {shares[entry.name]:.0%}", tuple(80 + 2 * c // 3 for c in entry.colour))
        for entry in classes
        if shares[entry.name] >= LEAST_SHARE
    ]
    both = np.vstack([pixels, tinted(pixels, ids, classes)])
    return _captioned(both, [("Synthetic street:", WHITE), *legend])


def overlay_png(raster_path: Path, layer_path: Path, caption: str) -> bytes:
    """A small raster at its own size, under the outlines of a layer in the same CRS."""
    with Raster(raster_path) as raster:
        image, _ = raster.read(Box(0, 0, *raster.shape))
        to_pixels = np.reshape((~raster.transform)[:6], (2, 3))
    polygons = shapely.from_wkb(pyogrio.raw.read(layer_path, layer=0)[2])
    for ring in shapely.get_rings(polygons):
        points = shapely.get_coordinates(ring) @ to_pixels[:, :2].T + to_pixels[:, 2]
        cv2.polylines(image, [np.rint(points - 0.25).astype(np.int32)], True, OUTLINE)
    return _captioned(image, [(caption, WHITE)])
