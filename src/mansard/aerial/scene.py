"""A raster as a model sees it. Training, scoring and mapping all look through this."""

import numpy as np
from numpy.typing import NDArray

from mansard.aerial.ground import Ground
from mansard.errors import MansardError
from mansard.imagery.raster import Raster
from mansard.models.card import Card
from mansard.tiling import Box

MAX_COARSENESS = 2.5
SAME_SCALE = 0.02  # resampling by less than this would only blur


class Scene:
    """Square ground pixels of the model's size, on a grid that spans the raster exactly."""

    def __init__(self, raster: Raster, card: Card, gsd: float | None = None) -> None:
        self.raster = raster
        self.ground = Ground(raster, gsd)
        self._fill = card.normalisation.fill
        down, across = self.ground.pixel_size
        self.metres_per_pixel = card.scale.metres_per_pixel or min(down, across)
        if max(down, across) > MAX_COARSENESS * self.metres_per_pixel:
            raise MansardError(
                f"{raster.path} has pixels of {max(down, across):.3g} m, too coarse for a model "
                f"of {self.metres_per_pixel:.3g} m. Use imagery of "
                f"{MAX_COARSENESS * self.metres_per_pixel:.3g} m or finer."
            )
        height, width = raster.shape
        self.shape = self._cells(height, down), self._cells(width, across)
        self.scale = height / self.shape[0], width / self.shape[1]
        """The raster's pixels down and across one of the model's."""

    def _cells(self, pixels: int, metres: float) -> int:
        ratio = metres / self.metres_per_pixel
        return pixels if abs(ratio - 1) < SAME_SCALE else max(1, round(pixels * ratio))

    def read(self, box: Box) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        """RGB (H, W, 3) with no-data in the fill colour, and validity (H, W)."""
        pixels, valid = self.raster.read(box, self.scale)
        if not valid.all():
            pixels[~valid] = self._fill
        return pixels, valid

    def __str__(self) -> str:
        raster, (down, across) = self.raster, self.ground.pixel_size
        size = " × ".join(dict.fromkeys((f"{across:.3g}", f"{down:.3g}")))
        parts = [
            f"{raster.path.name}: {raster.shape[1]:,} × {raster.shape[0]:,} px of {size} m"
            + (" by its CRS" if self.ground.georeferenced else " by --gsd"),
            str(raster.bands),
        ]
        if raster.dtype != np.uint8:
            parts.append(f"{raster.dtype} stretched to 8 bits")
        if self.scale != (1, 1):
            parts.append(f"resampled to {self.metres_per_pixel:.3g} m")
        return "; ".join(parts)
