from typing import Any

import click

import mansard
from mansard.cli import options


@click.command()
@click.argument("before")
@click.argument("after")
@click.option("-o", "--output", required=True, metavar="OUT", help="A layer, or a folder.")
@click.option(
    "--tolerance", type=float, metavar="METRES", help="2 for outlines, 10 for viewpoints."
)
@click.option("--min-area", default=20.0, help="The smallest change that counts, in square metres.")
@options.overwrite
def change(**arguments: Any) -> None:
    """Compare two building layers, or two surveys."""
    result = mansard.change(**arguments)
    counts = ", ".join(f"{count:,} {kind}" for kind, count in result.counts.items())
    click.echo(f"{result.path}: {counts}")
    width = max(map(len, result.shares), default=0)
    for name, share in result.shares.items():
        click.echo(f"{name:<{width}} {100 * share:+6.1f} points")
    click.echo(result.report)
