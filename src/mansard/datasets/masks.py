"""Mask files: what each holds, and reading it once that has a meaning."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from affine import Affine
from numpy.typing import NDArray
from rasterio.enums import ColorInterp
from rasterio.warp import reproject, transform

from mansard.classes import IGNORED, Colour
from mansard.datasets.dataset import Ids, ReadIds, array_reader
from mansard.datasets.legend import BLACK, WHITE
from mansard.datasets.pictures import Picture
from mansard.errors import MansardError
from mansard.imagery import gdal, photo
from mansard.tiling import Box

MAX_CODES = 256
MAX_PIXELS = 10**10
MAX_SHIFT_PX = 0.5


class Code(NamedTuple):
    """One thing that a mask's pixels hold, both as a number and as a colour where it is both."""

    value: float | None
    colour: Colour | None
    in_palette: bool = False
    is_nodata: bool = False


@dataclass(frozen=True)
class MaskFile:
    path: Path
    shape: tuple[int, int]
    transform: Any
    codes: dict[float, Code]
    """By the number that `_numbers` gives."""
    crs: Any = None

    def _is_placed_as(self, picture: Picture) -> bool:
        if not picture.transform or picture.transform.is_identity or self.transform.is_identity:
            return True
        to_image, corners = ~picture.transform @ self.transform, ((0, 0), self.shape[::-1])
        return all(abs(complex(*to_image @ c) - complex(*c)) <= MAX_SHIFT_PX for c in corners)

    def is_on_grid_of(self, picture: Picture) -> bool:
        return self.shape == picture.shape and self._is_placed_as(picture)

    def turn_for(self, picture: Picture) -> int:
        """As `Picture.turn_for`, once the two are known to lie on the same ground."""
        orientation = picture.turn_for(self.shape, self.path)
        if not self._is_placed_as(picture):
            raise MansardError(
                f"{self.path} lies on other ground than {picture.path.name}. "
                "Save the mask on the image's grid."
            )
        return orientation


def _numbers(dataset: Any, window: Any, shape: tuple[int, int]) -> NDArray[Any]:
    """Each pixel's value, palette index, or colour as 0xRRGGBB. Transparent pixels are 0."""
    bands = dataset.read(window=window, out_shape=shape)
    numbers: NDArray[Any] = bands[0]
    if len(bands) >= 3:
        bands = (bands >> 8).astype(np.uint8) if bands.dtype == np.uint16 else bands
        numbers = cv2.merge([bands[2], bands[1], bands[0], np.zeros(shape, np.uint8)]).view("<u4")[
            ..., 0
        ]
    if dataset.colorinterp[-1] == ColorInterp.alpha:
        numbers[bands[-1] == 0] = 0
    return numbers


def _code(dataset: Any, number: float, palette: dict[int, tuple[int, ...]]) -> Code:
    if dataset.count >= 3:
        red, green, blue = int(number).to_bytes(3)
        return Code(red if red == green == blue else None, (red, green, blue))
    colour = palette.get(int(number), BLACK)[:3] if palette else None
    structure = dataset.tags(ns="IMAGE_STRUCTURE") | dataset.tags(1, ns="IMAGE_STRUCTURE")
    # A 1-bit TIFF may store white as 0, and GDAL gives every 1-bit TIFF a palette.
    if structure.get("NBITS") == "1" and (not palette or dataset.driver == "GTiff"):
        white = colour == WHITE if colour in (BLACK, WHITE) else bool(number)
        return Code(int(white), WHITE if white else BLACK)
    is_nodata = number == dataset.nodata
    if colour:
        return Code(number, (colour[0], colour[1], colour[2]), True, is_nodata and number != 0)
    grey = (int(number),) * 3 if 0 <= number <= 255 and number == int(number) else None
    return Code(number, grey, False, is_nodata)


