from collections import Counter
from typing import Any

import click

import mansard
from mansard.cli import options
from mansard.cli.console import exit_if_skipped, reporting

SHOWN = 20


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("-o", "--output", required=True, metavar="DIR", help="The folder to open in Labelme.")
@click.option("--model", default="street", metavar="M", help="A name, folder or hub id.")
@options.classes
@click.option("--sam", is_flag=True, help="Turn your boxes and points into polygons, with SAM.")
@click.option("--snap/--no-snap", default=True, help="With --sam, snap new outlines to the image.")
@click.option("--sam-model", default="facebook/sam-vit-base", metavar="ID_OR_FOLDER")
@options.gsd
@options.device
@click.option("--overwrite", is_flag=True, help="Replace pre-labels that nobody has touched.")
def label(**arguments: Any) -> None:
    """Pre-label images, to correct in Labelme."""
    with reporting() as progress:
        result = mansard.label(**arguments, progress=progress)
    counts = (f"{count:,} {state}" for state, count in Counter(result.states.values()).items())
    click.echo(f"{result.path}: {', '.join(counts)}")
    if result.ranking:
        click.echo("A varied set to correct first; ranking.csv has the rest:")
    for path in result.ranking[:SHOWN]:
        click.echo(f"  {path.relative_to(result.path)}")
    exit_if_skipped(result.skipped)
