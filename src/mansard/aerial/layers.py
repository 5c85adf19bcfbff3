"""Writing vector layers as they stream in."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely
from affine import Affine
from numpy.typing import NDArray
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS, Transformer

from mansard.aerial.tracing import Geometries
from mansard.errors import MansardError
from mansard.imagery.staging import writing

DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON", ".fgb": "FlatGeobuf", ".shp": "ESRI Shapefile"}
LAYER_OPTIONS = {
    # The standard's WGS 84, longitude first, to a tenth of a millimetre.
    "GeoJSON": {"RFC7946": "YES", "COORDINATE_PRECISION": "9"},
    "ESRI Shapefile": {"ENCODING": "UTF-8"},
}
COVERAGE = "coverage"
FLUSH_BYTES = 8 * 2**20

Columns = dict[str, NDArray[Any]]


def driver_for(path: Path) -> str:
    if path.suffix.lower() not in DRIVERS:
        raise MansardError(f"{path}: end the output's name with one of {', '.join(DRIVERS)}.")
    if path.suffix.lower() == ".shp" != path.suffix:
        raise MansardError(f"{path}: end a shapefile's name with .shp, in lower case.")
    return DRIVERS[path.suffix.lower()]


def layer_companions(path: Path) -> list[Path]:
    """Files that describe an earlier output, and would misdescribe a new one."""
    if path.suffix == ".shp":
        return [path.with_suffix(suffix) for suffix in (".prj", ".qix", ".sbn", ".sbx")]
    return [path.with_name(path.name + ending) for ending in ("-wal", "-shm")]


class LayerWriter:
    """Appends to a GeoPackage, and converts that at the end, as other formats append badly.

    Polygons are moved by `transform` into `crs`, and from there into `target` if there is one.
    `name` is the file's name in messages. An `id` column comes ahead of `columns`.
    """

    def __init__(
        self,
        draft: Path,
        name: Path,
        layer: str,
        columns: dict[str, type],
        crs: CRS | None,
        transform: Affine,
        target: CRS | None = None,
    ) -> None:
        self._draft, self._name, self._driver = draft.absolute(), name, driver_for(name)
        scratch = self._draft.parent.parent / "scratch.gpkg"
        self.package = self._draft if self._driver == "GPKG" else scratch
        self._layer, self._columns, self._transform = layer, columns, transform
        self._project = target and Transformer.from_crs(crs, target, always_xy=True)
        self._crs = (final := target or crs) and final.to_wkt()
        self._waiting: list[tuple[NDArray[Any], Columns]] = []
        self._waiting_bytes = 0
        self._written: int | None = None
        self.count = 0
        self.add(np.empty(0, object), *([] for _ in columns))

    def _to_wkb(self, geometries: Geometries) -> NDArray[Any]:
        a, b, c, d, e, f = self._transform[:6]

        def place(x: NDArray[Any], y: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
            x, y = a * x + b * y + c, d * x + e * y + f
            if self._project:
                x, y = self._project.transform(x, y)
                if not np.isfinite(x + y).all():
                    raise MansardError(f"--crs does not reach the ground of {self._name.name}.")
            return x, y

        placed = shapely.transform(geometries, place, interleaved=False)
        return np.asarray(shapely.to_wkb(shapely.orient_polygons(placed)))

    def add(self, polygons: Geometries, *values: Any) -> None:
        """For each column, one value for all or one for each."""
        columns = {"id": self.count + 1 + np.arange(len(polygons), dtype=np.int32)}
        for (name, kind), value in zip(self._columns.items(), values, strict=True):
            columns[name] = np.full(len(polygons), value, kind)
        wkb = self._to_wkb(polygons)
        self._waiting.append((wkb, columns))
        self._waiting_bytes += sum(map(len, wkb)) + 1024
        self.count += len(polygons)
        if self._waiting_bytes > FLUSH_BYTES:
            self._flush()

    def _flush(self) -> None:
        if not self._waiting:
            return
        geometries, tables = zip(*self._waiting, strict=True)
        columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        self._write(self._layer, "Polygon", np.concatenate(geometries), columns)
        self._waiting, self._waiting_bytes, self._written = [], 0, self.count

    def _write(self, layer: str, kind: str, wkb: NDArray[Any], columns: Columns) -> None:
        with writing(self._name, DataSourceError, DataLayerError), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.raw.write(
                self.package,
                wkb,
                list(columns.values()),
                list(columns),
                layer=layer,
                driver="GPKG",
                geometry_type=kind,
                crs=self._crs,
                append=layer == self._layer and self._written is not None,
                # Older releases of QGIS warn of the later versions.
                dataset_options={"VERSION": "1.2"},
            )

    def finish(self, coverage: Geometries | None = None, **facts: str) -> None:
        self._flush()
        if self._driver != "GPKG":
            self._convert()
        elif coverage is not None:
            columns = {name: np.full(len(coverage), text, object) for name, text in facts.items()}
            self._write(COVERAGE, "MultiPolygon", self._to_wkb(coverage), columns)
        # Some drivers let a failed write pass, so a full disk shows only on reading back.
        with writing(self._name, DataSourceError, DataLayerError):
            found = pyogrio.read_info(self._draft, layer=0, force_feature_count=True)["features"]
            if found != self.count:
                raise OSError("the file is incomplete")

    def _convert(self) -> None:
        with (
            writing(self._name, DataSourceError, DataLayerError),
            warnings.catch_warnings(),
            pyogrio.raw.open_arrow(self.package, batch_size=4096) as (meta, stream),
        ):
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.raw.write_arrow(
                stream,
                self._draft,
                layer=self._layer,
                driver=self._driver,
                geometry_name=meta["geometry_name"],
                geometry_type="Polygon",
                crs=self._crs,
                layer_options=LAYER_OPTIONS.get(self._driver),
            )
