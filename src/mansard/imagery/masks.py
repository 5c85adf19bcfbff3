"""Masks of class ids, and probabilities, on a raster's own grid."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from rasterio.enums import Resampling

from mansard.classes import IGNORED, VOID, ClassTable
from mansard.errors import MansardError
from mansard.imagery import gdal
from mansard.imagery.photo import Photo
from mansard.imagery.raster import Raster
from mansard.imagery.staging import writing
from mansard.tiling import Box

BLOCK = 256


Write = Callable[[Box, NDArray[Any]], None]
"""Takes a box and its bands (N, H, W)."""


def check_grid_name(path: Path) -> None:
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise MansardError(f"{path}: that output is a GeoTIFF, so end its name with .tif.")


def grid_companions(path: Path) -> list[Path]:
    return [path.with_name(path.name + ending) for ending in (".aux.xml", ".ovr", ".msk")]


@contextmanager
def _grid_writer(
    draft: Path, name: Path, like: Raster | Photo, shrinking: Resampling, **layout: Any
) -> Iterator[tuple[Any, Write]]:
    """What is never written is no-data, and takes no room."""
    with writing(name, *gdal.GDAL_ERRORS):
        dataset = gdal.open_dataset(
            draft.absolute(),
            "w",
            driver="GTiff",
            height=like.shape[0],
            width=like.shape[1],
            crs=like.crs,
            transform=None if like.transform.is_identity else like.transform,
            tiled=True,
            blockxsize=BLOCK,
            blockysize=BLOCK,
            compress="deflate",
            zlevel=2,
            bigtiff="if_safer",
            sparse_ok=True,
            **layout,
        )
    boxes: list[tuple[Box, int]] = []

    def write(box: Box, bands: NDArray[Any]) -> None:
        with writing(name, *gdal.GDAL_ERRORS):
            dataset.write(bands.astype(layout["dtype"], copy=False), window=gdal.window_of(box))
        boxes.append((box, int(np.count_nonzero(bands == 0))))

    with gdal.bounded_cache():
        with dataset:
            dataset.update_tags(**{gdal.MAKER_TAG: gdal.MAKER})
            yield dataset, write
            if factors := [4**n for n in range(1, 8) if max(like.shape) > BLOCK * 4**n / 2]:
                with writing(name, *gdal.GDAL_ERRORS):
                    dataset.build_overviews(factors, shrinking)

        # GDAL only logs a failure to flush its cache, so a full disk shows on reading back.
        with writing(name, *gdal.GDAL_ERRORS), gdal.open_dataset(draft.absolute()) as written:
            for box, zeros in boxes:
                if np.count_nonzero(written.read(window=gdal.window_of(box)) == 0) != zeros:
                    raise OSError("the file is incomplete")


@contextmanager
def mask_writer(
    draft: Path, name: Path, like: Raster | Photo, classes: ClassTable
) -> Iterator[Write]:
    """`name` is the file's name in messages."""
    layout = {"count": 1, "dtype": "uint8", "nodata": IGNORED}
    with _grid_writer(draft, name, like, Resampling.nearest, **layout) as (dataset, write):
        dataset.write_colormap(1, {entry.id: entry.colour for entry in classes})
        yield write


@contextmanager
def probability_writer(
    draft: Path, name: Path, like: Raster | Photo, class_names: list[str]
) -> Iterator[Write]:
    layout = {"count": len(class_names), "dtype": "float32", "nodata": np.nan}
    with _grid_writer(draft, name, like, Resampling.average, **layout) as (dataset, write):
        dataset.descriptions = class_names
        yield write


def save_palette_png(path: Path, ids: NDArray[np.uint8], classes: ClassTable) -> None:
    """Ignored pixels have PASCAL VOC's colour for them."""
    palette = np.zeros((IGNORED + 1, 3), np.uint8)
    palette[: len(classes)], palette[IGNORED] = [entry.colour for entry in classes], VOID
    image = Image.fromarray(ids)
    image.putpalette(palette.tobytes())
    # Run-length coding alone suits masks: it is as small as the default, in less time.
    image.save(path, "PNG", compress_type=zlib.Z_RLE)
