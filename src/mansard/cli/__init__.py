"""The command line. Its modules import nothing heavy, so that `--help` answers at once."""

import signal
import sys
from typing import Any

import click

from mansard import __version__
from mansard.cli.dataset import dataset_commands
from mansard.cli.demo import demo
from mansard.cli.evaluate import evaluate
from mansard.cli.footprints import footprints
from mansard.cli.label import label
from mansard.cli.profile import profile
from mansard.cli.survey import survey
from mansard.cli.train import train
from mansard.cli.views import views
from mansard.errors import MansardError

REFUSED = 2
INTERRUPTED = 130


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MansardError as refusal:
            click.echo(f"Error: {refusal}", err=True)
            sys.exit(REFUSED)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            sys.exit(INTERRUPTED)


@click.group(
    cls=Commands,
    commands=[dataset_commands, demo, evaluate, footprints, label, profile, survey, train, views],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__, prog_name="mansard")
def cli() -> None:
    """Measure the built environment from imagery."""


def main() -> None:
    # A polite kill unwinds as Ctrl-C does, which removes unfinished files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    cli(prog_name="mansard")
