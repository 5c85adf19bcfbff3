"""Overlapping windows, and the blending of their results."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mansard.errors import MansardError

WINDOW_MULTIPLE = 32
MAX_WINDOW = 2048


class Box(NamedTuple):
    """Pixels from `top` and `left` up to, and not including, `bottom` and `right`."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def within(self, shape: tuple[int, int]) -> "Box":
        return Box(
            max(self.top, 0),
            max(self.left, 0),
            min(self.bottom, shape[0]),
            min(self.right, shape[1]),
        )

    def grown(self, margin: int) -> "Box":
        return Box(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)

    def relative_to(self, other: "Box") -> "Box":
        top, left = other.top, other.left
        return Box(self.top - top, self.left - left, self.bottom - top, self.right - left)

    def split(self, height: int, width: int) -> list["Box"]:
        """Boxes of at most that size that cover this one, row by row."""
        return [
            Box(top, left, min(top + height, self.bottom), min(left + width, self.right))
            for top in range(self.top, self.bottom, height)
            for left in range(self.left, self.right, width)
        ]


def check_windows(window: int, overlap: int) -> None:
    if window % WINDOW_MULTIPLE or not 2 * WINDOW_MULTIPLE <= window <= MAX_WINDOW:
        raise MansardError(
            f"A window of {window} px cannot be used. Give a multiple of {WINDOW_MULTIPLE} "
            f"from {2 * WINDOW_MULTIPLE} to {MAX_WINDOW}."
        )
    if not 0 <= overlap <= window // 2:
        raise MansardError(
            f"An overlap of {overlap} px does not fit a window of {window} px. "
            f"Give 0 to {window // 2}."
        )


class Span(NamedTuple):
    """A window's place along one axis, and each of its pixels' part in the blend."""

    start: int
    weights: NDArray[np.float32]

    @property
    def stop(self) -> int:
        return self.start + len(self.weights)


def spans(
    length: int, window: int, overlap: int, first: int = 0, last: int | None = None
) -> list[Span]:
    """The fewest evenly spread windows that share `overlap` pixels or more.

    The weights sum to 1 at every pixel, and so do the products of two axes' weights. Only
    those windows are given that reach the pixels from `first` up to `last`.
    """
    size = min(window, length)
    count = 1 + math.ceil((length - size) / (window - overlap))
    starts = np.linspace(0, length - size, count).round().astype(int).tolist()
    # A window knows least at its edges, where it sees half of the surroundings.
    to_edge = np.minimum(np.arange(size), np.arange(size)[::-1]) + 0.5
    taper = np.square(to_edge).astype(np.float32)
    last = length if last is None else last
    near = [start for start in starts if first - 2 * size < start < last + size]
    total = np.zeros(near[-1] - near[0] + size, np.float32)
    for start in near:
        total[start - near[0] :][:size] += taper
    return [
        Span(start, np.divide(taper, total[start - near[0] :][:size], dtype=np.float32))
        for start in near
        if first - size < start < last
    ]


def weighted(scores: NDArray[np.float32], row: Span, column: Span) -> NDArray[np.float32]:
    """A window's scores (classes, H, W), cut to its spans and weighted in place."""
    weights = np.outer(row.weights, column.weights)
    part = scores[:, : weights.shape[0], : weights.shape[1]]
    part *= weights
    return part


def likeliest(
    scores: Mapping[int, NDArray[np.float32]],
) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """Each pixel's class id, and its score. `scores` are by id, and must hold id 0."""
    best = scores[0].copy()
    ids = np.zeros(best.shape, np.uint8)
    for class_id in sorted(scores)[1:]:
        np.maximum(ids, (scores[class_id] > best).view(np.uint8) * np.uint8(class_id), out=ids)
        np.maximum(best, scores[class_id], out=best)
    return ids, best


class Blend:
    """The sum of weighted windows, of which only a few rows are in memory at a time.

    `windows` gives the result of `weighted` for each row and column in turn, or None for
    a window that was skipped.
    """

    def __init__(
        self,
        rows: list[Span],
        columns: list[Span],
        classes: int,
        windows: Iterator[NDArray[np.float32] | None],
    ) -> None:
        self._rows = list(reversed(rows))
        self._columns = columns
        self._windows = windows
        self._top, self._left = rows[0].start, columns[0].start
        self._sums = np.zeros((classes, 0, columns[-1].stop - self._left), np.float32)
        self._buffer = self._sums

    def _add_row(self, row: Span, keep_from: int) -> None:
        top = min(keep_from, row.start)
        kept, drop = self._sums[:, top - self._top :], top - self._top
        # The buffer is used again, as fresh memory costs more than the sums do.
        if self._buffer.shape[1] < row.stop - top:
            shape = len(kept), 3 * (row.stop - top) // 2, kept.shape[2]
            self._buffer, drop = np.empty(shape, np.float32), max(kept.shape[1], 1)
        self._sums = self._buffer[:, : row.stop - top]
        # In steps that do not overlap, or NumPy would copy it all aside first.
        for start in range(0, kept.shape[1], drop) if drop else ():
            for plane, part in zip(self._sums, kept[:, start : start + drop], strict=True):
                plane[start : start + len(part)] = part
        self._sums[:, kept.shape[1] :] = 0
        self._top = top
        for column in self._columns:
            if (window := next(self._windows)) is not None:
                columns = slice(column.start - self._left, column.stop - self._left)
                self._sums[:, row.start - top :, columns] += window

    def read(self, box: Box) -> NDArray[np.float32]:
        """Blended scores (classes, H, W), until the next read. No box may start above the last."""
        while self._rows and self._rows[-1].start < box.bottom:
            self._add_row(self._rows.pop(), keep_from=box.top)
        return self._sums[
            :,
            box.top - self._top : box.bottom - self._top,
            box.left - self._left : box.right - self._left,
        ]
