"""Mask files of buildings, and what their values mean."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mansard.classes import IGNORED
from mansard.errors import MansardError
from mansard.imagery import gdal
from mansard.tiling import Box
from mansard.workers import core_count, ordered_map

MAX_VALUES = 4


def _codes(dataset: Any, box: Box, scale: tuple[float, float] = (1, 1)) -> NDArray[Any]:
    """One number for each pixel: its value, its palette index, or its colour as 0xRRGGBB."""
    where = {"window": gdal.window_of(box, scale), "out_shape": box.shape}
    if dataset.count < 3:
        values = np.asarray(dataset.read(1, **where))
        # Many programs save 1-bit TIFFs with 0 for white.
        if dataset.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") == "YES":
            return len(dataset.colormap(1)) - 1 - values
        return values
    red, green, blue = dataset.read((1, 2, 3), out_dtype="int32", **where)
    return np.asarray(np.where((red == green) & (red == blue), red, red << 16 | green << 8 | blue))


@dataclass(frozen=True)
class Label:
    path: Path
    building: float
    """The code of a building. 0 is background, and any other code is ignored."""

    def read(self, box: Box, scale: tuple[float, float] = (1, 1)) -> NDArray[np.uint8]:
        """Class ids (H, W), on a grid whose cells are `scale` pixels."""
        with gdal.open_raster_file(self.path) as dataset, gdal.reading(self.path):
            codes = _codes(dataset, box, scale)
        ids: NDArray[np.uint8] = (codes == self.building).astype(np.uint8)
        ids[(codes != 0) & (codes != self.building)] = IGNORED
        return ids


def _values_in(path: Path) -> set[float]:
    """The codes in a file, less its no-data; the search stops once there are too many."""
    found: set[float] = set()
    with gdal.open_raster_file(path) as dataset, gdal.reading(path):
        for box in Box(0, 0, *dataset.shape).split(1024, 4096):
            codes = _codes(dataset, box)
            rest = codes[(codes != 0) & (codes == codes)]
            while rest.size and len(found) <= MAX_VALUES:
                found.add(rest[0].item())
                rest = rest[rest != rest[0]]
        return found - {dataset.nodata}


def decode_labels(paths: list[Path]) -> list[Label]:
    """Decide once, for all of these files, which code means a building."""
    found = list(ordered_map(_values_in, paths, core_count(), ahead=2 * core_count()))
    # 255 marks ignored pixels only where some file has it beside 1. Otherwise, a file of
    # 0 and 255 among files of 0 and 1 is more likely coded the other way.
    ignored = {IGNORED} if {1, IGNORED} in found else set()
    first_seen: dict[float, Path] = {}
    for path, values in zip(paths, found, strict=True):
        for value in sorted(values - ignored):
            first_seen.setdefault(value, path)
    if len(first_seen) > 1:
        (one, one_path), (other, other_path) = list(first_seen.items())[:2]
        raise MansardError(
            f"{other_path} holds the value {other:g}, and {one_path.name} holds {one:g}. Masks "
            "must hold 0 for background and one other value, the same in all, for buildings."
        )
    return [Label(path, next(iter(first_seen), 1)) for path in paths]
