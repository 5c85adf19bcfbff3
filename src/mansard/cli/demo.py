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
    """Run both jobs on synthetic scenes, offline."""
    with reporting():
        result = mansard.demo(**arguments)
    click.echo(
        f"The scene is synthetic. It has {result.planted} buildings, and Mansard outlined "
        f"{result.footprints.count}.\n"
        f"Picture: {result.picture}\n"
        f"For QGIS: {result.scene} and {result.footprints.path}\n"
        f"The street is synthetic too. From {len(result.survey.viewpoints)} panoramas, it is "
        f"{result.survey.shares['building']:.0%} building and "
        f"{result.survey.shares['sky']:.0%} sky.\n"
        f"Picture: {result.survey_picture}\n"
        f"Page: {result.survey.report}"
    )
