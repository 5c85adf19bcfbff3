"""One confusion matrix for a whole set, and the scores that follow from it."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from mansard.classes import IGNORED, ClassTable


@dataclass(frozen=True)
class ClassScores:
    """Rates as fractions. All are None for a class in neither truth nor prediction."""

    iou: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    pixels: int


@dataclass(frozen=True)
class Scores:
    oa: float
    miou: float
    mprecision: float
    mrecall: float
    mf1: float
    mdice: float
    """Another name for `mf1`."""
    macc: float
    """Another name for `mrecall`."""
    classes: dict[str, ClassScores]
    confusion: list[list[int]]
    """Pixels, with the truth in rows and predictions in columns."""
    foreign: list[int]
    """Each class's pixels that were taken for a class of the model's that the data lacks."""


class Confusion:
    def __init__(self, classes: ClassTable) -> None:
        self._classes = classes
        self.matrix = np.zeros((len(classes), len(classes) + 1), np.int64)
        """The last column is for predictions of a class that is not among these."""

    def add(self, truth: NDArray[np.uint8], predicted: NDArray[np.uint8]) -> None:
        """Count the pixels that are ignored in neither mask."""
        pairs = truth.astype(np.uint16) << 8 | predicted
        counts = np.bincount(pairs.ravel(), minlength=(IGNORED + 1) ** 2).reshape(IGNORED + 1, -1)
        counts[:, IGNORED] = 0
        self.matrix += counts[: len(self.matrix), : len(self.matrix) + 1]

    def _class_scores(self, index: int) -> ClassScores:
        hits = int(self.matrix[index, index])
        true, predicted = int(self.matrix[index].sum()), int(self.matrix[:, index].sum())
        if not true + predicted:
            return ClassScores(None, None, None, None, 0)
        return ClassScores(
            iou=hits / (true + predicted - hits),
            precision=hits / predicted if predicted else 0.0,
            recall=hits / true if true else None,
            f1=2 * hits / (true + predicted),
            pixels=true,
        )

    def scores(self) -> Scores:
        classes = {entry.name: self._class_scores(entry.id) for entry in self._classes}

        def mean(rate: str) -> float:
            values = (getattr(scores, rate) for scores in classes.values())
            return fmean(value for value in values if value is not None)

        return Scores(
            oa=float(self.matrix.trace() / self.matrix.sum()),
            miou=mean("iou"),
            mprecision=mean("precision"),
            mrecall=mean("recall"),
            mf1=mean("f1"),
            mdice=mean("f1"),
            macc=mean("recall"),
            classes=classes,
            confusion=self.matrix[:, :-1].tolist(),
            foreign=self.matrix[:, -1].tolist(),
        )
