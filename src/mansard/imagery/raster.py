"""Any raster as 8-bit RGB with a validity mask, read a box at a time."""

import math
import tempfile
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from queue import LifoQueue
from typing import Any, Self

import cv2
import numpy as np
import rasterio.shutil
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.enums import Resampling
from rasterio.errors import NodataShadowWarning

from mansard.imagery import gdal
from mansard.imagery.bands import choose_bands, mask_bands, with_plain_pixels
from mansard.imagery.burning import burn
from mansard.imagery.sources import Source, file_source
from mansard.imagery.stretch import Stretch
from mansard.tiling import Box
from mansard.workers import core_count

STRETCH_SAMPLES = 500_000

# It says that alpha goes unread, which here it does not.
warnings.filterwarnings("ignore", category=NodataShadowWarning, module=__name__)


class Raster:
    """Safe to read from several threads. Close it, or use it in a `with` block.

    With `part`, it is that box of the file alone, under the whole file's stretch.
    """

    def __init__(
        self,
        source: Path | Source,
        bands: Sequence[int] | None = None,
        part: Box | None = None,
        stretch: Stretch | None = None,
    ) -> None:
        self._given = source = file_source(source) if isinstance(source, Path) else source
        self.path = path = source.path
        self._area = source.extent
        self._asking, self._preparing = threading.Lock(), threading.Lock()
        self._resources = ExitStack()
        with gdal.open_raster(source.address, path) as dataset, gdal.reading(path):
            address = with_plain_pixels(dataset, source.address, path)
            self._whole = Box(0, 0, *dataset.shape)
            self._part = part or self._whole
            self.shape = self._part.shape
            self.crs = dataset.crs
            self.transform = dataset.transform
            if not self.transform.is_identity:
                self.transform @= Affine.translation(self._part.left, self._part.top)
            self.has_control_points = bool(dataset.gcps[0] or dataset.rpcs)
            self.files = list(source.files)
            if source.files and source.extent is None:
                self.files = [Path(name) for name in dataset.files]
            self._striped = dataset.block_shapes[0][1] >= dataset.width
            self._use(address)
        with self._dataset() as dataset:
            self.bands = choose_bands(dataset, path, bands)
            self.dtype = np.dtype(dataset.dtypes[self.bands.indexes[0] - 1])
            self._row_bytes = dataset.width * dataset.count * self.dtype.itemsize
            self._mask_bands = mask_bands(dataset, self.bands.indexes)
        self._stretch = stretch

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    def _use(self, source: Path | str) -> None:
        # Each handle has its own cache, and would decode a full-width strip for itself.
        self._source = source
        self._handles: LifoQueue[Any] = LifoQueue()
        for _ in range(1 if self._striped else core_count() + 1):
            self._handles.put(None)

    @contextmanager
    def _dataset(self) -> Iterator[Any]:
        handle = self._handles.get()
        try:
            with gdal.reading(self.path, among_many=self._given.extent is not None):
                if handle is None:
                    handle = gdal.open_dataset(self._source)
                    self._resources.callback(handle.close)
                yield handle
        finally:
            self._handles.put(handle)

    def prepare_for_windows(self, rows: int) -> None:
        """Make windows of that height cheap to read, whatever the raster's width.

        Strips too wide for the cache would be decoded again for every window, so they
        are copied once into a temporary tiled file.
        """
        too_wide = 4 * rows * self._row_bytes > gdal.CACHE_BYTES
        with self._preparing:
            if (
                self._striped
                and too_wide
                and self._row_bytes * self.shape[0] > gdal.CACHE_BYTES // 2
            ):
                self._copy_to_tiles()
            self.stretch()

    def _copy_to_tiles(self) -> None:
        copy = Path(self._resources.enter_context(tempfile.TemporaryDirectory())) / "tiled.tif"
        with self._dataset() as dataset:
            rasterio.shutil.copy(
                dataset,
                copy,
                driver="GTiff",
                tiled=True,
                blockxsize=1024,
                blockysize=16,
                compress="zstd",
                zstd_level=1,
                bigtiff=True,
            )
        self._striped = False
        self._use(copy)

    def _read(
        self,
        indexes: Sequence[int],
        window: Any,
        shape: tuple[int, int],
        resampling: Resampling,
    ) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        values, valid = np.empty(0), np.ones(shape, bool)
        with self._dataset() as dataset:
            where = {"window": window, "out_shape": shape, "resampling": resampling}
            if indexes:
                values = dataset.read(indexes, **where)
            if self._mask_bands:
                valid = dataset.read_masks(self._mask_bands, **where).any(axis=0)
            if self.bands.alpha:
                valid &= dataset.read(self.bands.alpha, **where) > 0
        if not self.bands.alpha:
            valid = self._within(self._given.extent, window, valid)
        if indexes and self.dtype.kind == "f":
            valid &= np.isfinite(values).all(axis=0)
        return values, valid

    def stretch(self) -> Stretch | None:
        """How values become 8 bits, or None where they already are. The first call is slow."""
        if self._stretch is None and self.dtype != np.uint8:
            if self._part == self._whole:
                self._stretch = self._fit_stretch()
            else:
                self._stretch = _stretch_of_whole(
                    self.path.resolve(), self.path.stat().st_mtime_ns, self.bands.indexes
                )
        return self._stretch

    def _fit_stretch(self) -> Stretch:
        extent = self._given.extent
        pixels = math.prod(self.shape) if extent is None else round(extent.area)
        step, samples = max(1, math.isqrt(pixels // STRETCH_SAMPLES)), []
        for box in self._whole.split(512, 2048):
            if extent is not None and not extent.intersects(_outline(box)):
                continue
            shape = math.ceil(box.shape[0] / step), math.ceil(box.shape[1] / step)
            values, valid = self._read(
                self.bands.indexes, gdal.window_of(box), shape, Resampling.nearest
            )
            samples.append(values[:, valid])
        return Stretch.fit(np.concatenate(samples, axis=1))

    def read(
        self, box: Box, scale: tuple[float, float] = (1, 1)
    ) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        """RGB (H, W, 3) and validity (H, W), on a grid whose cells are `scale` pixels."""
        resampling = Resampling.average if min(scale) >= 2 else Resampling.cubic
        values, valid = self._read(
            self.bands.indexes, gdal.window_of(box, scale, self._part), box.shape, resampling
        )
        if stretch := self.stretch():
            values = stretch.apply(values)
        planes = list(values) * (3 // len(values))
        return np.asarray(cv2.merge(planes), np.uint8), valid

    def valid(self, box: Box, scale: tuple[float, float] = (1, 1)) -> NDArray[np.bool_]:
        """Where the raster's own pixels hold data."""
        indexes = self.bands.indexes if self.dtype.kind == "f" else ()
        window = gdal.window_of(box, scale, self._part)
        return self._read(indexes, window, box.shape, Resampling.nearest)[1]

    def limit_to(self, area: Any) -> None:
        """Count only the ground in a polygon of columns and rows. A model still sees around it."""
        if area is not None:
            self._area = area if self._area is None else self._area.intersection(area)
        shapely.prepare(self._area)

    def may_have_data(self, box: Box, scale: tuple[float, float] = (1, 1)) -> bool:
        """False where that is known without reading: between tiles, and outside the area."""
        with self._asking:  # a prepared polygon is not safe among threads
            return self._area is None or bool(self._area.intersects(_outline(box, scale)))

    def counted(self, box: Box) -> NDArray[np.bool_]:
        """Where there is data within the area."""
        own = None if self._area is self._given.extent else self._area
        return self._within(own, gdal.window_of(box), self.valid(box))

    def _within(self, area: Any, window: Any, valid: NDArray[np.bool_]) -> NDArray[np.bool_]:
        if area is None:
            return valid
        left, top, width, height = window.flatten()
        outline = shapely.box(left, top, left + width, top + height)
        with self._asking:
            if area.covers(outline):
                return valid
            near = shapely.get_parts(area.intersection(outline))
        inside = np.zeros(valid.shape, np.uint8)
        burn(inside, [(part, 1) for part in near if part.area], window)
        return np.asarray(valid & inside.view(bool))

    def fingerprint(self) -> object:
        """What changes if the pixels do. A server cannot be relied on to say, so a sample does."""
        files = [
            (p.resolve(), p.stat().st_size, p.stat().st_mtime_ns) for p in self.files if p.exists()
        ]
        top, left = (length // 2 for length in self.shape)
        middle = self.read(Box(top, left, top + 64, left + 64).within(self.shape))[0]
        return self._given.address, files, self.shape, self.transform[:6], middle.tobytes()


def _outline(box: Box, scale: tuple[float, float] = (1, 1)) -> Any:
    down, across = scale
    return shapely.box(box.left * across, box.top * down, box.right * across, box.bottom * down)


@lru_cache
def _stretch_of_whole(path: Path, modified: int, bands: tuple[int, ...]) -> Stretch | None:
    """Remembered, as every part of a file would otherwise read all of it."""
    with Raster(path, bands) as raster:
        return raster.stretch()
