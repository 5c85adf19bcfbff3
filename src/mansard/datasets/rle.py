"""COCO's run-length masks."""

import numpy as np
from numpy.typing import NDArray

MAX_DIGITS = 7  # of five bits each: more than any image's pixels


def run_lengths(counts: str | list[int], shape: tuple[int, int]) -> NDArray[np.int64]:
    """Alternate runs of outside and inside, down the columns. Raises ValueError."""
    runs = _unpack(counts) if isinstance(counts, str) else np.array(counts, np.int64)
    if (runs < 0).any() or runs.sum() != shape[0] * shape[1]:
        raise ValueError(f"its runs do not add up to {shape[1]} × {shape[0]} px")
    return runs


def _unpack(text: str) -> NDArray[np.int64]:
    """Each character less 48 is five bits of a signed number, lowest first, and a bit for more."""
    digits = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - 48
    if not digits.size or ((digits < 0) | (digits > 63)).any() or digits[-1] & 32:
        raise ValueError("its runs are not COCO's compressed text")
    ends = np.flatnonzero(digits & 32 == 0)
    lengths = np.diff(ends, prepend=-1)
    if lengths.max() > MAX_DIGITS:
        raise ValueError("one of its runs is too long")
    starts = ends - lengths + 1
    places = np.arange(len(digits)) - np.repeat(starts, lengths)
    runs = np.add.reduceat((digits & 31) << 5 * places, starts)
    runs -= (digits[ends] & 16 != 0) << 5 * lengths
    # From the fourth on, each is stored as its difference from the one two before.
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs


def run_mask(runs: NDArray[np.int64], shape: tuple[int, int]) -> NDArray[np.bool_]:
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(shape[::-1]).T
