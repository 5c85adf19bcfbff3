"""One mapping from a raster's values to 8 bits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

PERCENTILES = (0.5, 99.8)


@dataclass(frozen=True)
class Stretch:
    low: NDArray[np.float64]
    high: NDArray[np.float64]

    @classmethod
    def fit(cls, sample: NDArray[Any]) -> "Stretch":
        """From valid pixels (bands, N) drawn evenly from the whole raster."""
        if not sample.size:
            return cls(np.zeros(len(sample)), np.ones(len(sample)))
        # A collar that has no no-data tag is filled with the lowest or the highest value.
        fill = (sample == sample.min()).all(axis=0) | (sample == sample.max()).all(axis=0)
        low, high = np.percentile(sample if fill.all() else sample[:, ~fill], PERCENTILES, axis=1)
        return cls(low, np.where(high > low, high, low + 1))

    def apply(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        """Values (bands, H, W) to 0..255. What is not finite becomes 0 or 255."""
        low, high = self.low[:, None, None], self.high[:, None, None]
        scaled = (np.clip(np.nan_to_num(values), low, high) - low) * (255 / (high - low))
        stretched: NDArray[np.uint8] = np.rint(scaled).astype(np.uint8)
        return stretched
