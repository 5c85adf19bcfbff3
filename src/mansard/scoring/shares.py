"""Measuring the errors of shares, and checking intervals against the truth."""

import math

import numpy as np
from numpy.typing import NDArray

from mansard.classes import ClassTable, name_key
from mansard.models.share_errors import ShareError, ShareErrors
from mansard.scoring.confusion import PREDICTED, TRUE, Counts
from mansard.scoring.intervals import student_t
from mansard.scoring.splits import Assessment

LEAST_IMAGES = 5
LEAST_FREEDOM = 2


def _shares(by_image: Counts) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """True and predicted (images, classes), of each image's labelled pixels."""
    by_image = by_image[by_image[:, TRUE].any(1)]
    totals = by_image[:, TRUE].sum(1, keepdims=True)
    return by_image[:, TRUE] / totals, by_image[:, PREDICTED] / totals


def share_errors(found: Assessment, classes: ClassTable, data: str) -> ShareErrors | None:
    """A class that the labels never show has none: they cannot say how much of it is missed."""
    true, predicted = _shares(found.by_image)
    if (count := len(true)) < LEAST_IMAGES:
        return None
    errors, roots = predicted - true, np.sqrt(predicted) - np.sqrt(true)
    # Frames of one video err alike, so what is known grows with the groups and not the images.
    factor = student_t(max(found.groups - 1, LEAST_FREEDOM)) * math.sqrt(1 + 1 / found.groups)
    measured = {
        entry.name: ShareError(
            bias=errors[:, entry.id].mean(),
            spread=errors[:, entry.id].std(ddof=1),
            root_bias=roots[:, entry.id].mean(),
            root_margin=factor * roots[:, entry.id].std(ddof=1),
        )
        for entry in classes
        if true[:, entry.id].any()
    }
    return ShareErrors(measured_on=data, images=count, classes=measured)


def share_coverage(by_image: Counts, classes: ClassTable, errors: ShareErrors) -> dict[str, float]:
    """For each class, the part of the images whose true share lies in its interval."""
    true, predicted = _shares(by_image)
    known, coverage = {name_key(name): error for name, error in errors.classes.items()}, {}
    for entry in classes:
        if error := known.get(name_key(entry.name)):
            low, high = np.transpose([error.interval(share) for share in predicted[:, entry.id]])
            inside = (low <= true[:, entry.id]) & (true[:, entry.id] <= high)
            coverage[entry.name] = float(inside.mean())
    return coverage
