from typing import Any

import click

import mansard
from mansard.cli import options
from mansard.cli.console import echo_scores, reporting


@click.command()
@click.argument("dataset")
@click.option("-o", "--output", required=True, metavar="DIR", help="The folder to write.")
@click.option("--model", multiple=True, metavar="M", help="A model to score. Repeat it to compare.")
@click.option("--predictions", multiple=True, metavar="PATH", help="Masks or polygons to score.")
@click.option("--split", metavar="NAME", help="By default test, or else val, or else all.")
@click.option("--calibrate", metavar="MODEL", help="Save the model there, with its share errors.")
@options.reading_labels
@options.device
@options.overwrite
def evaluate(**arguments: Any) -> None:
    """Score and diagnose models, or another tool's results, against labels."""
    with reporting() as progress:
        result = mansard.evaluate(**arguments, progress=progress)
    for index, (name, scores) in enumerate(result.all_scores.items()):
        click.echo(f"{name} on {result.split}")
        echo_scores(scores, result.caveat)
        if not index and (buildings := result.buildings) and buildings.f1 is not None:
            click.echo(
                f"Per-building F1 {buildings.f1:.4f}: {buildings.found:,} of {buildings.true:,} "
                f"found, from {buildings.predicted:,} predicted."
            )
    click.echo(f"{result.path}\n{result.report}")
