"""What tiling asks of a runtime."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray


class Predictor(Protocol):
    batch: int
    """The most windows that one call takes."""
    streams: int
    """How many calls can make progress at once."""
    description: str

    def __call__(self, windows: NDArray[np.uint8]) -> NDArray[np.float32]:
        """RGB (N, H, W, 3), 0 to 255, to probabilities (N, planes, H, W): see `Card.planes`."""
        ...
