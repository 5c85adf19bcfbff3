"""The ground that a run saw."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.features import sieve

from mansard.aerial.regions import outline_of
from mansard.aerial.tracing import Geometries, trace
from mansard.tiling import Box

# JPEG noise around a no-data value makes millions of specks, which say nothing of coverage.
SMALLEST_GAP_PIXELS = 64


def seen_ground(box: Box, valid: NDArray[np.bool_]) -> Geometries:
    if valid.all():
        return np.array([outline_of(box)])
    if valid.any() and valid.size > SMALLEST_GAP_PIXELS:
        valid = sieve(valid.view(np.uint8), SMALLEST_GAP_PIXELS).view(bool)
    return trace(valid, box.top, box.left)[1]


def unseen_ground(box: Box, seen: Geometries) -> Geometries:
    rest = outline_of(box).difference(shapely.MultiPolygon(list(seen)))
    return np.empty(0, object) if rest.is_empty else np.asarray(shapely.get_parts(rest))


def joined_ground(pieces: Sequence[Any]) -> Geometries:
    """One multipolygon, or none if nothing was seen."""
    parts = shapely.get_parts(shapely.simplify(shapely.union_all(pieces), 0))
    return np.array([shapely.multipolygons(parts)] if len(parts) else [], object)
