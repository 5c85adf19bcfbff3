"""Joining the regions of neighbouring tiles into whole polygons."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from mansard.aerial.tracing import Geometries, trace
from mansard.tiling import Box

Seam = tuple[str, int, int]
"""The top or the left side of a tile, and that tile's first row and column."""


class Regions(NamedTuple):
    polygons: Geometries
    """In the raster's (column, row)."""
    confidence: NDArray[np.float64]
    """The mean over each polygon's pixels."""


@dataclass(eq=False)
class _Group:
    """The pieces of one region, until no tile that could add to it is still to come."""

    pieces: list[Any]
    confidence_sum: float
    waiting_on: set[Seam] = field(default_factory=set)
    merged_into: "_Group | None" = None

    def root(self) -> "_Group":
        group = self
        while group.merged_into is not None:
            group = group.merged_into
        return group

    def join(self, other: "_Group") -> None:
        small, large = sorted((self.root(), other.root()), key=lambda group: len(group.pieces))
        if small is not large:
            large.pieces += small.pieces
            large.confidence_sum += small.confidence_sum
            large.waiting_on |= small.waiting_on
            small.pieces, small.merged_into = [], large


class Joiner:
    """Takes one class's tiles, each after those above it and to its left."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._shape = shape
        self._seams: dict[Seam, tuple[NDArray[np.intp], list[_Group]]] = {}

    def add(self, box: Box, mask: NDArray[np.bool_], confidence: NDArray[np.float32]) -> Regions:
        """The regions that this tile completes."""
        labels, polygons = trace(mask, box.top, box.left)
        sums = np.bincount(labels[mask], confidence[mask], minlength=len(polygons) + 1)[1:]
        rim = np.unique(np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]]))
        rim = rim[rim > 0]
        groups = {label: _Group([polygons[label - 1]], sums[label - 1]) for label in rim.tolist()}

        if box.bottom < self._shape[0]:
            self._open(("top", box.bottom, box.left), labels[-1], groups)
        if box.right < self._shape[1]:
            self._open(("left", box.top, box.right), labels[:, -1], groups)
        touched = [
            *groups.values(),
            *self._close(("top", box.top, box.left), labels[0], groups),
            *self._close(("left", box.top, box.left), labels[:, 0], groups),
        ]
        whole = [g for g in dict.fromkeys(group.root() for group in touched) if not g.waiting_on]

        # Simplifying by nothing drops the points that a seam leaves on a straight wall.
        joined = shapely.simplify([shapely.union_all(group.pieces) for group in whole], 0)
        polygons = np.concatenate([np.delete(polygons, rim - 1), joined])
        sums = np.concatenate([np.delete(sums, rim - 1), [group.confidence_sum for group in whole]])
        return Regions(polygons, sums / shapely.area(polygons))

    def _open(self, seam: Seam, edge: NDArray[np.int32], groups: dict[int, _Group]) -> None:
        positions = np.flatnonzero(edge)
        along = [groups[label] for label in edge[positions].tolist()]
        for group in along:
            group.waiting_on.add(seam)
        if along:
            self._seams[seam] = positions, along

    def _close(
        self, seam: Seam, edge: NDArray[np.int32], groups: dict[int, _Group]
    ) -> list[_Group]:
        if seam not in self._seams:
            return []
        positions, along = self._seams.pop(seam)
        for group, label in dict.fromkeys(zip(along, edge[positions].tolist(), strict=True)):
            group.root().waiting_on.discard(seam)
            if label:
                group.join(groups[label])
        return list(dict.fromkeys(along))