def scan_mask(path: Path) -> MaskFile:
    numbers: set[float] = set()
    with gdal.open_raster_file(path) as dataset, gdal.reading(path):
        _check_kind(dataset, path)
        rows = max(1, 2**22 // dataset.width) if dataset.block_shapes[0][0] == 1 else 1024
        for box in Box(0, 0, *dataset.shape).split(rows, 2**22 // rows):
            flat = _numbers(dataset, gdal.window_of(box), box.shape).ravel()
            # Masks are long runs, so only where one starts is worth sorting.
            starts = np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0]))
            numbers.update(starts[np.isfinite(starts)][: MAX_CODES + 1].tolist())
            if len(numbers) > MAX_CODES:
                raise MansardError(
                    f"{path} holds over {MAX_CODES} values or colours, so it is a picture, or a "
                    "mask that was smoothed. Save masks as PNG or TIFF, resized by nearest pixel."
                )
        has_palette = dataset.colorinterp[0] == ColorInterp.palette
        palette = dataset.colormap(1) if has_palette else {}
        codes = {number: _code(dataset, number, palette) for number in sorted(numbers)}
        return MaskFile(path, dataset.shape, dataset.transform, codes, dataset.crs)


def _check_kind(dataset: Any, path: Path) -> None:
    if dataset.driver == "JPEG":
        raise MansardError(f"{path} is a JPEG, which blurs a mask. Save masks as PNG or TIFF.")
    limit = photo.MAX_PIXELS if path.suffix.lower() in photo.SUFFIXES else MAX_PIXELS
    if dataset.width * dataset.height > limit:
        raise MansardError(f"{path} is over {limit:,} px, the limit for a mask. Cut it into parts.")
    is_colour = dataset.count in (3, 4) and set(dataset.dtypes) in ({"uint8"}, {"uint16"})
    is_grey = dataset.count == 1 or dataset.colorinterp[1:] == (ColorInterp.alpha,)
    if not (is_colour or is_grey) or dataset.dtypes[0].startswith("complex"):
        raise MansardError(
            f"{path} has {dataset.count} band(s) of {dataset.dtypes[0]}. "
            "Save a mask as one band of class values, or as RGB colours."
        )


@dataclass(frozen=True)
class MaskLabel:
    path: Path
    ids: dict[float, int]
    """By the number that `_numbers` gives. Any other is ignored."""
    orientation: int = photo.UPRIGHT

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path,)

    def open(self, resources: ExitStack) -> ReadIds:
        dataset = gdal.open_raster_file(self.path)
        resources.callback(dataset.close)
        lookup = np.array([self.ids.get(number, IGNORED) for number in range(256)], np.uint8)

        def read(window: Any, shape: tuple[int, int]) -> Ids:
            with gdal.reading(self.path):
                numbers = _numbers(dataset, window, shape)
            if numbers.dtype == np.uint8:
                return np.asarray(cv2.LUT(numbers, lookup), np.uint8)
            ids = np.full(shape, IGNORED, np.uint8)
            for number, class_id in self.ids.items():
                ids[numbers == number] = class_id
            return ids

        if self.orientation == photo.UPRIGHT:
            return read
        return array_reader(photo.turned(read(None, dataset.shape), self.orientation))


@dataclass(frozen=True)
class WarpedLabel:
    """A mask on another grid or in another CRS, by its nearest pixel. Beyond it is ignored."""

    path: Path
    ids: dict[float, int]
    picture: Picture

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path,)

    def open(self, resources: ExitStack) -> ReadIds:
        read_own = MaskLabel(self.path, self.ids).open(resources)
        with gdal.open_raster_file(self.path) as dataset:
            crs, grid, own_shape = dataset.crs, dataset.transform, dataset.shape

        def read(window: Any, shape: tuple[int, int]) -> Ids:
            target = self.picture.transform @ Affine.translation(window.col_off, window.row_off)
            target @= Affine.scale(window.width / shape[1], window.height / shape[0])
            columns, rows = np.meshgrid(*(np.linspace(0, length, 9) for length in shape[::-1]))
            places = transform(self.picture.crs, crs, *(target @ (columns.ravel(), rows.ravel())))
            x, y = np.nan_to_num(~grid @ tuple(np.array(places)), posinf=-9)
            box = Box(*map(int, (y.min(), x.min(), y.max(), x.max()))).grown(2).within(own_shape)
            ids = np.full(shape, IGNORED, np.uint8)
            if min(box.shape) > 0:
                reproject(
                    read_own(gdal.window_of(box), box.shape),
                    ids,
                    src_transform=grid @ Affine.translation(box.left, box.top),
                    src_crs=crs,
                    dst_transform=target,
                    dst_crs=self.picture.crs,
                    init_dest_nodata=False,
                )
            return ids

        return read
