"""The map of a survey: viewpoints over the user's own plan, drawn without any tile server."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray
from pyproj import Proj, Transformer

from mansard.datasets.layers import SUFFIXES as VECTOR_SUFFIXES
from mansard.datasets.zones import read_shapes
from mansard.errors import MansardError
from mansard.imagery.raster import Raster
from mansard.report.pages import jpeg_uri, svg_path
from mansard.street.metadata import Position
from mansard.tiling import Box

WIDTH, HEIGHT = 1000, 620
MARGIN = 0.12
LEAST_METRES = 120
MAX_SCALED_METRES = 500_000  # beyond this, one scale bar is wrong for most of the map
MAX_LATITUDE = 85
SHARPNESS = 2
PAPER = (244, 245, 242)


class Frame:
    """Mercator, true to scale in the middle, around some positions."""

    def __init__(self, positions: list[Position]) -> None:
        longitudes, latitudes = np.transpose(positions)
        middle = np.angle(np.exp(1j * np.radians(longitudes)).sum(), deg=True)
        latitudes = latitudes.clip(-MAX_LATITUDE, MAX_LATITUDE)
        self._project = Proj(proj="merc", lon_0=middle, lat_ts=latitudes.mean(), ellps="WGS84")
        metres = np.array(self._project(longitudes, latitudes))
        self._centre = (metres.min(1) + metres.max(1)) / 2
        spans = np.ptp(metres, axis=1).clip(min=LEAST_METRES * HEIGHT / WIDTH)
        self.metres_per_unit = float((spans / (WIDTH, HEIGHT)).max() / (1 - 2 * MARGIN))

    def place(self, longitude: ArrayLike, latitude: ArrayLike) -> tuple[Any, Any]:
        east, north = self._project(longitude, np.clip(latitude, -MAX_LATITUDE, MAX_LATITUDE))
        x, y = east - self._centre[0], self._centre[1] - north
        return WIDTH / 2 + x / self.metres_per_unit, HEIGHT / 2 + y / self.metres_per_unit

    def degrees(self, x: NDArray[Any], y: NDArray[Any]) -> tuple[Any, Any]:
        east = self._centre[0] + (x - WIDTH / 2) * self.metres_per_unit
        north = self._centre[1] - (y - HEIGHT / 2) * self.metres_per_unit
        return self._project(east, north, inverse=True)

    @property
    def bounds(self) -> tuple[float, float, float, float] | None:
        """West, south, east and north, or None for a map too wide to have a scale."""
        (west, east), (south, north) = self.degrees(np.array([0, WIDTH]), np.array([HEIGHT, 0]))
        return (west, south, east, north) if self.scale_bar and west < east else None

    @property
    def scale_bar(self) -> tuple[float, str] | None:
        """A round distance: its length on the map, and its label."""
        if (most := self.metres_per_unit * WIDTH / 5) > MAX_SCALED_METRES / 5:
            return None
        power = 10 ** math.floor(math.log10(most))
        metres = max(step * power for step in (1, 2, 5) if step * power <= most)
        return (
            metres / self.metres_per_unit,
            f"{metres / 1000:g} km" if metres >= 1000 else f"{metres:g} m",
        )

    def visible(self, shapes: Any) -> Any:
        placed = shapely.transform(shapes, self.place, interleaved=False)
        return shapely.simplify(shapely.clip_by_rect(placed, -5, -5, WIDTH + 5, HEIGHT + 5), 0.2)


def outlines(shapes: Any) -> tuple[str, str]:
    """SVG paths of the polygons among some shapes, and of the lines."""
    parts = shapely.get_parts(shapely.get_parts(shapes))
    return svg_path(shapely.get_rings(parts)), svg_path(parts[shapely.get_dimensions(parts) == 1])


@dataclass(frozen=True)
class Basemap:
    picture: str = ""
    polygons: str = ""
    lines: str = ""


def _warped(path: Path, frame: Frame) -> NDArray[np.uint8] | None:
    with Raster(path) as raster:
        if not raster.crs or raster.transform.is_identity:
            raise MansardError(f"{path} has no georeference, so it cannot lie under the points.")
        crs, to_pixels, shape = raster.crs.to_wkt(), ~raster.transform, raster.shape
    x, y = np.meshgrid(np.arange(WIDTH) + 0.5, np.arange(HEIGHT) + 0.5)
    east, north = Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform(
        *frame.degrees(x, y)
    )
    columns, rows = to_pixels @ tuple(np.nan_to_num([east, north], posinf=1e12, neginf=-1e12))
    inside = (columns >= 0) & (columns < shape[1]) & (rows >= 0) & (rows < shape[0])
    if not inside.any():
        return None
    low, high = ([int(pick(axis[inside])) for axis in (rows, columns)] for pick in (np.min, np.max))
    part = Box(low[0] - 2, low[1] - 2, high[0] + 3, high[1] + 3).within(shape)
    zoom = min(1, SHARPNESS * WIDTH / max(part.shape))
    small = Box(0, 0, *(math.ceil(length * zoom) for length in part.shape))
    scale = part.shape[0] / small.bottom, part.shape[1] / small.right
    with Raster(path, part=part) as raster:
        pixels, valid = raster.read(small, scale)
    pixels[~valid] = PAPER
    maps = [
        cv2.resize(
            ((axis - start) / step - 0.5).clip(-9, 30_000).astype(np.float32),
            None,
            fx=SHARPNESS,
            fy=SHARPNESS,
        )
        for axis, start, step in ((columns, part.left, scale[1]), (rows, part.top, scale[0]))
    ]
    return np.asarray(
        cv2.remap(pixels, maps[0], maps[1], cv2.INTER_LINEAR, borderValue=PAPER), np.uint8
    )


def read_basemap(path: Path, frame: Frame) -> Basemap:
    if path.suffix.lower() in {*VECTOR_SUFFIXES, ".json"}:
        drawn = Basemap("", *outlines(frame.visible(read_shapes(path, frame.bounds)[0])))
    else:
        pixels = _warped(path, frame)
        drawn = Basemap("" if pixels is None else jpeg_uri(pixels))
    if drawn == Basemap():
        raise MansardError(f"{path} shows nothing where the photos were taken. Check its CRS.")
    return drawn
