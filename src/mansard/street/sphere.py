"""Directions, and where they fall in a panorama.

A direction is (right, forward, up). Longitude runs clockwise from forward. The level frame is
the camera's with its pitch and roll taken out, and its heading left in.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Pixels = NDArray[np.uint8]


def rotation(yaw: float = 0, pitch: float = 0, roll: float = 0) -> Floats:
    """From a camera's frame to the one it is posed in, by GPano's convention, in degrees."""

    def about(axis: int, degrees: float) -> NDArray[np.float64]:
        return np.asarray(cv2.Rodrigues(np.radians(degrees) * np.eye(3)[axis])[0], np.float64)

    return (about(2, -yaw) @ about(0, pitch) @ about(1, roll)).astype(np.float32)


def rotated(matrix: Floats, directions: Floats) -> Floats:
    """Directions are (3, H, W)."""
    return np.asarray(np.einsum("ij,jhw->ihw", matrix, directions))


def cell_centres(start: float, span: float, count: int) -> Floats:
    return (start + span * (np.arange(count) + 0.5) / count).astype(np.float32)


@dataclass(frozen=True)
class Sphere:
    """The part of the sphere that an equirectangular image covers, in degrees, and its tilt."""

    west: float = -180
    across: float = 360
    north: float = 90
    down: float = 180
    pitch: float = 0
    roll: float = 0

    @property
    def wraps(self) -> bool:
        return self.across > 359.9

    @property
    def is_whole(self) -> bool:
        return self.wraps and self.down > 179.9

    def latitudes(self, height: int) -> Floats:
        """In radians, for each row."""
        return np.radians(cell_centres(self.north, -self.down, height))

    def directions(self, shape: tuple[int, int]) -> Floats:
        """Of each pixel, in the level frame."""
        latitude = self.latitudes(shape[0])[:, None]
        longitude = np.radians(cell_centres(self.west, self.across, shape[1]))
        flat = np.cos(latitude)
        own = np.stack(
            np.broadcast_arrays(
                flat * np.sin(longitude), flat * np.cos(longitude), np.sin(latitude)
            )
        )
        tilted = self.pitch or self.roll
        return rotated(rotation(0, self.pitch, self.roll), own) if tilted else own

    def locate(self, directions: Floats, shape: tuple[int, int]) -> "Lookup":
        """Where directions of the level frame fall in an image of that shape."""
        if self.pitch or self.roll:
            directions = rotated(rotation(0, self.pitch, self.roll).T, directions)
        right, forward, up = directions
        turns = (np.degrees(np.arctan2(right, forward)) - self.west) / 360
        x = (turns - np.floor(turns)) * (360 / self.across)
        y = (self.north - np.degrees(np.arctan2(up, cv2.magnitude(right, forward)))) / self.down
        seen = None if self.is_whole else ((x <= 1) | self.wraps) & (y >= 0) & (y <= 1)
        columns, rows = x * shape[1] - 0.5, (y * shape[0] - 0.5).clip(0, shape[0] - 1)
        return Lookup(columns if self.wraps else columns.clip(0, shape[1] - 1), rows, seen)


@dataclass(frozen=True)
class Lookup:
    columns: Floats
    rows: Floats
    seen: NDArray[np.bool_] | None
    """False where nothing was photographed, or None if everything was."""

    def sample(self, image: Pixels, fill: int | tuple[int, ...], nearest: bool = False) -> Pixels:
        method = cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR
        sampled = cv2.remap(image, self.columns, self.rows, method, borderMode=cv2.BORDER_WRAP)
        if self.seen is not None:
            sampled[~self.seen] = fill
        return np.asarray(sampled, np.uint8)
