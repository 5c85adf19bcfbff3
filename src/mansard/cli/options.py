"""Options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

device = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda", "mps"]),
    default="auto",
    help="auto takes an NVIDIA GPU if PyTorch finds one.",
)
gsd = click.option(
    "--gsd", type=float, metavar="METRES", help="The input's pixel size, where the file has none."
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler."
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace a finished output.")
projection = click.option(
    "--projection",
    type=click.Choice(["auto", "equirectangular", "flat"]),
    default="auto",
    help="auto goes by GPano tags, and then by a shape of 2:1.",
)
classes = click.option(
    "--classes", metavar="NAME_OR_FILE", help="A class file, or a built-in table such as heritage."
)
area = click.option(
    "--area", metavar="VECTOR", help="Polygons around the ground that was labelled, or `all`."
)


def reading_labels(command: Callable[..., Any]) -> Callable[..., Any]:
    return classes(gsd(area(command)))
