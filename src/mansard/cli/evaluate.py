from typing import Any

import click

import mansard
from mansard.cli import options
from mansard.cli.console import echo_scores, reporting


@click.command()
@click.argument("dataset")
@click.option("-o", "--output", required=True, metavar="DIR", help="Where to write scores.json.")
@click.option("--model", "models", multiple=True, metavar="M", help="The model to score.")
@click.option("--predictions", metavar="PATH", help="A folder of masks to score instead.")
@click.option("--split", metavar="NAME", help="By default test, or else val, or else all.")
@options.reading_labels
@options.device
@options.overwrite
def evaluate(models: tuple[str, ...], **arguments: Any) -> None:
    """Score a model, or another tool's masks, against labels."""
    if len(models) > 1:
        raise mansard.MansardError("One model is scored at a time. Give --model once.")
    with reporting() as progress:
        result = mansard.evaluate(**arguments, model=next(iter(models), None), progress=progress)
    click.echo(f"{result.path}: on {result.split}")
    echo_scores(result.scores, result.caveat)
