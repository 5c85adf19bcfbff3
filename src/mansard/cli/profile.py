import json
from dataclasses import asdict
from typing import Any

import click

import mansard
from mansard.cli import options


@click.command()
@click.argument("model", metavar="M_OR_RECIPE")
@click.option("--size", type=int, help="The image's side: by default a model's window, or 512.")
@click.option("--warmup", type=int, default=3, help="Untimed runs.")
@click.option("--runs", type=int, default=20, help="Timed runs.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@options.device
def profile(as_json: bool, **arguments: Any) -> None:
    """Measure a network's size, cost and speed."""
    result = mansard.profile(**arguments)
    if as_json:
        click.echo(json.dumps(asdict(result), indent=2))
        return
    click.echo(
        f"{result.name} at {result.size} px ({result.runtime})\n"
        f"parameters     {result.parameters / 1e6:.2f} M\n"
        f"multiply-adds  {result.macs / 1e9:.2f} G ({result.folded_macs / 1e9:.2f} G folded)\n"
        f"latency        {result.latency_ms:.1f} ms ({result.fps:.1f} FPS)\n"
        f"peak memory    {result.peak_memory_mb:.0f} MB"
    )
