"""Options that several commands share."""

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
overwrite = click.option("--overwrite", is_flag=True, help="Replace a finished output.")
