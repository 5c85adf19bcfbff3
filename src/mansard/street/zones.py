"""Parts of a site, and the mean shares in each."""

import statistics
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely
from pyproj import Transformer

from mansard.datasets import layers
from mansard.errors import MansardError
from mansard.street.surveying import Viewpoint

NAME_COLUMNS = ("zone", "name", "label", "id")
MAX_SHAPES = 200_000


@dataclass(frozen=True)
class Summary:
    name: str
    viewpoints: int
    shares: dict[str, float]
    """Each viewpoint counts the same. Empty where there is none."""


def summarise(name: str, viewpoints: list[Viewpoint]) -> Summary:
    names = viewpoints[0].shares if viewpoints else ()
    means = {key: statistics.fmean(point.shares[key] for point in viewpoints) for key in names}
    return Summary(name, len(viewpoints), means)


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
    columns = {name.casefold(): column for name, column in zip(meta["fields"], values, strict=True)}
    texts = [column for column in values if column.dtype == object]
    named = next(
        (columns[key] for key in NAME_COLUMNS if key in columns), texts[0] if texts else None
    )
    given = [None] * len(shapes) if named is None else named.tolist()
    return shapes, [
        f"zone {n}" if name in (None, "") else str(name) for n, name in enumerate(given, 1)
    ]


def read_zones(path: Path) -> dict[str, Any]:
    """Polygons that share a name are one zone."""
    parts: dict[str, list[Any]] = {}
    for shape, name in zip(*read_shapes(path), strict=True):
        if shapely.area(shape) > 0:
            parts.setdefault(name, []).append(shape)
    if not parts:
        raise MansardError(f"{path} has no polygon. Draw each zone as one.")
    return {name: shapely.union_all(shapes) for name, shapes in parts.items()}


def summarise_zones(zones: dict[str, Any], viewpoints: list[Viewpoint]) -> list[Summary]:
    placed = [point for point in viewpoints if point.position]
    tree = shapely.STRtree(
        shapely.points(np.reshape([point.position for point in placed], (-1, 2)))
    )
    return [
        summarise(name, [placed[index] for index in sorted(tree.query(zone, "intersects"))])
        for name, zone in zones.items()
    ]
