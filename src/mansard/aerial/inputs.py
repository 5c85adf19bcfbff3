"""The rasters, the area of interest and the zones that a user names."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import shapely

from mansard.datasets.layers import Layer, one_layer
from mansard.datasets.listing import list_files
from mansard.datasets.pictures import SUFFIXES, Picture
from mansard.datasets.zones import NAME_COLUMNS, zone_names
from mansard.errors import MansardError
from mansard.imagery.raster import Raster
from mansard.imagery.sources import Source, file_source, mosaic, web_source


def find_source(rasters: Sequence[str | Path], bands: Sequence[int] | None) -> Source:
    """Text is a web address."""
    sources, has_folder = [], False
    for raster in dict.fromkeys(rasters):
        if isinstance(raster, str):
            sources.append(web_source(raster))
        elif raster.is_dir():
            has_folder = True
            sources += [file_source(p) for p in list_files(raster) if p.suffix.lower() in SUFFIXES]
        else:
            sources.append(file_source(raster))
    if len(sources) == 1:
        return sources[0]
    if has_folder and len(rasters) == 1:
        return mosaic(sources, Path(rasters[0]).resolve(), bands)
    first = sources[0].path.name if sources else Path(rasters[0]).name
    return mosaic(sources, Path(f"{first} and {max(len(sources) - 1, 1):,} more"), bands)


def picture_of(raster: Raster) -> Picture:
    crs = None if raster.transform.is_identity else raster.crs
    return Picture(raster.path, raster.shape, is_raster=True, crs=crs, transform=raster.transform)


def _missed(path: Path, raster: Raster) -> MansardError:
    return MansardError(f"{path} has no polygon that lies on {raster.path}. Check its CRS.")


def area_on(raster: Raster, path: Path) -> Any:
    """In the raster's columns and rows."""
    picture = picture_of(raster)
    polygons, _ = Layer(path, one_layer(path, area=True), [picture]).on(picture)
    if not len(polygons):
        raise _missed(path, raster)
    return shapely.union_all(shapely.make_valid(polygons))


def zones_on(raster: Raster, path: Path) -> dict[str, Any]:
    """Those that reach the raster, in its columns and rows. Polygons of one name are one zone."""
    picture = picture_of(raster)
    layer = Layer(path, one_layer(path), [picture], naming=NAME_COLUMNS)
    polygons, indexes = layer.on(picture)
    if not len(polygons):
        raise _missed(path, raster)
    names, parts = zone_names(layer.values, layer.numbers), dict[str, list[Any]]()
    for polygon, index in zip(shapely.make_valid(polygons), indexes, strict=True):
        parts.setdefault(names[index], []).append(polygon)
    return {name: shapely.union_all(shapes) for name, shapes in parts.items()}
