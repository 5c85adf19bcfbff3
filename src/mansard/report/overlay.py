"""Footprints drawn over their imagery."""

from pathlib import Path

import cv2
import numpy as np
import pyogrio
import shapely

from mansard.imagery.raster import Raster
from mansard.tiling import Box

OUTLINE = (255, 214, 0)
CAPTION_HEIGHT = 40


def overlay_png(raster_path: Path, layer_path: Path, caption: str) -> bytes:
    """A small raster at its own size, under the outlines of a layer in the same CRS."""
    with Raster(raster_path) as raster:
        image, _ = raster.read(Box(0, 0, *raster.shape))
        to_pixels = np.reshape((~raster.transform)[:6], (2, 3))
    polygons = shapely.from_wkb(pyogrio.raw.read(layer_path, layer=0)[2])
    for ring in shapely.get_rings(polygons):
        points = shapely.get_coordinates(ring) @ to_pixels[:, :2].T + to_pixels[:, 2]
        cv2.polylines(image, [np.rint(points - 0.25).astype(np.int32)], True, OUTLINE)
    page = cv2.copyMakeBorder(image, 0, CAPTION_HEIGHT, 0, 0, cv2.BORDER_CONSTANT, value=(30,) * 3)
    origin = (12, len(page) - 14)
    cv2.putText(page, caption, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255,) * 3, 1, cv2.LINE_AA)
    return cv2.imencode(".png", cv2.cvtColor(page, cv2.COLOR_RGB2BGR))[1].tobytes()
