"""Masks of class ids on a raster's own grid."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mansard.classes import IGNORED, VOID, ClassTable
from mansard.errors import MansardError
from mansard.imagery import gdal
from mansard.imagery.raster import Raster
from mansard.imagery.staging import writing
from mansard.tiling import Box

BLOCK = 256


def check_mask_name(path: Path) -> None:
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise MansardError(f"{path}: the mask is a GeoTIFF, so end its name with .tif.")


def mask_companions(path: Path) -> list[Path]:
    return [path.with_name(path.name + ending) for ending in (".aux.xml", ".ovr", ".msk")]


@contextmanager
def mask_writer(
    draft: Path, name: Path, like: Raster, classes: ClassTable
) -> Iterator[Callable[[Box, NDArray[np.uint8]], None]]:
    """Yield a function that writes one box of ids. `name` is the file's name in messages."""
    with writing(name, *gdal.GDAL_ERRORS):
        dataset = gdal.open_dataset(
            draft.absolute(),
            "w",
            driver="GTiff",
            height=like.shape[0],
            width=like.shape[1],
            count=1,
            dtype="uint8",
            nodata=IGNORED,
            crs=like.crs,
            transform=None if like.transform.is_identity else like.transform,
            tiled=True,
            blockxsize=BLOCK,
            blockysize=BLOCK,
            compress="deflate",
            zlevel=2,
            bigtiff="if_safer",
        )
    boxes: list[tuple[Box, int]] = []

    def write(box: Box, ids: NDArray[np.uint8]) -> None:
        with writing(name, *gdal.GDAL_ERRORS):
            dataset.write(ids[None], window=gdal.window_of(box))
        boxes.append((box, int(np.count_nonzero(ids))))

    with dataset:
        dataset.write_colormap(1, {entry.id: entry.colour for entry in classes})
        yield write

    # GDAL only logs a failure to flush its cache, so a full disk shows on reading back.
    with writing(name, *gdal.GDAL_ERRORS), gdal.open_dataset(draft.absolute()) as written:
        for box, count in boxes:
            if np.count_nonzero(written.read(1, window=gdal.window_of(box))) != count:
                raise OSError("the file is incomplete")


def save_palette_png(path: Path, ids: NDArray[np.uint8], classes: ClassTable) -> None:
    """Ignored pixels have PASCAL VOC's colour for them."""
    palette = np.zeros((IGNORED + 1, 3), np.uint8)
    palette[: len(classes)], palette[IGNORED] = [entry.colour for entry in classes], VOID
    image = Image.fromarray(ids)
    image.putpalette(palette.tobytes())
    # Run-length coding alone suits masks: it is as small as the default, in less time.
    image.save(path, "PNG", compress_type=zlib.Z_RLE)
