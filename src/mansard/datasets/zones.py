"""Named polygons, in longitude and latitude."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyogrio
import shapely
from pyproj import Transformer

from mansard.datasets import layers
from mansard.errors import MansardError

NAME_COLUMNS = ("zone", "name", "label", "id")
MAX_SHAPES = 200_000


def zone_names(given: Iterable[Any], numbers: Iterable[int]) -> list[str]:
    return [
        f"zone {number}" if name in (None, "") else str(name)
        for name, number in zip(given, numbers, strict=True)
    ]


def read_shapes(
    path: Path, near: tuple[float, float, float, float] | None = None
) -> tuple[Any, list[str]]:
    """The first layer in longitude and latitude, and a name for each shape.

    `near` is west, south, east and north: shapes elsewhere are not read.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            if not (crs := pyogrio.read_info(path.absolute(), layer=0)["crs"]):
                raise MansardError(
                    f"{path} has no CRS, so it cannot be placed. Assign one in a GIS."
                )
            project = Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
            box = near and project.transform_bounds(*near, direction="INVERSE")
            meta, _, wkb, values = pyogrio.raw.read(
                path.absolute(), layer=0, bbox=box, force_2d=True, max_features=MAX_SHAPES + 1
            )
        if len(wkb) > MAX_SHAPES:
            raise MansardError(f"{path} has over {MAX_SHAPES:,} shapes. Clip it to the site.")
        shapes = shapely.from_wkb(wkb, on_invalid="fix")
        shapes = shapely.make_valid(shapely.transform(shapes, project.transform, interleaved=False))
    except layers.ERRORS as error:
        raise layers.refusal(path, error) from error
    field = layers.naming_field(meta, NAME_COLUMNS)
    given = values[list(meta["fields"]).index(field)].tolist() if field else [None] * len(shapes)
    return shapes, zone_names(given, range(1, len(shapes) + 1))


def read_zones(path: Path) -> dict[str, Any]:
    """Polygons that share a name are one zone."""
    parts: dict[str, list[Any]] = {}
    for shape, name in zip(*read_shapes(path), strict=True):
        if shapely.area(shape) > 0:
            parts.setdefault(name, []).append(shape)
    if not parts:
        raise MansardError(f"{path} has no polygon. Draw each zone as one.")
    return {name: shapely.union_all(shapes) for name, shapes in parts.items()}
