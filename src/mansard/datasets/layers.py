"""Vector files of polygons, brought onto a picture's pixels."""

import warnings
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely
from numpy.typing import NDArray
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import Transformer
from pyproj.exceptions import ProjError

from mansard.datasets.pictures import Picture
from mansard.errors import MansardError

SUFFIXES = {".gpkg", ".geojson", ".shp", ".fgb", ".kml", ".gml"}
AREA_NAMES = {"area", "aoi"}
# Beside the labels in a GeoPackage: what `footprints` saw, and QGIS's styles.
OTHER_LAYERS = {"coverage", "layer_styles"}
MAX_FEATURES = 5_000_000
POLYGON = 3

Polygons = NDArray[np.object_]
ERRORS = (DataSourceError, DataLayerError, ProjError, shapely.errors.GEOSException, ValueError)


def refusal(path: Path, error: Exception) -> MansardError:
    reason = " ".join(str(error).split())[:200].rstrip(".")
    return MansardError(f"Cannot read {path} as polygons: {reason}. Save it again from a GIS.")


def layer_names(path: Path) -> list[str]:
    if not path.exists():
        raise MansardError(f"{path} does not exist. Give the path of a vector file.")
    try:
        with warnings.catch_warnings(action="ignore"):
            return [name for name, kind in pyogrio.list_layers(path.absolute()) if kind]
    except ERRORS as error:
        raise refusal(path, error) from error


def polygons_of(wkb: Any) -> tuple[Polygons, NDArray[np.intp]]:
    """Valid and single, with the feature that each is a part of."""
    shapes = shapely.from_wkb(wkb, on_invalid="fix")
    if not np.isfinite(shapely.get_coordinates(shapes)).all():
        raise ValueError("it has coordinates that are not numbers")
    # Twice, since a repair can give a collection that holds a multipolygon.
    parts, owners = shapely.get_parts(shapely.make_valid(shapes), return_index=True)
    parts, inner = shapely.get_parts(parts, return_index=True)
    kept = (shapely.get_type_id(parts) == POLYGON) & ~shapely.is_empty(parts)
    return parts[kept], owners[inner][kept]


def naming_field(info: dict[str, Any], usual: Sequence[str]) -> str | None:
    fields = {field.casefold(): field for field in info["fields"]}
    texts = (f for f, kind in zip(info["fields"], info["dtypes"], strict=True) if kind == "object")
    return next((fields[key] for key in usual if key in fields), next(texts, None))


@lru_cache
def _transformer(source: str, target: str) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)


class Layer:
    """The polygons of one layer that lie near some pictures, with a class name for each."""

    def __init__(
        self,
        path: Path,
        name: str,
        pictures: list[Picture],
        column: str | None = None,
        naming: Sequence[str] = (),
    ) -> None:
        """With `naming`, values come from the first of those columns, or else from any of text."""
        self.path, self._naming = path, naming
        try:
            with warnings.catch_warnings(action="ignore"):
                self._load(name, pictures, column)
        except ERRORS as error:
            raise refusal(path, error) from error

    def _load(self, name: str, pictures: list[Picture], column: str | None) -> None:
        info = pyogrio.read_info(self.path.absolute(), layer=name, force_feature_count=True)
        self._crs, self.is_empty = info["crs"], not info["features"]
        fields = {field.casefold(): field for field in info["fields"]}
        if column and column.casefold() not in fields:
            raise MansardError(f"{self.path} has no column {column!r}, only: {', '.join(fields)}.")
        field = fields.get((column or "class").casefold())
        if self._naming:
            field = naming_field(info, self._naming)
        near = shapely.total_bounds([self._outline(picture) for picture in pictures])
        _, ids, wkb, values = pyogrio.raw.read(
            self.path.absolute(),
            layer=name,
            columns=[field] if field else [],
            bbox=tuple(near) if np.isfinite(near).all() else None,
            force_2d=True,
            return_fids=True,
            max_features=MAX_FEATURES + 1,
        )
        if len(wkb) > MAX_FEATURES:
            raise MansardError(f"{self.path} has over {MAX_FEATURES:,} features on the imagery.")
        self._polygons, owners = polygons_of(wkb)
        self.skipped = len(wkb) - len(set(owners))
        """Features that have no area, such as points and lines."""
        self.values = values[0][owners].tolist() if field else [None] * len(owners)
        # A GeoPackage counts its features from 1, and other formats from 0.
        self.numbers = (ids[owners] + (info["driver"] != "GPKG")).tolist()
        self._tree = shapely.STRtree(self._polygons)

    def _reprojected(self, shapes: Any, picture: Picture, inverse: bool = False) -> Any:
        if not (self._crs and picture.crs):
            return shapes
        ends = (self._crs, picture.crs.to_wkt())
        project = _transformer(*(ends[::-1] if inverse else ends)).transform
        return shapely.transform(shapes, project, interleaved=False)

    def _outline(self, picture: Picture) -> Any:
        height, width = picture.shape
        edge = shapely.segmentize(shapely.box(0, 0, width, height), max(picture.shape) / 16)
        return shapely.envelope(self._reprojected(_moved(edge, picture.transform), picture, True))

    def on(self, picture: Picture) -> tuple[Polygons, NDArray[np.intp]]:
        """Those that reach the picture, in its columns and rows, and their places in `values`."""
        near = np.sort(self._tree.query(self._outline(picture)))
        placed = self._reprojected(self._polygons[near], picture)
        pixels = _moved(placed, picture.transform and ~picture.transform)
        finite = np.isfinite(shapely.bounds(pixels)).all(axis=1)
        pixels, near = pixels[finite], near[finite]
        reach = shapely.intersects(pixels, shapely.box(0, 0, *picture.shape[::-1]))
        return pixels[reach], near[reach]


def _moved(shapes: Any, transform: Any) -> Any:
    if transform is None:
        return shapes
    matrix = np.reshape(transform[:6], (2, 3))
    return shapely.transform(shapes, lambda points: points @ matrix[:, :2].T + matrix[:, 2])


def one_layer(path: Path, wanted: str | None = None, area: bool = False) -> str:
    """The layer that holds a file's labels, or its labelled area."""
    names = layer_names(path)
    areas = [name for name in names if name.lower() in AREA_NAMES]
    others = [name for name in names if name.lower() not in AREA_NAMES | OTHER_LAYERS]
    fitting = [name for name in names if name == wanted] if wanted else (area and areas) or others
    if len(fitting := fitting or ([] if wanted else names)) != 1:
        remedy = (
            "Name the area's layer `area`" if area else 'Choose with layer = "NAME" in classes.toml'
        )
        raise MansardError(f"{path} has the layers: {', '.join(names) or 'none'}. {remedy}.")
    return fitting[0]
