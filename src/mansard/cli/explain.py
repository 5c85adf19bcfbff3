from typing import Any

import click

import mansard
from mansard.cli import options
from mansard.cli.console import reporting


@click.command()
@click.argument("image")
@click.option("-o", "--output", required=True, metavar="DIR", help="The folder to write.")
@click.option("--model", multiple=True, required=True, metavar="M", help="Repeat it to compare.")
@click.option("--class", "class_", required=True, metavar="NAME", help="The class to explain.")
@click.option("--truth", metavar="MASK", help="Explain the true region, and give the IoU.")
@click.option("--at", type=(int, int), metavar="COLUMN ROW", help="Where in a raster to look.")
@options.classes
@options.gsd
@options.device
@options.overwrite
def explain(**arguments: Any) -> None:
    """Draw what a model looks at when it names a class."""
    with reporting():
        result = mansard.explain(**arguments)
    for view in result.models:
        if view.iou is not None:
            click.echo(f"{view.name}: IoU {view.iou:.4f}")
    click.echo("\n".join(map(str, result.figures)))
