"""A study's results as CSV files and as LaTeX."""

import re
from collections.abc import Iterator
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

from mansard.studies.cost import Cost
from mansard.studies.runs import Outcome, Trial
from mansard.studies.statistics import Estimate, Table
from mansard.text import write_csv

FILES = ("results.csv", "runs.csv", "classes.csv", "interactions.csv", "curves.csv", "tables.tex")
METRICS = {
    "building_iou": "building IoU",
    "miou": "mIoU",
    "mdice": "mDice",
    "macc": "mAcc",
    "oa": "OA",
    "mprecision": "mPrecision",
    "mboundary_iou": "boundary IoU",
    "mhd95": "mHD95",
    "building_f1": "per-building F1",
}
PLACE = ("variant", "trained_on", "tested_on")
ENDINGS = ("", "_std", "_change", "_change_low", "_change_high")
_TEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_TEX |= {
    "±": r"$\pm$",
    "×": r"$\times$",
    "λ": r"$\lambda$",
    "<": "$<$",
    ">": "$>$",
    "[": "{[}",
    "]": "{]}",
}


def shown(found: Estimate | None, metric: str = "", change: bool = False) -> str:
    """In percent, or pixels for HD95: a mean ± its deviation, or a change with its interval."""
    if found is None:
        return "-"
    factor = 1 if metric == "mhd95" else 100
    if change:
        low, high = (factor * end for end in found.interval or (0, 0))
        return f"{factor * found.mean:+.2f}" + f" ({low:+.2f} to {high:+.2f})" * bool(
            found.interval
        )
    spread = "" if found.deviation is None else f" ± {factor * found.deviation:.2f}"
    return f"{factor * found.mean:.2f}{spread}"


def _with_interval(found: Estimate | None) -> tuple[Any, ...]:
    return (found.mean, *(found.interval or (None, None))) if found else (None,) * 3


def _cells(mean: Estimate | None, change: Estimate | None) -> tuple[Any, ...]:
    return (mean and mean.mean, mean and mean.deviation, *_with_interval(change))


def _result_rows(tables: list[Table], metrics: list[str], costs: dict[str, Cost]) -> Iterator[Any]:
    for table in tables:
        for row in table.rows:
            lead, cost = row.metrics["miou"], costs.get(row.variant)
            yield (
                *(row.variant, table.trained_on, table.tested_on, lead and lead.count),
                *(c for m in metrics for c in _cells(row.metrics.get(m), row.changes.get(m))),
                *(found and found.mean for found in (row.best_step, row.minutes)),
                *(astuple(cost) if cost else [None] * len(fields(Cost))),
            )


def _tex(text: str) -> str:
    return re.sub(
        r"[\\~^±×λ<>\[\]&%$#_{}]", lambda m: _TEX.get(m[0], f"\\{m[0]}"), " ".join(text.split())
    )


def _tabular(caption: str, rows: list[list[str]]) -> str:
    head, *body = (" & ".join(map(_tex, row)) + r" \\" for row in rows)
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{_tex(caption)}}}"]
    lines += [rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}", r"\toprule", head, r"\midrule"]
    return "\n".join([*lines, *body, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])


def cost_rows(costs: dict[str, Cost]) -> list[list[str]]:
    return [
        ["variant", "parameters (M)", "multiply-adds (G)", "latency (ms)", "FPS", "memory (MB)"]
    ] + [
        [
            name,
            f"{c.parameters / 1e6:.2f}",
            f"{c.macs / 1e9:.2f}",
            f"{c.latency_ms:.1f}",
            f"{c.fps:.1f}",
            f"{c.peak_memory_mb:.0f}",
        ]
        for name, c in costs.items()
    ]


def _latex(tables: list[Table], costs: dict[str, Cost]) -> str:
    parts = ["% These tables need \\usepackage{booktabs}.\n"]
    for table in tables:
        lead = table.metrics[0]
        metrics = [m for m in table.metrics if m in (lead, "miou", "mdice", "macc", "oa", "mhd95")]
        rows = [["variant", *map(METRICS.__getitem__, metrics), f"change in {METRICS[lead]}"]] + [
            [
                r.variant,
                *(shown(r.metrics[m], m) for m in metrics),
                shown(r.changes.get(lead), lead, True),
            ]
            for r in table.rows
        ]
        caption = (
            f"Trained on {table.trained_on}, tested on {table.tested_on}. Mean ± deviation over "
            "seeds in %, mHD95 in pixels, and the paired change with its 95% interval."
        )
        parts.append(_tabular(caption, rows))
    if costs:
        parts.append(_tabular("The cost of one image.", cost_rows(costs)))
    return "\n".join(parts)


def write_tables(
    folder: Path, tables: list[Table], results: list[tuple[Trial, Outcome]], costs: dict[str, Cost]
) -> None:
    summary, runs, classes, interactions, curves, latex = (folder / name for name in FILES)
    metrics = [name for name in METRICS if any(name in table.metrics for table in tables)]
    columns = [metric + ending for metric in metrics for ending in ENDINGS]
    headings = (*PLACE, "seeds", *columns, "best_step", "minutes", *(f.name for f in fields(Cost)))
    write_csv(summary, headings, _result_rows(tables, metrics, costs))
    write_csv(
        runs,
        (*PLACE, "seed", *metrics, "best_step", "minutes"),
        (
            (
                t.variant.name,
                t.dataset,
                name,
                t.seed,
                *map(test.metrics.get, metrics),
                o.best_step,
                o.minutes,
            )
            for t, o in results
            for name, test in o.tests.items()
        ),
    )
    write_csv(
        classes,
        (*PLACE, "class", *(f"iou{ending}" for ending in ENDINGS)),
        (
            (r.variant, t.trained_on, t.tested_on, name, *_cells(iou, r.iou_changes.get(name)))
            for t in tables
            for r in t.rows
            for name, iou in r.ious.items()
        ),
    )
    write_csv(
        interactions,
        (*PLACE, "metric", "additive", "actual", "residual", "residual_low", "residual_high"),
        (
            (
                i.variant,
                t.trained_on,
                t.tested_on,
                i.metric,
                i.additive,
                i.actual,
                *_with_interval(i.residual),
            )
            for t in tables
            for i in t.interactions
        ),
    )
    write_csv(
        curves,
        (*PLACE[:2], "seed", "step", "val_miou"),
        ((t.variant.name, t.dataset, t.seed, *point) for t, o in results for point in o.curve),
    )
    latex.write_text(_latex(tables, costs), encoding="utf-8", errors="replace")
