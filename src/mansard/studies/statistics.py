"""Means over seeds, paired differences from the baseline, and the interaction of two factors."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from scipy import stats

from mansard.scoring.confusion import Interval
from mansard.scoring.intervals import LEVEL
from mansard.studies.definition import Study, Variant
from mansard.studies.runs import Outcome, Trial

BySeed = dict[int | None, float]


@dataclass(frozen=True)
class Estimate:
    mean: float
    deviation: float | None
    interval: Interval | None
    count: int

    @property
    def verdict(self) -> str:
        """Of a difference."""
        if self.interval is None:
            return "one run"
        return "within noise" if self.interval[0] <= 0 <= self.interval[1] else "beyond noise"


def estimate(values: BySeed) -> Estimate | None:
    if not values:
        return None
    mean, count = statistics.fmean(values.values()), len(values)
    if count == 1:
        return Estimate(mean, None, None, 1)
    deviation = statistics.stdev(values.values())
    margin = float(stats.t.ppf((1 + LEVEL) / 2, count - 1)) * deviation / math.sqrt(count)
    return Estimate(mean, deviation, (mean - margin, mean + margin), count)


def difference(one: BySeed, other: BySeed) -> BySeed:
    """Seed by seed. Predictions from elsewhere have no seed, and pair with every one."""
    seeds = one.keys() & other.keys()
    if one and other and (None in one) != (None in other):
        seeds = (one.keys() | other.keys()) - {None}
    return {s: one.get(s, one.get(None, 0)) - other.get(s, other.get(None, 0)) for s in seeds}


@dataclass(frozen=True)
class Row:
    variant: str
    metrics: dict[str, Estimate | None]
    changes: dict[str, Estimate | None]
    """From the baseline, and empty for it."""
    ious: dict[str, Estimate | None]
    iou_changes: dict[str, Estimate | None]
    best_step: Estimate | None
    minutes: Estimate | None
    curves: dict[int | None, list[tuple[int, float]]]


@dataclass(frozen=True)
class Interaction:
    variant: str
    metric: str
    additive: float
    """The baseline, plus what each factor gains alone."""
    actual: float
    residual: Estimate


@dataclass(frozen=True)
class Table:
    trained_on: str
    tested_on: str
    metrics: list[str]
    """The one to lead with comes first."""
    rows: list[Row]
    interactions: list[Interaction]


class _Outcomes:
    """Of every variant that was trained on one dataset and tested on one."""

    def __init__(self, results: list[tuple[Trial, Outcome]], tested_on: str) -> None:
        self.results, self._tested_on = results, tested_on

    def by_seed(self, variant: str, read: Callable[[Outcome], Any]) -> dict[int | None, Any]:
        values = {t.seed: read(o) for t, o in self.results if t.variant.name == variant}
        return {seed: value for seed, value in values.items() if value is not None}

    def metric(self, variant: str, name: str) -> BySeed:
        return self.by_seed(variant, lambda o: o.tests[self._tested_on].metrics.get(name))

    def iou(self, variant: str, name: str) -> BySeed:
        return self.by_seed(variant, lambda o: o.tests[self._tested_on].ious.get(name))


def _row(found: _Outcomes, name: str, baseline: str, metrics: list[str], classes: list[str]) -> Row:
    def both(
        read: Callable[[str, str], BySeed], keys: list[str]
    ) -> list[dict[str, Estimate | None]]:
        changes = {k: estimate(difference(read(name, k), read(baseline, k))) for k in keys}
        return [{k: estimate(read(name, k)) for k in keys}, {} if name == baseline else changes]

    (means, changes), (ious, iou_changes) = both(found.metric, metrics), both(found.iou, classes)
    return Row(
        name,
        means,
        changes,
        ious,
        iou_changes,
        estimate(found.by_seed(name, lambda outcome: outcome.best_step)),
        estimate(found.by_seed(name, lambda outcome: outcome.minutes)),
        found.by_seed(name, lambda outcome: outcome.curve or None),
    )


def _interactions(study: Study, found: _Outcomes, metrics: list[str]) -> list[Interaction]:
    if not (factors := study.file.factors) or not study.variants[0].recipe:
        return []

    def levels(variant: Variant) -> tuple[Any, ...]:
        return tuple(getattr(variant.recipe, factor) for factor in factors)

    at = {levels(variant): variant.name for variant in reversed(study.variants) if variant.recipe}
    (first, second), results = levels(study.variants[0]), []
    for one, other in reversed(at):
        corners = (first, second), (one, second), (first, other), (one, other)
        if one == first or other == second or not all(corner in at for corner in corners):
            continue
        for metric in metrics:
            neither, only_one, only_other, both = (found.metric(at[c], metric) for c in corners)
            residuals = difference(difference(both, only_one), difference(only_other, neither))
            if residual := estimate(residuals):
                actual = statistics.fmean(both[seed] for seed in residuals)
                results.append(
                    Interaction(at[one, other], metric, actual - residual.mean, actual, residual)
                )
    return results


def tables_of(study: Study, results: list[tuple[Trial, Outcome]]) -> list[Table]:
    pairs = dict.fromkeys(
        (trial.dataset, name) for trial, outcome in results for name in outcome.tests
    )
    tables = []
    for trained_on, tested_on in sorted(pairs, key=lambda pair: pair[0] != pair[1]):
        own = [(t, o) for t, o in results if t.dataset == trained_on and tested_on in o.tests]
        found, example = _Outcomes(own, tested_on), own[0][1].tests[tested_on]
        metrics = sorted(example.metrics, key=lambda name: name != "building_iou")
        rows = [
            _row(found, variant.name, study.variants[0].name, metrics, list(example.ious))
            for variant in study.variants
            if any(trial.variant is variant for trial, _ in own)
        ]
        tables.append(
            Table(trained_on, tested_on, metrics, rows, _interactions(study, found, metrics))
        )
    return tables
