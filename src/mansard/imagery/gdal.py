"""Opening files through GDAL, with its faults turned into refusals."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from mansard.errors import MansardError
from mansard.tiling import Box

GDAL_ERRORS = (RasterioError, CPLE_BaseError)
CACHE_BYTES = 64 * 2**20
MAKER_TAG, MAKER = "TIFFTAG_SOFTWARE", "Mansard"
MAX_CAUSE = 400
MAX_SIDE = 4_000_000
MAX_PIXELS = 10**12
HTTP_OPTIONS = {
    "GDAL_HTTP_CONNECTTIMEOUT": 20,
    "GDAL_HTTP_LOW_SPEED_TIME": 60,
    "GDAL_HTTP_LOW_SPEED_LIMIT": 1,
    "GDAL_HTTP_MAX_RETRY": 3,
    "GDAL_HTTP_RETRY_DELAY": 1,
    "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": True,
}

warning_filters = threading.Lock()  # catch_warnings changes the whole process's


def first_cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    # A web address can hold a password or a signature.
    words = (
        "its address" if "://" in word and "http" in word else word for word in str(error).split()
    )
    return " ".join(words)[-MAX_CAUSE:].rstrip(".")


@contextmanager
def reading(path: Path, among_many: bool = False) -> Iterator[None]:
    """`among_many` spares GDAL listing a folder of tiles again for each of them."""
    options = HTTP_OPTIONS | ({"GDAL_DISABLE_READDIR_ON_OPEN": True} if among_many else {})
    try:
        # GDAL otherwise fills the rest of a truncated JPEG with grey.
        with rasterio.Env(
            GDAL_ERROR_ON_LIBJPEG_WARNING=True, GDAL_PNG_WHOLE_IMAGE_OPTIM=False, **options
        ):
            yield
    except GDAL_ERRORS as error:
        raise MansardError(
            f"Cannot read {path}: {first_cause(error)}. "
            "Check that it is a raster, and that it was copied whole."
        ) from error


def bounded_cache() -> Any:
    """GDAL's default, 5% of the machine's memory, would grow with the raster."""
    return rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES)


def open_dataset(source: Path | str, mode: str = "r", **options: Any) -> Any:
    """Open without rasterio's warning: callers decide what a missing georeference means."""
    # On the web, GDAL would ask for a listing and then for a dozen companion files.
    alone = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"} if "/vsicurl/" in str(source)[:20] else {}
    with (
        rasterio.Env(**alone),
        warning_filters,
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
    ):
        return rasterio.open(source, mode, **options)


def open_raster_file(path: Path) -> Any:
    if not path.exists():
        raise MansardError(f"{path} does not exist. Give the path of a raster file.")
    return open_raster(str(path.absolute()), path)


def open_raster(address: str, path: Path) -> Any:
    """`path` is its name in messages."""
    with reading(path):
        dataset = open_dataset(address)
    height, width = dataset.shape
    if max(height, width) > MAX_SIDE or height * width > MAX_PIXELS:
        dataset.close()
        raise MansardError(
            f"{path} is {width:,} × {height:,} px. The limits are {MAX_SIDE:,} px a side and "
            f"{MAX_PIXELS:,} px in all: cut it into parts."
        )
    return dataset


def window_of(box: Box, scale: tuple[float, float] = (1, 1), part: Box | None = None) -> Any:
    """The file's window under a box of a grid whose cells are `scale` (down, across) pixels.

    The grid starts at the corner of `part`, or of the file.
    """
    down, across = scale
    top, left = part[:2] if part else (0, 0)
    height, width = box.shape
    return Window(left + box.left * across, top + box.top * down, width * across, height * down)
