"""A sample's image: where it is, how large, and which way up."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from mansard.errors import MansardError
from mansard.imagery import photo
from mansard.imagery.photo import UPRIGHT, Photo
from mansard.imagery.raster import Raster
from mansard.tiling import Box

SUFFIXES = photo.SUFFIXES | {".tif", ".tiff", ".jp2", ".vrt", ".img"}


@dataclass(frozen=True)
class Picture:
    path: Path
    shape: tuple[int, int]
    """Upright."""
    orientation: int = UPRIGHT
    embedded: Callable[[], bytes] | None = None
    """Fetches the image from within `path`."""
    is_raster: bool = False
    crs: Any = None
    transform: Any = None
    gsd: float | None = None

    @property
    def aerial(self) -> bool:
        return bool(self.crs or self.gsd)

    def with_gsd(self, gsd: float | None) -> Self:
        """Aerial files are read as `footprints` reads them, wherever GDAL can."""
        if gsd is None or self.crs:
            return self
        plain = (
            not self.embedded
            and self.orientation == UPRIGHT
            and "hei" not in self.path.suffix.lower()
        )
        return replace(self, gsd=gsd, is_raster=self.is_raster or plain)

    def open(self, part: Box | None = None) -> Raster | Photo:
        if self.is_raster:
            return Raster(self.path, part=part)
        return Photo(self.path, self.embedded() if self.embedded else None, self.orientation)

    def turn_for(self, shape: tuple[int, int], label: Path) -> int:
        """The orientation that puts a label of that shape upright on this picture.

        Labellers see photos upright, unless the label fits only the pixels as they are stored.
        """
        if shape == self.shape:
            return UPRIGHT
        if photo.turned_shape(shape, self.orientation) == self.shape:
            return self.orientation
        raise MansardError(
            f"{label} is {shape[1]} × {shape[0]} px, but {self.path.name} is "
            f"{self.shape[1]} × {self.shape[0]}. Save the labels on the image's grid."
        )


def read_picture(path: Path) -> Picture:
    # The CRS of a PNG or a JPEG is kept in a file beside it.
    if path.suffix.lower() in photo.SUFFIXES and not Path(f"{path}.aux.xml").exists():
        header = photo.read_header(path)
        shape = photo.turned_shape(header.stored_shape, header.orientation)
        return Picture(path, shape, header.orientation)
    with Raster(path) as raster:
        crs = None if raster.transform.is_identity else raster.crs
        return Picture(path, raster.shape, is_raster=True, crs=crs, transform=raster.transform)
