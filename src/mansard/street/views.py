"""Perspective views of a panorama."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mansard.imagery.photo import Photo
from mansard.street.sphere import Floats, Lookup, Pixels, Sphere, cell_centres, rotated, rotation

MAX_REMAP_SIDE = 32_000  # OpenCV's limit is 32,767
# Bilinear sampling aliases little until the panorama is this much finer than the view.
SPARE_DETAIL = 1.3
KEPT_LOOKUP_PIXELS = 16 * 1024**2


@dataclass(frozen=True)
class View:
    """A square one, in the level frame, in degrees."""

    yaw: float
    pitch: float = 0
    field: float = 90

    @property
    def reach(self) -> float:
        """Half of its width, at a distance of 1."""
        return math.tan(math.radians(self.field / 2))

    def directions(self, side: int) -> Floats:
        steps = cell_centres(-self.reach, 2 * self.reach, side)
        right, forward, up = rotation(self.yaw, self.pitch).T[:, :, None, None]
        return np.asarray((right * steps + forward) - up * steps[:, None])

    def place(self, directions: Floats) -> tuple[Floats, Floats]:
        """Across and down, from -1 to 1 within the view, and far outside that behind it."""
        right, forward, up = rotated(rotation(self.yaw, self.pitch).T, directions)
        depth = self.reach * forward.clip(min=1e-6)
        return right / depth + np.float32(2) * (forward <= 0), -up / depth


FOUR_VIEWS = {"front": View(0), "right": View(90), "back": View(180), "left": View(270)}


def panorama_for(photo: Photo, sphere: Sphere, view: View, side: int) -> Pixels:
    """The panorama, averaged down to about the detail that the middle of such a view can hold."""
    height, width = photo.shape
    wanted = side / (2 * view.reach) * math.radians(sphere.across) / width
    # A JPEG decodes at a half, a quarter or an eighth for less than it does whole.
    halved = 2.0 ** min(math.ceil(math.log2(wanted)), 0)
    zoom = halved if halved <= SPARE_DETAIL * wanted else wanted
    zoom = min(zoom, MAX_REMAP_SIDE / max(height, width))
    return photo.pixels((math.ceil(height * zoom), math.ceil(width * zoom)))


def _lookup(view: View, side: int, sphere: Sphere, shape: tuple[int, int]) -> Lookup:
    return sphere.locate(view.directions(side), shape)


@lru_cache(maxsize=2)
def _lookups(side: int) -> Callable[[View, int, Sphere, tuple[int, int]], Lookup]:
    """Most surveys are of one camera, whose every panorama is sampled at the same places."""
    return lru_cache(max(KEPT_LOOKUP_PIXELS // side**2, len(FOUR_VIEWS)))(_lookup)


def render(
    panorama: Pixels, sphere: Sphere, view: View, side: int, fill: tuple[int, ...] = (0, 0, 0)
) -> Pixels:
    """RGB (side, side, 3), with `fill` where nothing was photographed."""
    shape = panorama.shape[0], panorama.shape[1]
    return _lookups(side)(view, side, sphere, shape).sample(panorama, fill)
