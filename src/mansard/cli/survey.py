from typing import Any

import click

import mansard
from mansard.cli import options
from mansard.cli.console import exit_if_skipped, reporting


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("-o", "--output", required=True, metavar="DIR", help="The folder to write.")
@click.option("--model", metavar="M", help="A name, folder or hub id. By default, street.")
@click.option("--labels", metavar="DIR", help="Corrected views, to use in place of predictions.")
@options.classes
@options.projection
@click.option("--four-views", is_flag=True, help="Count the pixels of four 90° views instead.")
@click.option("--nadir", default=45.0, metavar="DEGREES", help="How far below the horizon to go.")
@click.option("--exclude", multiple=True, metavar="CLASS", help="Leave out a class, or a role.")
@click.option("--positions", metavar="CSV_OR_GPX", help="Where the photos were taken.")
@click.option("--utc-offset", type=float, metavar="HOURS", help="The camera's clock, for a GPX.")
@click.option("--zones", metavar="VECTOR", help="Polygons to give mean shares for.")
@click.option("--basemap", metavar="RASTER_OR_VECTOR", help="What to draw under the points.")
@options.scheduler
@options.device
@options.overwrite
def survey(**arguments: Any) -> None:
    """Measure what street photos and panoramas are made of."""
    with reporting() as progress:
        result = mansard.survey(**arguments, progress=progress)
    placed = sum(point.position is not None for point in result.viewpoints)
    click.echo(
        f"{result.report}: {len(result.viewpoints):,} viewpoints, {placed:,} with a position"
    )
    width = max(map(len, result.shares))
    for name, share in result.shares.items():
        click.echo(f"{name:<{width}} {share:7.1%}")
    exit_if_skipped(result.skipped)
