"""Joining the regions of neighbouring tiles into whole polygons."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from mansard.aerial.regions import NO_REGIONS, Regions, Rim, Rows
from mansard.tiling import Box

Border = tuple[str, int, int]
"""The top or the left side of a tile, and that tile's first row and column."""


@dataclass(eq=False)
class _Group:
    """The pieces of one region, until no tile that could add to it is still to come."""

    pieces: list[tuple[Any, float, Rows, Rows]]
    """The polygon, confidence, walls and marks of each."""
    waiting_on: set[Border] = field(default_factory=set)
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
            large.waiting_on |= small.waiting_on
            small.pieces, small.merged_into = [], large


def _by_region(rows: Rows, count: int) -> list[Rows]:
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    return np.split(rows, np.searchsorted(rows[:, 0], np.arange(1, count + 1)))[:count]


def _whole(groups: list[_Group]) -> Regions:
    if not groups:
        return NO_REGIONS
    pieces, confidence, walls, marks = zip(*(p for g in groups for p in g.pieces), strict=True)
    owners = np.repeat(np.arange(len(groups)), [len(group.pieces) for group in groups])

    def stacked(tables: tuple[Rows, ...]) -> Rows:
        rows = np.concatenate(tables)
        rows[:, 0] = np.repeat(owners, [len(table) for table in tables])
        return rows

    # Simplifying by nothing drops the points that a border leaves on a straight wall.
    polygons = shapely.simplify([shapely.union_all([p[0] for p in g.pieces]) for g in groups], 0)
    means = np.bincount(owners, confidence * shapely.area(pieces)) / shapely.area(polygons)
    return Regions(polygons, means, stacked(walls), stacked(marks))


class Joiner:
    """Takes one class's tiles, each after those above it and to its left."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._shape = shape
        self._borders: dict[Border, tuple[NDArray[np.intp], list[_Group]]] = {}

    def add(self, box: Box, rim: Rim) -> Regions:
        """The regions that this tile completes."""
        regions, (top, left, bottom, right) = rim
        tables = (_by_region(rows, len(regions)) for rows in (regions.walls, regions.marks))
        pieces = zip(regions.polygons, regions.confidence, *tables, strict=True)
        groups = [_Group([piece]) for piece in pieces]
        if box.bottom < self._shape[0]:
            self._open(("top", box.bottom, box.left), bottom, groups)
        if box.right < self._shape[1]:
            self._open(("left", box.top, box.right), right, groups)
        touched = [
            *groups,
            *self._close(("top", box.top, box.left), top, groups),
            *self._close(("left", box.top, box.left), left, groups),
        ]
        return _whole([g for g in dict.fromkeys(g.root() for g in touched) if not g.waiting_on])

    def unfinished(self) -> list[Any]:
        """The polygons of the pieces that are held back."""
        groups = {group.root() for _, along in self._borders.values() for group in set(along)}
        return [piece[0] for group in groups for piece in group.pieces]

    def _open(self, border: Border, side: NDArray[np.int32], groups: list[_Group]) -> None:
        positions = np.flatnonzero(side)
        along = [groups[number - 1] for number in side[positions].tolist()]
        for group in set(along):
            group.waiting_on.add(border)
        if along:
            self._borders[border] = positions, along

    def _close(self, border: Border, side: NDArray[np.int32], groups: list[_Group]) -> list[_Group]:
        if border not in self._borders:
            return []
        positions, along = self._borders.pop(border)
        facing = side[positions].tolist() if len(side) else [0] * len(along)
        for group, number in dict.fromkeys(zip(along, facing, strict=True)):
            group.root().waiting_on.discard(border)
            if number:
                group.join(groups[number - 1])
        return list(dict.fromkeys(along))
