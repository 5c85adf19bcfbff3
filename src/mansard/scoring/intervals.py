"""How far a score would move on other images of the same kind."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mansard.scoring.confusion import Interval

LEVEL = 0.95
LEAST_GROUPS = 5
RESAMPLES = 2000
LEAST_DEFINED = 0.9  # of the resamples: a class in only a group or two has no interval


def student_t(freedom: int) -> float:
    """The two-sided 95% point of Student's t. Fisher's series is within 1% from 2 degrees up."""
    z = NormalDist().inv_cdf((1 + LEVEL) / 2)
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return sum(term / freedom**power for power, term in enumerate(terms))


def resampled(by_group: NDArray[np.float64]) -> NDArray[np.float64]:
    """Totals of groups drawn with replacement. The draws are always the same, so models pair."""
    count, random = len(by_group), np.random.default_rng(0)
    flat = by_group.reshape(count, -1)
    totals = [
        np.bincount(random.integers(count, size=count), minlength=count) @ flat
        for _ in range(RESAMPLES)
    ]
    return np.reshape(totals, (RESAMPLES, *by_group.shape[1:]))


def intervals(rates: dict[str, Any], groups: int) -> dict[str, Interval]:
    """From each rate's resamples, widened for few groups (Hesterberg's expanded percentiles)."""
    tail = NormalDist().cdf(-math.sqrt(groups / (groups - 1)) * student_t(groups - 1))
    found = {}
    for name, values in rates.items():
        if np.isfinite(values).mean() >= LEAST_DEFINED:
            low, high = np.nanquantile(values, [tail, 1 - tail]).tolist()
            found[name] = low, high
    return found
