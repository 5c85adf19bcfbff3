"""Painting polygons into masks, by the centre of each pixel."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import rasterize

from mansard.imagery.gdal import warning_filters

# GDAL warns of an identity transform, so every grid is offset by this and then put back.
_SHIFT = 1.0


def burn(
    ids: NDArray[np.uint8], polygons: Sequence[tuple[Any, int]], window: Any | None = None
) -> None:
    """Later polygons cover earlier ones. They are in a picture's columns and rows.

    `window` is the part of that picture which `ids` spans, by default pixel for pixel.
    """
    if not polygons:
        return
    grid = Affine.identity()
    if window is not None:
        steps = window.width / ids.shape[1], window.height / ids.shape[0]
        grid = Affine.translation(window.col_off, window.row_off) @ Affine.scale(*steps)
    shapes, inks = zip(*polygons, strict=True)
    shifted = shapely.transform(shapes, lambda points: points + _SHIFT)
    # rasterio hides a warning of its own by changing the filters, which is not safe among threads.
    with warning_filters:
        rasterize(
            zip(shifted, inks, strict=True),
            out=ids,
            transform=Affine.translation(_SHIFT, _SHIFT) @ grid,
        )
