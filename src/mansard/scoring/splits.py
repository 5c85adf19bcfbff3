"""Scoring a split, on the truth's own pixels."""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mansard.classes import ClassTable
from mansard.datasets.dataset import Sample
from mansard.datasets.groups import group_samples
from mansard.errors import MansardError
from mansard.models.card import Card
from mansard.runtimes.predictor import Predictor
from mansard.scoring.buildings import BuildingScores, building_rates, building_scores
from mansard.scoring.confusion import (
    Confusion,
    Counts,
    Interval,
    Scores,
    class_rates,
    overall_rates,
)
from mansard.scoring.diagnosis import Diagnoser, Diagnosis, Example
from mansard.scoring.images import tally_image
from mansard.scoring.intervals import LEAST_GROUPS, intervals, resampled
from mansard.scoring.predicting import Predict, by_model
from mansard.workers import Progress, core_count, no_progress, ordered_map

SMALL_SIDE = 4096
MAX_THREADS = 5


@dataclass(frozen=True)
class Assessment:
    scores: Scores
    buildings: BuildingScores | None
    diagnosis: Diagnosis
    examples: dict[str, list[Example]]
    groups: int
    by_image: Counts
    resamples: Counts | None


@dataclass(frozen=True)
class Change:
    """Of a model's IoU from the first model's."""

    iou: float
    interval: Interval | None


def assess(
    samples: list[Sample],
    classes: ClassTable,
    predict: Predict,
    progress: Progress = no_progress,
    thorough: bool = True,
) -> Assessment:
    """Without `thorough` there are no boundaries, buildings, examples or intervals."""
    # A small image is a window or two, too few to keep the runtime's streams busy.
    small = all(max(sample.picture.shape) <= SMALL_SIDE for sample in samples)
    threads = min(core_count() + 1, MAX_THREADS) if small else 1
    total, diagnoser, counts, matches = Confusion(classes), Diagnoser(classes), {}, {}
    one = partial(tally_image, classes=classes, predict=predict, thorough=thorough)
    with closing(ordered_map(one, samples, threads, ahead=threads - 1)) as tallies:
        for done, (sample, tally) in enumerate(zip(samples, tallies, strict=True), 1):
            total.matrix += tally.confusion.matrix
            counts[sample] = tally.counts
            if tally.matches is not None:
                matches[sample] = tally.matches
            diagnoser.add(sample, tally)
            progress(done / len(samples), sample.name)
    if not total.matrix.any():
        raise MansardError(
            f"{samples[0].picture.path.parent} has nothing to score: "
            "every pixel is no-data or ignored."
        )

    by_image = np.array([*counts.values()])
    scores, resamples = total.scores(by_image.sum(0)), None
    buildings = building_scores(np.sum([*matches.values()], 0)) if matches else None
    groups = group_samples([sample for sample in samples if counts[sample].any()])
    if thorough and len(groups) >= LEAST_GROUPS:
        resamples = resampled(np.array([sum(counts[s] for s in group) for group in groups]))
        scores = _with_intervals(scores, resamples, len(groups))
        if buildings:
            drawn = resampled(np.array([sum(matches[s] for s in group) for group in groups]))
            buildings = replace(buildings, intervals=intervals(building_rates(drawn), len(groups)))
    diagnosis = diagnoser.diagnosis(scores)
    return Assessment(
        scores, buildings, diagnosis, diagnoser.examples, len(groups), by_image, resamples
    )


def _with_intervals(scores: Scores, resamples: Counts, groups: int) -> Scores:
    rates = class_rates(resamples)
    classes = {
        name: replace(
            entry, intervals=intervals({k: r[:, index] for k, r in rates.items()}, groups)
        )
        for index, (name, entry) in enumerate(scores.classes.items())
    }
    return replace(scores, classes=classes, intervals=intervals(overall_rates(resamples), groups))


def validate(
    samples: list[Sample], classes: ClassTable, predictor: Predictor, card: Card
) -> Assessment:
    return assess(samples, classes, by_model(samples, classes, predictor, card), thorough=False)


def changes(first: Assessment, other: Assessment) -> tuple[Change, dict[str, Change]]:
    """In the mean and in each class, with intervals from the same draws of groups."""
    drawn = {}
    if first.resamples is not None and other.resamples is not None:
        before, after = (
            np.column_stack([class_rates(r)["iou"], overall_rates(r)["miou"]])
            for r in (first.resamples, other.resamples)
        )
        drawn = intervals({str(i): d for i, d in enumerate((after - before).T)}, first.groups)
    by_class = {
        name: Change(new - old, drawn.get(str(index)))
        for index, name in enumerate(first.scores.classes)
        if (old := first.scores.classes[name].iou) is not None
        and (new := other.scores.classes[name].iou) is not None
    }
    mean = other.scores.miou - first.scores.miou
    return Change(mean, drawn.get(str(len(first.scores.classes)))), by_class
