from typing import Any

import click

import mansard
from mansard.cli import options
from mansard.cli.console import exit_if_skipped, reporting


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("-o", "--output", required=True, metavar="DIR", help="The folder to write.")
@click.option("--size", default=2048, help="A view's side, in pixels.")
@options.projection
@options.overwrite
def views(**arguments: Any) -> None:
    """Cut panoramas into front, right, back and left views."""
    with reporting() as progress:
        result = mansard.views(**arguments, progress=progress)
    click.echo(f"{result.path}: {len(result.files):,} views")
    exit_if_skipped(result.skipped)
