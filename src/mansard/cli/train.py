from typing import Any

import click

import mansard
from mansard.cli import options
from mansard.cli.console import echo_scores, reporting
from mansard.workers import is_first_process


@click.command()
@click.argument("datasets", nargs=-1, required=True, metavar="DATASET...")
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model folder to write.")
@click.option(
    "--recipe",
    metavar="NAME_OR_FILE",
    help="By default c-asegformer-cpu for aerial imagery, and quick for photos.",
)
@click.option("--from", "from_", metavar="M", help="A model to start from.")
@click.option("--steps", type=int, help="Train for this many steps, not the recipe's.")
@click.option("--minutes", type=float, help="Train for this long, not the recipe's steps.")
@click.option("--seed", type=int, default=0)
@click.option("--resume", is_flag=True, help="Go on with the run in MODEL, with the same options.")
@options.reading_labels
@options.device
@options.overwrite
def train(**arguments: Any) -> None:
    """Train a model on labelled imagery."""
    with reporting() as progress:
        result = mansard.train(**arguments, progress=progress)
    if not is_first_process():
        return
    skipped = f" ({result.skipped_steps} skipped as not finite)" if result.skipped_steps else ""
    click.echo(f"{result.model}: step {result.best_step} of {result.steps}{skipped}. On val:")
    echo_scores(result.validation, result.caveat)
