from typing import Any

import click

import mansard
from mansard.cli import options
from mansard.cli.console import exit_if_skipped, reporting


@click.command()
@click.argument("file", metavar="STUDY")
@click.option("-o", "--output", required=True, metavar="DIR", help="The folder to write.")
@click.option("--data", metavar="DIR", help="Where the datasets' paths start from.")
@click.option("--scale", type=click.Choice(["cpu", "tiny"]), help="Shrink it: tiny only tries it.")
@click.option("--dry-run", is_flag=True, help="Estimate the time, and write nothing.")
@options.device
@options.overwrite
def study(**arguments: Any) -> None:
    """Run a comparison, ablation, sweep or transfer, from a TOML file or by its name."""
    with reporting() as progress:
        result = mansard.study(**arguments, progress=progress)
    if result.report is None:
        for each in result.estimates:
            click.echo(
                f"{each.variant} on {each.dataset}: {each.runs} run(s) of about "
                f"{each.minutes_each:,.1f} minutes"
            )
        total = sum(each.runs * each.minutes_each for each in result.estimates)
        click.echo(f"About {total:,.0f} minutes in all, or {total / 60:,.1f} hours.")
        return

    from mansard.studies.tables import METRICS, shown

    for table in result.tables:
        lead, width = table.metrics[0], max(len(row.variant) for row in table.rows)
        click.echo(
            f"{METRICS[lead]} in %, trained on {table.trained_on}, tested on {table.tested_on}"
        )
        for row in table.rows:
            change = row.changes.get(lead)
            against = f"  {shown(change, lead, True)}, {change.verdict}" if change else ""
            click.echo(f"  {row.variant:<{width}}  {shown(row.metrics[lead], lead)}{against}")
    click.echo(result.report)
    exit_if_skipped(result.failed)
