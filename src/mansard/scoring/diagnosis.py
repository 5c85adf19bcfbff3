"""Where a model fails, and in what way (Hg-Mask2Former++, section 2)."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mansard.classes import ClassTable
from mansard.datasets.dataset import Sample
from mansard.scoring.confusion import Scores, number, ratio
from mansard.scoring.images import Glimpse, ImageTally

TIERS = {"high": 0.8, "medium": 0.6, "low": 0.0}
LEAST_CONFUSION = 0.03
BOTTLENECKS, SAMPLES = 5, 3
FOREIGN = "a class that the labels lack"

Kind = Literal["boundary", "region"]


@dataclass(frozen=True)
class Confused:
    truth: str
    predicted: str
    share: float
    """Of the true class's pixels."""
    pixels: int
    boundary_share: float
    kind: Kind


@dataclass(frozen=True)
class WorstSample:
    image: str
    wrong_pixels: int
    missed_pixels: int
    invented_pixels: int
    mistaken_for: str | None
    """What most of the missed pixels were taken for."""
    taken_from: str | None
    """What most of the invented pixels really are."""


@dataclass(frozen=True)
class Bottleneck:
    name: str
    iou: float
    boundary_share: float
    kind: Kind
    mistaken_for: str | None
    taken_from: str | None
    samples: list[WorstSample]


@dataclass(frozen=True)
class Diagnosis:
    tiers: dict[str, list[str]]
    confusion_rates: list[list[float | None]]
    confusions: list[Confused]
    bottlenecks: list[Bottleneck]
    wrong_pixels: int
    boundary_share: float | None
    region_share: float | None
    kind: Kind | None


class Example(NamedTuple):
    facts: WorstSample
    sample: Sample
    glimpse: Glimpse


def _kind(boundary_share: float) -> Kind:
    return "boundary" if boundary_share >= 0.5 else "region"


def _errors(matrix: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.where(np.eye(len(matrix), len(matrix) + 1), 0, matrix)


class Diagnoser:
    """Keeps the few worst samples of each class, as the images pass."""

    def __init__(self, classes: ClassTable) -> None:
        self._classes, self._names = classes, [*(entry.name for entry in classes), FOREIGN]
        self._misplaced = np.zeros((len(classes), len(classes) + 1), np.int64)
        self.examples: dict[str, list[Example]] = {entry.name: [] for entry in classes}

    def _commonest(self, pixels: NDArray[np.int64]) -> str | None:
        return self._names[pixels.argmax()] if pixels.any() else None

    def add(self, sample: Sample, tally: ImageTally) -> None:
        self._misplaced += tally.misplaced
        errors = _errors(tally.confusion.matrix)
        for entry in self._classes:
            missed, invented = errors[entry.id], errors[:, entry.id]
            counts = int(missed.sum()), int(invented.sum())
            if any(counts) and entry.id in tally.glimpses:
                names = self._commonest(missed), self._commonest(invented)
                facts = WorstSample(sample.name, sum(counts), *counts, *names)
                worst = self.examples[entry.name]
                worst.append(Example(facts, sample, tally.glimpses[entry.id]))
                worst.sort(key=lambda example: -example.facts.wrong_pixels)
                del worst[SAMPLES:]

    def diagnosis(self, scores: Scores) -> Diagnosis:
        matrix = np.column_stack([scores.confusion, scores.foreign])
        rates, errors = ratio(matrix, matrix.sum(1, keepdims=True)), _errors(matrix)
        confusions = []
        for true, guess in np.argwhere((rates >= LEAST_CONFUSION) & (errors > 0)):
            pixels, names = int(errors[true, guess]), (self._names[true], self._names[guess])
            slipped = float(self._misplaced[true, guess] / pixels)
            confusions.append(
                Confused(*names, float(rates[true, guess]), pixels, slipped, _kind(slipped))
            )

        ious = {name: s.iou for name, s in scores.classes.items() if s.iou is not None}
        tiers: dict[str, list[str]] = {tier: [] for tier in TIERS}
        for name in sorted(ious, key=lambda name: -ious[name]):
            tiers[next(tier for tier, least in TIERS.items() if ious[name] >= least)].append(name)
        slipped_share = number(ratio(self._misplaced.sum(), errors.sum()))
        return Diagnosis(
            tiers,
            [[number(rate) for rate in row[:-1]] for row in rates],
            sorted(confusions, key=lambda confused: -confused.share),
            self._bottlenecks(scores, ious, errors),
            int(errors.sum()),
            slipped_share,
            None if slipped_share is None else 1 - slipped_share,
            None if slipped_share is None else _kind(slipped_share),
        )

    def _bottlenecks(
        self, scores: Scores, ious: dict[str, float], errors: NDArray[np.int64]
    ) -> list[Bottleneck]:
        """The labelled classes below the high tier, or else the weakest one."""
        flawed = [e for e in self._classes if scores.classes[e.name].pixels and ious[e.name] < 1]
        flawed.sort(key=lambda entry: ious[entry.name])
        weak = [entry for entry in flawed if ious[entry.name] < TIERS["high"]] or flawed[:1]
        found = []
        for entry in weak[:BOTTLENECKS]:
            slipped, wrong = (
                m[entry.id].sum() + m[:, entry.id].sum() for m in (self._misplaced, errors)
            )
            found.append(
                Bottleneck(
                    entry.name,
                    ious[entry.name],
                    float(slipped / wrong),
                    _kind(slipped / wrong),
                    self._commonest(errors[entry.id]),
                    self._commonest(errors[:, entry.id]),
                    [example.facts for example in self.examples[entry.name]],
                )
            )
        return found
