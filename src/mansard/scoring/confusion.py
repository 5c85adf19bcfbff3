"""One confusion matrix for a whole set, and the scores that follow from it."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mansard.classes import IGNORED, ClassTable

EXACT_PIXELS = 2**24  # OpenCV counts in float32

Counts = NDArray[np.float64]
"""(..., 8, classes), with the rows below. Those of several images add up."""
HITS, TRUE, PREDICTED, BAND_BOTH, BAND_EITHER, HD95_SUM, HD95_IMAGES, HD95_UNMATCHED = range(8)
Interval = tuple[float, float]


@dataclass(frozen=True)
class ClassScores:
    """Rates as fractions. All are None for a class in neither truth nor prediction."""

    iou: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    dice: float | None
    """Another name for `f1`."""
    boundary_iou: float | None
    hd95: float | None
    """In the truth's pixels: the mean over the images where both masks have the class."""
    hd95_images: int
    hd95_unmatched: int
    """Images where only one of the masks has the class, so that there is no distance."""
    pixels: int
    intervals: dict[str, Interval] = field(default_factory=dict)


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
    mboundary_iou: float | None
    mhd95: float | None
    classes: dict[str, ClassScores]
    confusion: list[list[int]]
    """Pixels, with the truth in rows and predictions in columns."""
    foreign: list[int]
    """Each class's pixels that were taken for a class of the model's that the data lacks."""
    intervals: dict[str, Interval] = field(default_factory=dict)


def ratio(part: Any, whole: Any) -> NDArray[np.float64]:
    """NaN where there is no whole."""
    return np.asarray(part / np.where(whole > 0, whole, np.nan))


def number(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)


def class_rates(counts: Counts) -> dict[str, NDArray[np.float64]]:
    hits, true, predicted, both, either, distance, images, _ = np.moveaxis(counts, -2, 0)
    f1 = ratio(2 * hits, true + predicted)
    return {
        "iou": ratio(hits, true + predicted - hits),
        "precision": np.where(predicted > 0, ratio(hits, predicted), f1),
        "recall": ratio(hits, true),
        "f1": f1,
        "dice": f1,
        "boundary_iou": ratio(both, either),
        "hd95": ratio(distance, images),
    }


def overall_rates(counts: Counts) -> dict[str, NDArray[np.float64]]:
    with warnings.catch_warnings(action="ignore"):
        means = {f"m{name}": np.nanmean(rate, -1) for name, rate in class_rates(counts).items()}
    totals = counts.sum(-1)
    return means | {"macc": means["mrecall"], "oa": ratio(totals[..., HITS], totals[..., TRUE])}


def pair_counts(
    truth: NDArray[np.uint8], predicted: NDArray[np.uint8], classes: int
) -> NDArray[np.int64]:
    """(classes, classes + 1), of the pixels that are ignored in neither mask."""
    sizes = [classes, min(classes + 1, IGNORED)]
    counts, rows = np.zeros((classes, classes + 1), np.int64), EXACT_PIXELS // truth.shape[1]
    for top in range(0, len(truth), rows):
        pair = [truth[top : top + rows], predicted[top : top + rows]]
        part = cv2.calcHist(pair, [0, 1], None, sizes, [0, sizes[0], 0, sizes[1]])
        counts[:, : sizes[1]] += part.astype(np.int64)
    return counts


class Confusion:
    def __init__(self, classes: ClassTable) -> None:
        self._classes = classes
        self.matrix = np.zeros((len(classes), len(classes) + 1), np.int64)
        """The last column is for predictions of a class that is not among these."""

    def add(self, truth: NDArray[np.uint8], predicted: NDArray[np.uint8]) -> None:
        self.matrix += pair_counts(truth, predicted, len(self._classes))

    def counts(self) -> Counts:
        """With no boundaries measured."""
        counts = np.zeros((HD95_UNMATCHED + 1, len(self._classes)))
        counts[:BAND_BOTH] = self.matrix.diagonal(), self.matrix.sum(1), self.matrix.sum(0)[:-1]
        return counts

    def scores(self, counts: Counts | None = None) -> Scores:
        counts = self.counts() if counts is None else counts
        rates = class_rates(counts)
        classes = {
            entry.name: ClassScores(
                **{name: number(rate[entry.id]) for name, rate in rates.items()},  # type: ignore[arg-type]
                hd95_images=int(counts[HD95_IMAGES, entry.id]),
                hd95_unmatched=int(counts[HD95_UNMATCHED, entry.id]),
                pixels=int(counts[TRUE, entry.id]),
            )
            for entry in self._classes
        }
        means: dict[str, Any] = {name: number(rate) for name, rate in overall_rates(counts).items()}
        return Scores(
            **means,
            classes=classes,
            confusion=self.matrix[:, :-1].tolist(),
            foreign=self.matrix[:, -1].tolist(),
        )
