"""Two building layers from anywhere, brought onto one plane of true metres."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely
from numpy.typing import NDArray
from pyproj import CRS, Transformer

from mansard.aerial.layers import COVERAGE
from mansard.aerial.tracing import Geometries
from mansard.datasets import layers
from mansard.errors import MansardError


@dataclass(frozen=True)
class Cadastre:
    path: Path
    crs: CRS | None
    polygons: Geometries
    confidence: NDArray[np.float64]
    """1 where the layer gives none."""
    coverage: Any
    """The ground that was looked at, or None if the file does not say."""
    metres_per_unit: float | None
    """From the `area_m2` column, for a layer with no CRS."""

    def moved(self, move: Any) -> "Cadastre":
        polygons, coverage = (
            shapely.transform(s, move, interleaved=False) for s in (self.polygons, self.coverage)
        )
        return replace(self, polygons=polygons, coverage=coverage)


def _read(path: Path, layer: str) -> tuple[Any, Geometries, dict[str, NDArray[np.float64]]]:
    """Its CRS, its polygons, and for each any numbers that `footprints` gave it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            meta, _, wkb, values = pyogrio.raw.read(
                path.absolute(),
                layer=layer,
                columns=["confidence", "area_m2"],
                force_2d=True,
                max_features=layers.MAX_FEATURES + 1,
            )
        if len(wkb) > layers.MAX_FEATURES:
            raise MansardError(
                f"{path} has over {layers.MAX_FEATURES:,} features. Cut it into parts."
            )
        polygons, owners = layers.polygons_of(wkb)
    except layers.ERRORS as error:
        raise layers.refusal(path, error) from error
    if len(wkb) and not len(polygons):
        raise MansardError(f"{path} has no polygons. Give a layer of building outlines.")
    columns = zip(meta["fields"], values, strict=True)
    return (
        meta["crs"],
        polygons,
        {k: v[owners].astype(float) for k, v in columns if v.dtype.kind == "f"},
    )


def read_cadastre(path: Path) -> Cadastre:
    crs, polygons, columns = _read(path, layers.one_layer(path))
    coverage = None
    if COVERAGE in layers.layer_names(path):
        coverage = shapely.union_all(_read(path, COVERAGE)[1])
    confidence = np.nan_to_num(columns.get("confidence", np.ones(len(polygons))), nan=1)
    scale = None
    if "area_m2" in columns and len(polygons):
        scale = float(np.sqrt(np.nanmedian(columns["area_m2"] / shapely.area(polygons))))
    known = CRS.from_user_input(crs) if crs else None
    return Cadastre(
        path, known if known and known.geodetic_crs else None, polygons, confidence, coverage, scale
    )


def extent_of(layer: Cadastre) -> Any:
    if layer.coverage is not None:
        return layer.coverage
    return shapely.box(*shapely.total_bounds(layer.polygons)) if len(layer.polygons) else None


def on_one_plane(before: Cadastre, after: Cadastre) -> tuple[Cadastre, Cadastre, Any]:
    """Both in metres, and a function from those back to the coordinates of `after`."""
    if before.crs is None or after.crs is None:
        scale = after.metres_per_unit or before.metres_per_unit
        if before.crs or after.crs or not scale:
            lacking = after if before.crs else before
            raise MansardError(
                f"{lacking.path} has no CRS, so it cannot be placed. Assign one in a GIS."
            )
        first, second = (c.moved(lambda x, y: (x * scale, y * scale)) for c in (before, after))
        return first, second, lambda x, y: (x / scale, y / scale)

    centred = next(
        (c for c in (after, before) if not shapely.is_empty(extent_of(c) or shapely.Point())), None
    )
    if centred is None:
        raise MansardError(f"{before.path} and {after.path} are both empty.")
    middle = extent_of(centred).centroid
    longitude, latitude = Transformer.from_crs(centred.crs, 4326, always_xy=True).transform(
        middle.x, middle.y
    )
    if not (abs(latitude) <= 90 and abs(longitude) <= 360):
        raise MansardError(
            f"The coordinates of {centred.path} do not fit its CRS. Assign the right one."
        )
    plane = CRS(proj="laea", lon_0=longitude, lat_0=latitude, datum="WGS84")
    ways = [Transformer.from_crs(layer.crs, plane, always_xy=True) for layer in (before, after)]
    placed = before.moved(ways[0].transform), after.moved(ways[1].transform)
    for layer in placed:
        if not np.isfinite(shapely.get_coordinates(layer.polygons)).all():
            raise MansardError(
                f"The coordinates of {layer.path} do not fit its CRS. Assign the right one."
            )
    return *placed, lambda x, y: ways[1].transform(x, y, direction="INVERSE")
