"""Running all of a study's trials, of which any may fail and any may be done already."""

import json
import logging
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from mansard.errors import MansardError
from mansard.imagery.staging import digest_of, staged, writing
from mansard.studies.cost import Cost
from mansard.studies.definition import Study
from mansard.studies.estimating import Estimate, estimate_minutes, measure_cost
from mansard.studies.runs import Outcome, Trial, run_trial
from mansard.workers import Progress, part_of

log = logging.getLogger(__name__)


def _reason(error: Exception) -> str:
    said = " ".join(str(error).split())[:400]
    return said if isinstance(error, MansardError) else f"{type(error).__name__}: {said}"


def conduct(
    study: Study, trials: list[Trial], device: str, progress: Progress
) -> tuple[list[tuple[Trial, Outcome]], list[str]]:
    """The outcomes, and a line for each trial that failed."""
    outcomes, failures = [trial.stored() for trial in trials], []
    waiting = [index for index, outcome in enumerate(outcomes) if outcome is None]
    if len(waiting) < len(trials):
        log.info("%d of %d runs are done already.", len(trials) - len(waiting), len(trials))
    for number, index in enumerate(waiting):
        log.info("Run %d of %d: %s.", number + 1, len(waiting), trial := trials[index])
        try:
            report = part_of(progress, number, len(waiting))
            outcomes[index] = run_trial(trial, study.file.keep_models, device, report)
        except Exception as error:  # noqa: BLE001  a user's own network may raise anything
            failures.append(f"{trial}: {_reason(error)}")
            log.warning("That run failed: %s", _reason(error))
    return [(t, o) for t, o in zip(trials, outcomes, strict=True) if o], failures


def costs_of(study: Study, trials: list[Trial], folder: Path, device: str) -> dict[str, Cost]:
    """By variant. They are kept in `folder`, and variants of one network share a measurement."""
    costs: dict[str, Cost] = {}
    for trial in trials:
        recipe, settings = trial.variant.recipe, study.file.profile
        if recipe and settings and trial.variant.name not in costs:
            classes = len(trial.data[trial.dataset].dataset.classes)
            own = trial.key if recipe.builder else None
            key = digest_of([], recipe.architecture, own, recipe.window, classes, settings, device)
            if not (path := folder / f"cost-{key[:16]}.json").exists():
                log.info("Profiling %s.", trial.variant.name)
                cost = measure_cost(trial, recipe, settings, device)
                with staged(path) as draft, writing(path):
                    draft.write_text(json.dumps(asdict(cost)), encoding="utf-8")
            costs[trial.variant.name] = Cost(**json.loads(path.read_bytes()))
    return costs


def estimates_of(study: Study, trials: list[Trial], device: str) -> list[Estimate]:
    waiting = [trial for trial in trials if trial.stored() is None]
    counts = Counter((trial.variant.name, trial.dataset) for trial in waiting)
    return [
        Estimate(*key, counts[key], estimate_minutes(trial, recipe, study.file.keep_models, device))
        for key, trial in {(t.variant.name, t.dataset): t for t in waiting}.items()
        if (recipe := trial.variant.recipe)
    ]
