"""Any photo as upright 8-bit RGB."""

import io
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import pi_heif
from affine import Affine
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from mansard.errors import MansardError
from mansard.tiling import Box

SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".heic", ".heif"}
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "HEIF")
MAX_PIXELS = 600_000_000
UPRIGHT = 1
JPEG_QUALITY = 95

# Pillow's own limit would warn of an ordinary panorama. `opened` applies ours.
Image.MAX_IMAGE_PIXELS = None
pi_heif.register_heif_opener()


class Header(NamedTuple):
    stored_shape: tuple[int, int]
    orientation: int
    """EXIF's, from 1 to 8."""
    is_rgb_jpeg: bool


@contextmanager
def opened(path: Path, data: bytes | None = None) -> Iterator[Image.Image]:
    """The file, or `data` that it holds. A failure to decode becomes a refusal."""
    try:
        with Image.open(path if data is None else io.BytesIO(data), formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise MansardError(
                    f"{path} is {image.width:,} × {image.height:,} px, and the limit for a photo "
                    f"is {MAX_PIXELS:,} px. Save it smaller."
                )
            yield image
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error) as error:
        reason = "it holds no image" if isinstance(error, UnidentifiedImageError) else error
        raise MansardError(f"Cannot read {path}: {reason}. Copy it again.") from error


def exif_of(image: Image.Image) -> Image.Exif:
    # Pillow would decode a whole PNG in search of some.
    return Image.Exif() if image.format == "PNG" and "exif" not in image.info else image.getexif()


def jpeg_bytes(pixels: NDArray[np.uint8], quality: int = JPEG_QUALITY) -> bytes:
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, quality))[1].tobytes()


def read_header(path: Path, data: bytes | None = None) -> Header:
    with opened(path, data) as image:
        # Pillow turns a TIFF upright itself.
        orientation: Any = image.format != "TIFF" and exif_of(image).get(ExifTags.Base.Orientation)
        return Header(
            (image.height, image.width),
            orientation if orientation in range(1, 9) else UPRIGHT,
            image.format == "JPEG" and image.mode == "RGB",
        )


def turned_shape(shape: tuple[int, int], orientation: int) -> tuple[int, int]:
    return shape[::-1] if orientation >= 5 else shape


def turned(stored: NDArray[np.uint8], orientation: int) -> NDArray[np.uint8]:
    """Pixels (H, W, ...) as stored, put upright."""
    pixels = stored.swapaxes(0, 1) if orientation >= 5 else stored
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(pixels[::down, ::across])


def resized(pixels: NDArray[Any], shape: tuple[int, int]) -> NDArray[Any]:
    if pixels.shape[:2] == shape:
        return pixels
    method = cv2.INTER_AREA if shape[0] < len(pixels) else cv2.INTER_CUBIC
    return cv2.resize(pixels, shape[::-1], interpolation=method)


def fitted(shape: tuple[int, int], longest: int) -> tuple[int, int]:
    zoom = min(1, longest / max(shape))
    return max(round(shape[0] * zoom), 1), max(round(shape[1] * zoom), 1)


def resized_ids(ids: NDArray[np.uint8], shape: tuple[int, int]) -> NDArray[np.uint8]:
    return np.asarray(cv2.resize(ids, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)


class Photo:
    """Reads as a `Raster` does. `orientation` overrides the file's own."""

    crs = None
    transform = Affine.identity()
    has_control_points = False

    def __init__(
        self, path: Path, data: bytes | None = None, orientation: int | None = None
    ) -> None:
        self.path, self._data = path, data
        header = read_header(path, data)
        self._orientation = orientation or header.orientation
        self.shape = turned_shape(header.stored_shape, self._orientation)
        self._last: NDArray[np.uint8] | None = None
        self._decoding = threading.Lock()

    def close(self) -> None:
        self._last = None

    def pixels(self, shape: tuple[int, int]) -> NDArray[np.uint8]:
        """The whole photo (H, W, 3) at that size. The caller must not write to it."""
        with self._decoding:
            if self._last is None or self._last.shape[:2] != shape:
                stored = turned_shape(shape, self._orientation)
                self._last = turned(resized(self._decode(stored), stored), self._orientation)
            return self._last

    def _decode(self, at_least: tuple[int, int]) -> NDArray[np.uint8]:
        with opened(self.path, self._data) as image:
            image.draft("RGB", at_least[::-1])
            # Pillow would clip 16-bit grey to 8 bits, not scale it.
            if image.mode.startswith("I"):
                return np.dstack([(np.asarray(image) >> 8).astype(np.uint8)] * 3)
            return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))

    def prepare_for_windows(self, rows: int) -> None:
        """A photo is decoded whole, so every window is cheap."""

    def read(
        self, box: Box, scale: tuple[float, float] = (1, 1)
    ) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        shape = round(self.shape[0] / scale[0]), round(self.shape[1] / scale[1])
        return self.pixels(shape)[box.slices].copy(), self.valid(box)

    def valid(self, box: Box, scale: tuple[float, float] = (1, 1)) -> NDArray[np.bool_]:
        return np.ones(box.shape, bool)

    counted = valid

    def may_have_data(self, box: Box, scale: tuple[float, float] = (1, 1)) -> bool:
        return True
