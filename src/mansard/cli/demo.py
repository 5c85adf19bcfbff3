from typing import Any

import click

import mansard
from mansard.cli import options
from mansard.cli.console import reporting


@click.command()
@click.option("-o", "--output", default="mansard-demo", metavar="DIR", help="Where to write.")
@options.device
@options.overwrite
def demo(**arguments: Any) -> None:
    """Find the buildings in a synthetic scene, offline."""
    with reporting():
        result = mansard.demo(**arguments)
    click.echo(
        f"The scene is synthetic. It has {result.planted} buildings, and Mansard outlined "
        f"{result.footprints.count}.\n"
        f"Picture: {result.picture}\n"
        f"For QGIS: {result.scene} and {result.footprints.path}"
    )
