"""The outlines of the connected regions in one tile."""

from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

Geometries = NDArray[Any]


def trace(mask: NDArray[np.bool_], top: int, left: int) -> tuple[NDArray[np.int32], Geometries]:
    """Label the regions of pixels that share a side, from 1, and outline each one exactly.

    The polygon of label `n` is at index `n - 1`, in (column, row) plus the offsets given.
    """
    count, labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=4, ltype=cv2.CV_32S)
    labels = np.asarray(labels, np.int32)
    if count == 1:
        return labels, np.empty(0, object)
    x, y, owner, following = _corners(np.pad(labels, 1))
    ring, to_end = _cycles(following)

    # A ring is named by its first corner in reading order, so a region's shell sorts
    # ahead of its holes.
    order = np.lexsort((-to_end, ring, owner))
    starts_ring = np.diff(ring[order], prepend=-1) != 0
    points = np.column_stack([x[order] + left, y[order] + top])
    rings = shapely.linearrings(points, indices=np.cumsum(starts_ring) - 1)
    return labels, shapely.polygons(rings, indices=owner[order][starts_ring] - 1)


def _corners(padded: NDArray[np.int32]) -> tuple[NDArray[Any], ...]:
    """Each corner's x, y and label, and the index of the next, with the region on the right.

    Along any grid line, the corners pair off into the ends of straight walls. That links
    them all at once, many times faster than following each outline.
    """
    solid = padded > 0
    north_west, north_east = solid[:-1, :-1], solid[:-1, 1:]
    south_west, south_east = solid[1:, :-1], solid[1:, 1:]
    turns = (north_west ^ north_east ^ south_west ^ south_east) | (
        (north_west == south_east) & (north_east == south_west) & (north_west != north_east)
    )
    y, x = np.divmod(np.flatnonzero(turns), turns.shape[1])
    around = np.stack([padded[y, x], padded[y, x + 1], padded[y + 1, x], padded[y + 1, x + 1]])

    # Where two pixels touch only by their corners, two outlines turn at the one point. The
    # first takes the wall to the west, and the second the wall to the east.
    copies = 1 + (np.count_nonzero(around, axis=0) == 2)
    x, y, around = np.repeat(x, copies), np.repeat(y, copies), np.repeat(around, copies, axis=1)
    is_double = np.repeat(copies == 2, copies)
    index = np.arange(len(x))
    takes_east = index % 2 == 0
    # The region lies below a wall that runs east.
    below, above = np.where(takes_east, around[[3, 1]], around[[2, 0]])
    leaves_level = takes_east == (below > 0)

    # At such a point, an outline turns around its own pixel if the two are of different
    # regions, and else around the gap, which keeps every ring from touching itself.
    falling = around[0] > 0
    one_region = np.where(falling, around[0] == around[3], around[1] == around[2])
    takes_south = is_double & (takes_east == (falling != one_region))
    by_column = np.lexsort((takes_south, y, x))
    above_or_below = np.empty_like(index)
    above_or_below[by_column] = by_column[index ^ 1]
    return x, y, np.maximum(below, above), np.where(leaves_level, index ^ 1, above_or_below)


def _cycles(following: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """For each node, the least index on its cycle and the steps to it, by pointer doubling."""
    least, steps = np.arange(len(following)), np.zeros(len(following), np.intp)
    jump, stride = following, 1
    while (improves := least[jump] < least).any():
        steps = np.where(improves, steps[jump] + stride, steps)
        least = np.where(improves, least[jump], least)
        jump, stride = jump[jump], 2 * stride
    return least, steps
