from typing import Any

import click

import mansard
from mansard.cli import options
from mansard.cli.console import reporting


def band_numbers(text: str) -> list[int]:
    try:
        return [int(number) for number in text.replace(",", " ").split()]
    except ValueError:
        raise ValueError(f"{text!r} is not a list of band numbers, such as 3,2,1.") from None


@click.command()
@click.argument("rasters", nargs=-1, required=True, metavar="RASTER...")
@click.option("-o", "--output", required=True, metavar="OUT", help=".gpkg, .geojson, .fgb or .shp.")
@click.option("--mask", metavar="OUT.tif", help="Also write class ids on the input's grid.")
@click.option("--probability", metavar="OUT.tif", help="Also write each class's probability.")
@click.option("--report", metavar="OUT.html", help="Also write a page of totals and overlays.")
@click.option("--model", default="buildings", metavar="M", help="A name, folder or hub id.")
@click.option("--bands", type=band_numbers, metavar="R,G,B", help="Band numbers, from 1.")
@options.gsd
@click.option("--area", metavar="VECTOR", help="Map only the ground within these polygons.")
@click.option("--zones", metavar="VECTOR", help="Polygons to give totals for, in OUT_zones.csv.")
@click.option("--threshold", default=0.5, help="The least probability of a building pixel.")
@click.option("--min-area", default=4.0, help="Drop smaller polygons, in square metres.")
@click.option("--raw", is_flag=True, help="Keep the outlines of the pixels, not regularised.")
@click.option("--crs", metavar="CRS", help="The layer's CRS, such as EPSG:3857.")
@click.option("--window", type=int, help="The window's side in the model's pixels.")
@click.option("--overlap", type=int, help="The least overlap of windows.")
@options.scheduler
@options.device
@options.overwrite
def footprints(**arguments: Any) -> None:
    """Find building footprints in rasters, a folder of tiles, or a COG on the web."""
    with reporting() as progress:
        result = mansard.footprints(**arguments, progress=progress)
    click.echo(f"{result.path}: {result.count:,} footprints, {result.area_m2:,.0f} square metres")
