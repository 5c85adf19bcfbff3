"""What to read: one file, one address on the web, or many tiles as one mosaic."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import shapely
from affine import Affine
from rasterio.dtypes import dtype_rev, typename_fwd

from mansard.errors import MansardError
from mansard.imagery import gdal
from mansard.imagery.bands import Bands, choose_bands, mask_bands, with_plain_pixels

MAX_TILES = 200_000
GRID_SLACK = 0.01  # of a pixel: tiles of one grid differ by the rounding of their corners


@dataclass(frozen=True)
class Source:
    path: Path
    """Its name in messages and outputs."""
    address: str
    """What GDAL opens."""
    files: tuple[Path, ...] = ()
    extent: Any = None
    """The columns and rows that a mosaic's tiles cover."""
    bands: str = ""
    """How the bands of a mosaic's tiles were chosen."""


def is_url(name: object) -> bool:
    return isinstance(name, str) and bool(re.match(r"https?://", name, re.IGNORECASE))


def web_source(url: str) -> Source:
    # The rest of an address can hold a password or a signature, which must not reach an output.
    return Source(Path(Path(urlsplit(url).path).name or "raster"), f"/vsicurl/{url}")


def file_source(path: Path) -> Source:
    if not path.exists():
        raise MansardError(f"{path} does not exist. Give the path of a raster file.")
    return Source(path, str(path.absolute()), (path,))


class _Tile(NamedTuple):
    source: Source
    address: str
    shape: tuple[int, int]
    crs: Any
    transform: Affine
    dtype: str
    bands: Bands
    masks: list[str]
    files: list[Path]


def _tile(source: Source, wanted: Sequence[int] | None) -> _Tile | None:
    """None for one of our own masks, which people keep beside their tiles."""
    with gdal.open_raster(source.address, source.path) as stored, gdal.reading(source.path):
        if stored.tags().get(gdal.MAKER_TAG) == gdal.MAKER:
            return None
        if stored.transform.is_identity or stored.transform.is_degenerate:
            raise MansardError(
                f"{source.path} has no georeference, so it has no place in a mosaic. "
                "Give it alone, with --gsd METRES."
            )
        address = with_plain_pixels(stored, source.address, source.path)
        files = [Path(name) for name in stored.files] if source.files else []
        with (
            nullcontext(stored)
            if address == source.address
            else gdal.open_dataset(address) as dataset
        ):
            bands = choose_bands(dataset, source.path, wanted)
            masks = [f"mask,{index}" for index in mask_bands(dataset, bands.indexes)]
            place = dataset.shape, dataset.crs, dataset.transform, dataset.dtypes[0]
    return _Tile(
        source, address, *place, bands, [str(bands.alpha)] if bands.alpha else masks, files
    )


def _place(tile: _Tile, first: _Tile, grid: Affine) -> tuple[float, ...]:
    """Its left, top, right and bottom on the grid."""
    to_grid = ~grid @ tile.transform
    turned = max(abs(to_grid.b), abs(to_grid.d)) * max(tile.shape) > 0.5
    for differs, what in (
        (tile.crs != first.crs, "CRS"),
        (turned or to_grid.a < 0 or to_grid.e < 0, "orientation"),
        (tile.dtype != first.dtype, "data type"),
        (len(tile.bands.indexes) != len(first.bands.indexes), "number of bands"),
    ):
        if differs:
            raise MansardError(
                f"{tile.source.path} has another {what} than {first.source.path}, so they are not "
                "one mosaic. Map them in separate runs, or warp them alike with gdalwarp."
            )
    edges = (*(to_grid @ (0, 0)), *(to_grid @ tile.shape[::-1]))
    return tuple(round(edge) if abs(edge - round(edge)) < GRID_SLACK else edge for edge in edges)


def _add_source(
    band: Element, tile: _Tile, index: str, place: Iterable[float], kind: str
) -> Element:
    left, top, right, bottom = place
    entry = SubElement(band, kind)
    if (bottom - top, right - left) != tile.shape:
        entry.set("resampling", "bilinear")
    SubElement(entry, "SourceFilename").text = tile.address
    # Its place is known, and reading a CRS takes longer than decoding a small tile.
    SubElement(SubElement(entry, "OpenOptions"), "OOI", key="@GEOREF_SOURCES").text = "PAM"
    SubElement(entry, "SourceBand").text = index
    keys, (height, width) = ("xOff", "yOff", "xSize", "ySize"), tile.shape
    rectangles = {
        "SrcRect": (0, 0, width, height),
        "DstRect": (left, top, right - left, bottom - top),
    }
    for name, values in rectangles.items():
        SubElement(entry, name, dict(zip(keys, map(str, values), strict=True)))
    return entry


def mosaic(sources: list[Source], name: Path, wanted: Sequence[int] | None) -> Source:
    """On the grid of the finest tile. Where tiles overlap, the later one's data shows."""
    if len(sources) > MAX_TILES:
        raise MansardError(f"{name} has over {MAX_TILES:,} tiles. Map it in parts.")
    with gdal.reading(name, among_many=True):
        tiles = [tile for source in sources if (tile := _tile(source, wanted))]
    if not tiles:
        raise MansardError(f"{name} holds no imagery. Give rasters, or a folder of them.")
    first = tiles[0]
    grid = min((tile.transform for tile in tiles), key=lambda t: float(f"{abs(t.determinant):.4g}"))
    places = np.array([_place(tile, first, grid) for tile in tiles], float)
    corner = np.floor(places[:, :2].min(axis=0))
    places -= np.tile(corner, 2)
    width, height = map(math.ceil, places[:, 2:].max(axis=0))

    root = Element("VRTDataset", rasterXSize=str(width), rasterYSize=str(height))
    if first.crs:
        SubElement(root, "SRS").text = first.crs.to_wkt()
    transform = grid @ Affine.translation(*corner.tolist())
    SubElement(root, "GeoTransform").text = ",".join(map(repr, transform.to_gdal()))
    colours = ("Red", "Green", "Blue") if len(first.bands.indexes) == 3 else ("Gray",)
    # Masks make GDAL read band by band. Without any, the extent says where there is data.
    alpha = ["Alpha"] if any(tile.masks for tile in tiles) else []
    for position, colour in enumerate((*colours, *alpha)):
        band = SubElement(root, "VRTRasterBand", dataType=typename_fwd[dtype_rev[first.dtype]])
        SubElement(band, "ColorInterp").text = colour
        for tile, place in zip(tiles, places.tolist(), strict=True):
            if colour == "Alpha":
                for index in tile.masks or ["mask,1"]:
                    entry = _add_source(band, tile, index, place, "ComplexSource")
                    SubElement(entry, "NODATA").text = "0"
                continue
            kind = "ComplexSource" if tile.masks else "SimpleSource"
            entry = _add_source(band, tile, str(tile.bands.indexes[position]), place, kind)
            if tile.masks:
                SubElement(entry, "UseMaskBand").text = "true"
    files = tuple(path for tile in tiles for path in tile.files)
    extent = shapely.simplify(shapely.union_all(shapely.box(*places.T)), 0)
    reading = f"{len(tiles):,} tile(s) with {first.bands}"
    return Source(name, tostring(root, encoding="unicode"), files, extent, reading)
