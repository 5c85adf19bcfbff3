"""An image as a model sees it. Training, scoring and mapping all look through this."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mansard.errors import MansardError
from mansard.imagery.ground import Ground
from mansard.imagery.photo import Photo
from mansard.imagery.raster import Raster
from mansard.models.card import Card
from mansard.tiling import Box

MAX_COARSENESS = 2.5
SAME_SCALE = 0.02  # resampling by less than this would only blur
MAX_PHOTO_ELONGATION = 32


def cells_along(pixels: int, ratio: float) -> int:
    return pixels if abs(ratio - 1) < SAME_SCALE else max(1, round(pixels * ratio))


class Scene:
    """Pixels of the model's scale, on a grid that spans the image exactly."""

    def __init__(self, image: Raster | Photo, card: Card, gsd: float | None = None) -> None:
        self.image, self._gsd = image, gsd
        self._fill = card.normalisation.fill
        height, width = image.shape
        down = across = 1.0
        self.metres = card.scale.metres_per_pixel
        """Across one of the model's pixels, if it is a model of aerial imagery."""
        if self.metres:
            sizes = self._pixel_size(self.metres)
            self.metres = min(max(*sizes, card.scale.finest_metres or self.metres), self.metres)
            down, across = (size / self.metres for size in sizes)
        elif side := card.scale.short_side or (
            isinstance(image, Photo) and min(card.window, *image.shape)
        ):
            down = across = side / max(min(image.shape), max(image.shape) / MAX_PHOTO_ELONGATION)
        self.shape = cells_along(height, down), cells_along(width, across)
        self.scale = height / self.shape[0], width / self.shape[1]
        """The image's pixels down and across one of the model's."""

    @cached_property
    def ground(self) -> Ground:
        return Ground(self.image, self._gsd)

    def _pixel_size(self, metres: float) -> tuple[float, float]:
        if (size := max(self.ground.pixel_size)) > MAX_COARSENESS * metres:
            raise MansardError(
                f"{self.image.path} has pixels of {size:.3g} m, too coarse for a model of "
                f"{metres:.3g} m. Use imagery of {MAX_COARSENESS * metres:.3g} m or finer."
            )
        return self.ground.pixel_size

    def read(self, box: Box) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        """RGB (H, W, 3) with no-data in the fill colour, and validity (H, W)."""
        pixels, valid = self.image.read(box, self.scale)
        if not valid.all():
            pixels[~valid] = self._fill
        return pixels, valid
