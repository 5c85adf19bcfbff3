"""The command line. Its modules import nothing heavy, so that `--help` answers at once."""

import signal
import sys
from typing import Any

import click

from mansard import __version__
from mansard.cli.change import change
from mansard.cli.dataset import dataset_commands
from mansard.cli.demo import demo
from mansard.cli.evaluate import evaluate
from mansard.cli.explain import explain
from mansard.cli.export import export
from mansard.cli.footprints import footprints
from mansard.cli.label import label
from mansard.cli.profile import profile
from mansard.cli.study import study
from mansard.cli.survey import survey
from mansard.cli.train import train
from mansard.cli.views import views
from mansard.errors import MansardError

REFUSED = 2
INTERRUPTED = 130


def _follows_interrupt(error: BaseException | None) -> bool:
    """A library that is interrupted as it loads or cleans up raises an error of its own."""
    return error is not None and (
        isinstance(error, KeyboardInterrupt)
        or _follows_interrupt(error.__cause__ or error.__context__)
    )


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (Exception, KeyboardInterrupt) as error:
            if _follows_interrupt(error):
                click.echo("Interrupted.", err=True)
                sys.exit(INTERRUPTED)
            if isinstance(error, MansardError):
                click.echo(f"Error: {error}", err=True)
                sys.exit(REFUSED)
            raise


@click.group(
    cls=Commands,
    commands=[
        change,
        dataset_commands,
        demo,
        evaluate,
        explain,
        export,
        footprints,
        label,
        profile,
        study,
        survey,
        train,
        views,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__, prog_name="mansard")
def cli() -> None:
    """Measure the built environment from imagery."""


def main() -> None:
    # A polite kill unwinds as Ctrl-C does, which removes unfinished files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    cli(prog_name="mansard")
