"""`mansard study`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from mansard.api.arguments import AnyPath, as_name, as_path, optional_path
from mansard.errors import MansardError, require_train_extra
from mansard.imagery.staging import exclusive, refuse_to_replace_folder, staged_folder, writing
from mansard.runtimes.loading import Device, choose_device
from mansard.studies.definition import load_study
from mansard.studies.scales import Scale
from mansard.studies.splits import prepare
from mansard.workers import Progress, launched_processes, no_progress

if TYPE_CHECKING:
    from mansard.studies.estimating import Estimate
    from mansard.studies.statistics import Table

REPORT, RUNS, FAILURES = "report.html", "runs", "failures.txt"


@dataclass(frozen=True)
class StudyResult:
    path: Path
    report: Path | None = None
    tables: "list[Table]" = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    """For each run that failed, a line that names it and says why."""
    estimates: "list[Estimate]" = field(default_factory=list)
    """From a dry run."""


def study(
    file: AnyPath,
    output: AnyPath,
    *,
    data: AnyPath | None = None,
    scale: Scale | None = None,
    dry_run: bool = False,
    device: Device = "auto",
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> StudyResult:
    """Train and test every variant of a study file, or of a built-in study, and tabulate them.

    `data` is the folder that the datasets' paths start from. Runs that are in `output`
    already, with the same settings and data, are not done again.
    """
    require_train_extra("A study")
    if scale not in (None, *get_args(Scale)):
        raise MansardError(f"Unknown scale {scale!r}. Use one of: {', '.join(get_args(Scale))}.")
    if launched_processes() > 1:
        raise MansardError("A study runs in one process. Start it without a launcher.")
    plan, folder = load_study(as_name(file), scale, optional_path(data)), as_path(output)
    prepared = {name: prepare(given, plan.data_root) for name, given in plan.file.datasets.items()}

    from mansard.report.study_page import study_page
    from mansard.studies.conducting import conduct, costs_of, estimates_of
    from mansard.studies.runs import trials_of
    from mansard.studies.statistics import tables_of
    from mansard.studies.tables import FILES, write_tables

    trials, chosen = trials_of(plan, prepared, folder / RUNS), choose_device(device)
    if dry_run:
        return StudyResult(folder, estimates=estimates_of(plan, trials, chosen))
    # The tables of a study in which runs failed are not finished ones.
    refuse_to_replace_folder(folder, overwrite or (folder / FAILURES).exists(), (*FILES, REPORT))
    if not overwrite and (stale := [trial for trial in trials if trial.is_stale]):
        raise MansardError(
            f"{stale[0].folder} holds a run with other settings or data. Give another output, or "
            "add --overwrite to do such runs again."
        )
    with exclusive(folder / RUNS, folder):
        results, failed = conduct(plan, trials, chosen, progress)
        if not results:
            raise MansardError(f"Every run failed. {failed[0]}")
        costs = costs_of(plan, [trial for trial, _ in results], folder / RUNS, chosen)
        tables = tables_of(plan, results)
        with staged_folder(folder, drop=[FAILURES]) as draft, writing(folder):
            write_tables(draft, tables, results, costs)
            (draft / REPORT).write_bytes(study_page(plan, prepared, tables, costs, failed))
            if failed:
                (draft / FAILURES).write_text("\n".join(failed), encoding="utf-8", errors="replace")
    return StudyResult(folder, folder / REPORT, tables, failed)
