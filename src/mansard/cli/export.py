from typing import Any

import click

import mansard
from mansard.cli import options


@click.command()
@click.argument("model", metavar="M")
@click.option("-o", "--output", required=True, metavar="OUT.onnx", help="The file to write.")
@click.option("--window", type=int, help="The tile's side in pixels. By default, the model's.")
@options.overwrite
def export(**arguments: Any) -> None:
    """Write a model as ONNX for other programs, such as QGIS's Deepness plug-in."""
    result = mansard.export(**arguments)
    click.echo(f"{result.path}: tiles of {result.metadata['tiles_size']} px")
    if terms := result.metadata["terms"]:
        click.echo(f"Its terms go with it. {terms}", err=True)
