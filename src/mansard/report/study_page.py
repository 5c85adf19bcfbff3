"""The page of `study`."""

from matplotlib.figure import Figure

from mansard.report.figures import drawing, svg_uri
from mansard.report.pages import render
from mansard.studies.cost import Cost
from mansard.studies.definition import Study
from mansard.studies.splits import Prepared
from mansard.studies.statistics import Table
from mansard.studies.tables import METRICS, cost_rows, shown


def _figure(table: Table) -> str:
    """Each variant's change from the baseline, and the curves that its checkpoint was chosen on."""
    figure = Figure(figsize=(10.5, max(3.2, 0.35 * len(table.rows))), layout="constrained")
    (changes, curves), lead = figure.subplots(1, 2), table.metrics[0]
    lines = {}
    for index, row in enumerate(table.rows):
        colour, change = f"C{index % 10}", row.changes.get(lead)
        changes.plot(100 * change.mean if change else 0, index, "o", color=colour)
        if change and change.interval:
            changes.plot([100 * end for end in change.interval], [index] * 2, color=colour, lw=2)
        for curve in row.curves.values():
            steps, scores = zip(*curve, strict=True)
            (lines[row.variant],) = curves.plot(
                steps, [100 * score for score in scores], ".-", color=colour, lw=1, alpha=0.7
            )
    changes.axvline(0, color="grey", lw=0.8, zorder=0)
    changes.set_yticks(range(len(table.rows)), [row.variant for row in table.rows])
    changes.set(
        xlabel=f"change in test {METRICS[lead]}, points", ylim=(len(table.rows) - 0.5, -0.5)
    )
    curves.set(xlabel="step", ylabel=f"val mIoU on {table.trained_on}, %")
    curves.set_visible(bool(lines))
    for axes in (changes, curves):
        axes.spines[["top", "right"]].set_visible(False)
    return svg_uri(figure)


def study_page(
    study: Study,
    data: dict[str, Prepared],
    tables: list[Table],
    costs: dict[str, Cost],
    failed: list[str],
) -> bytes:
    with drawing():
        figures = [_figure(table) for table in tables]
    return render(
        "study.html",
        title=study.title,
        study=study,
        data=data,
        tables=list(zip(tables, figures, strict=True)),
        costs=cost_rows(costs),
        first_cost=next(iter(costs.values()), None),
        failed=failed,
        names=METRICS,
        shown=shown,
    )
