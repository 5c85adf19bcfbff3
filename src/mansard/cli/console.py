"""Progress and messages on stderr, and tables of results on stdout."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from mansard.scoring.confusion import Scores

LOG_EVERY_SECONDS = 15
SKIPPED_SOME = 1  # the exit status of a batch that finished without some of its inputs

Show = Callable[[float, str], None]


class _Echo(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar swaps the stream to print above itself.
        click.echo(record.getMessage(), file=sys.stderr)


@contextmanager
def _bar() -> Iterator[Show]:
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    columns = (*Progress.get_default_columns()[1:], TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda done, status: bar.update(task, completed=done, description=status)


def _lines() -> Show:
    last = time.monotonic()

    def show(done: float, status: str) -> None:
        nonlocal last
        if time.monotonic() - last >= LOG_EVERY_SECONDS:
            last = time.monotonic()
            click.echo(f"{done:.0%} {status}", err=True)

    return show


@contextmanager
def reporting() -> Iterator[Show]:
    """Show the library's messages, and yield a progress callback that suits stderr."""
    log, handler = logging.getLogger("mansard"), _Echo()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    with ExitStack() as stack:
        stack.callback(log.removeHandler, handler)
        yield stack.enter_context(_bar()) if sys.stderr.isatty() else _lines()


def echo_scores(scores: "Scores", caveat: str) -> None:
    rows = {
        name: (entry.iou, entry.precision, entry.recall, entry.f1)
        for name, entry in scores.classes.items()
    }
    means = (scores.miou, scores.mprecision, scores.mrecall, scores.mf1)
    width = max(len("mean"), *map(len, rows))
    click.echo(" " * width + "".join(f"{h:>11}" for h in ("IoU", "precision", "recall", "F1")))
    for name, rates in (*rows.items(), ("mean", means)):
        cells = ("-" if rate is None else f"{rate:.4f}" for rate in rates)
        click.echo(f"{name:<{width}}" + "".join(f"{cell:>11}" for cell in cells))
    click.echo(f"Overall accuracy {scores.oa:.4f}. {caveat}".rstrip())


def exit_if_skipped(reasons: list[str]) -> None:
    for reason in reasons:
        click.echo(f"Skipped: {reason}", err=True)
    if reasons:
        sys.exit(SKIPPED_SOME)
