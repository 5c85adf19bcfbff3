import sys
from typing import Any

import click

import mansard
from mansard.cli import options
from mansard.cli.console import SKIPPED_SOME, reporting

MAX_LINES = 20


@click.group("dataset")
def dataset_commands() -> None:
    """Check, split and convert labelled data."""


@dataset_commands.command()
@click.argument("source")
@click.option("-o", "--output", required=True, metavar="DIR", help="The folder to write.")
@options.reading_labels
@options.overwrite
def convert(**arguments: Any) -> None:
    """Write a dataset of any layout as PASCAL VOC."""
    with reporting() as progress:
        result = mansard.dataset_convert(**arguments, progress=progress)
    click.echo(f"{result.path}: {result.images:,} images, {len(result.classes)} classes")


@dataset_commands.command()
@click.argument("dataset", metavar="DIR")
@click.option("--val", default=0.15, help="The share of images for validation.")
@click.option("--test", default=0.15, help="The share of images for testing.")
@click.option("--seed", type=int, default=0)
@options.reading_labels
@options.overwrite
def split(**arguments: Any) -> None:
    """List images as train, val and test, with no place in two."""
    with reporting():
        result = mansard.dataset_split(**arguments)
    counts = ", ".join(f"{len(names):,} {name}" for name, names in result.splits.items())
    click.echo(f"{result.path}: {counts}")


@dataset_commands.command()
@click.argument("dataset", metavar="DIR")
@click.option("-o", "--output", metavar="OUT.html", help="By default, NAME-check.html here.")
@options.reading_labels
@options.overwrite
def check(**arguments: Any) -> None:
    """Find a dataset's faults, and show it on a page. Exits with 1 if it has any."""
    with reporting() as progress:
        result = mansard.dataset_check(**arguments, progress=progress)
    click.echo(f"{result.reading}.")
    for kind, lines in (("Fault", result.faults), ("Warning", result.warnings)):
        for line in lines[:MAX_LINES]:
            click.echo(f"{kind}: {line}")
    click.echo(f"{result.path}: {len(result.faults):,} faults, {len(result.warnings):,} warnings")
    if result.faults:
        sys.exit(SKIPPED_SOME)
