"""HD95 as MedPy defines it, for masks that come a block at a time."""

from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mansard.classes import IGNORED
from mansard.scoring.spool import Spool, by_distance
from mansard.tiling import Box

TRUTH, PREDICTION = "truth", "prediction"
EXACT_TREE: dict[str, Any] = {"algorithm": 4, "leaf_max_size": 16}  # FLANN's single k-d tree


def _border(ids: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Pixels that share a side with another class, or with the array's edge."""
    border = np.ones(ids.shape, bool)
    down, across = ids[1:, 1:-1] != ids[:-1, 1:-1], ids[1:-1, 1:] != ids[1:-1, :-1]
    border[1:-1, 1:-1] = down[1:] | down[:-1] | across[:, 1:] | across[:, :-1]
    return border


def keep_borders(spool: Spool, side: str, ids: NDArray[np.uint8], around: Box, box: Box) -> None:
    """`ids` covers `around`, which is `box` with a margin wherever the image goes on."""
    inner = box.relative_to(around).slices
    rows, columns = np.divmod(np.flatnonzero(_border(ids)[inner]), box.shape[1])
    classes = ids[inner][rows, columns]
    order = np.argsort(classes, kind="stable")
    points = np.column_stack([columns[order] + box.left, rows[order] + box.top]).astype(np.float32)
    for class_id, part in enumerate(np.split(points, np.cumsum(np.bincount(classes))[:-1])):
        if len(part) and class_id != IGNORED:
            spool.put((side, class_id), (box.left, box.top, box.right, box.bottom), part.tobytes())


def _squared_distances(spool: Spool, source: Any, target: Any) -> list[tuple[Any, Any]]:
    """From each of one border's pixels to the other border: the values, and how often each is."""

    def points_of(shelf: Any, index: int) -> NDArray[np.float32]:
        return np.frombuffer(spool.get(shelf, index), np.float32).reshape(-1, 2)

    @lru_cache(maxsize=6)
    def tree(index: int) -> Any:
        return cv2.flann.Index(points_of(target, index), EXACT_TREE)

    targets, found = spool.bounds(target), []
    for index, place in enumerate(spool.bounds(source)):
        points = points_of(source, index)
        best = np.full(len(points), np.inf, np.float32)
        for other, gap in by_distance(targets, place):
            if gap**2 >= best.max():
                break
            outside = np.maximum(
                np.maximum(targets[other, :2] - points, points - targets[other, 2:]), 0
            )
            if (asked := np.einsum("ij,ij->i", outside, outside) < best).any():
                squares = tree(other).knnSearch(points[asked], 1, params={})[1][:, 0]
                best[asked] = np.minimum(best[asked], squares)
        found.append(np.unique(best, return_counts=True))
    return found


def hd95(spool: Spool, class_id: int) -> float:
    """Of the distances of both directions, pooled. Both masks must have the class."""
    one, other = (TRUTH, class_id), (PREDICTION, class_id)
    found = _squared_distances(spool, one, other) + _squared_distances(spool, other, one)
    squares, counts = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(squares)
    passed = np.cumsum(counts[order])
    rank = 0.95 * (passed[-1] - 1)
    ranks = [np.floor(rank), np.ceil(rank)]
    low, high = np.sqrt(squares[order][np.searchsorted(passed, ranks, "right")], dtype=float)
    return float(low + (high - low) * (rank % 1))
