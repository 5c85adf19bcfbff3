"""The ground that a run saw."""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.features import sieve

from mansard.aerial.tracing import trace
from mansard.tiling import Box

# JPEG noise around a no-data value makes millions of specks, which say nothing of coverage.
SMALLEST_GAP_PIXELS = 64


class Coverage:
    def __init__(self) -> None:
        self._pieces: list[Any] = []

    def add(self, box: Box, valid: NDArray[np.bool_]) -> None:
        if valid.all():
            self._pieces.append(shapely.box(box.left, box.top, box.right, box.bottom))
        elif valid.any():
            if valid.size > SMALLEST_GAP_PIXELS:
                valid = sieve(valid.view(np.uint8), SMALLEST_GAP_PIXELS).view(bool)
            self._pieces.extend(trace(valid, box.top, box.left)[1])

    def multipolygons(self) -> Any:
        """An array of one, in the raster's (column, row), or of none if nothing was seen."""
        parts = shapely.get_parts(shapely.simplify(shapely.union_all(self._pieces), 0))
        return np.array([shapely.multipolygons(parts)] if len(parts) else [], object)
