"""The page of `evaluate`."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mansard.classes import IGNORED, ClassTable, ids_by_key, name_key
from mansard.datasets.dataset import Dataset
from mansard.models.share_errors import ShareErrors
from mansard.report.findings import findings
from mansard.report.pages import jpeg_uri, render, tinted
from mansard.scoring.buildings import building_ids
from mansard.scoring.diagnosis import LEAST_CONFUSION, TIERS, Example
from mansard.scoring.intervals import LEAST_GROUPS
from mansard.scoring.splits import Assessment, Change
from mansard.tiling import Box

# Told apart with any colour vision.
RIGHT, INVENTED, MISSED = (0, 158, 115), (255, 150, 0), (70, 120, 255)
MAX_MATRIX_CLASSES = 40


@dataclass(frozen=True)
class Subject:
    """One model, or one set of predictions."""

    name: str
    about: dict[str, str]
    assessment: Assessment
    share_errors: ShareErrors | None
    """As measured here."""
    stated_errors: ShareErrors | None
    """As the model's folder has them."""
    share_coverage: dict[str, float]
    changes: tuple[Change, dict[str, Change]] | None


def _pixels(example: Example) -> NDArray[np.uint8]:
    box, (height, width) = example.glimpse.box, example.glimpse.truth.shape
    down, across = box.shape[0] / height, box.shape[1] / width
    top, left = round(box.top / down), round(box.left / across)
    with closing(example.sample.picture.open(example.sample.part)) as image:
        limit = round(image.shape[0] / down - 0.499), round(image.shape[1] / across - 0.499)
        cells = Box(top, left, top + height, left + width).within(limit)
        pixels, _ = image.read(cells, (down, across))
    return np.asarray(cv2.resize(pixels, (width, height)), np.uint8)


def _panels(example: Example, class_id: int, classes: ClassTable) -> list[str]:
    """The image, the truth, the prediction, and one class's errors."""
    pixels, (_, truth, predicted) = _pixels(example), example.glimpse
    errors = np.dstack([cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) // 2 + 20] * 3).astype(np.uint8)
    true, guessed = truth == class_id, predicted == class_id
    for colour, where in (
        (RIGHT, true & guessed),
        (INVENTED, guessed & ~true),
        (MISSED, true & ~guessed),
    ):
        errors[where & (truth != IGNORED)] = colour
    views = pixels, tinted(pixels, truth, classes), tinted(pixels, predicted, classes), errors
    return [jpeg_uri(view, 85) for view in views]


def _galleries(found: Assessment, classes: ClassTable) -> dict[str, list[tuple[Any, list[str]]]]:
    names = [weak.name for weak in found.diagnosis.bottlenecks]
    if found.buildings:
        names += [classes[class_id].name for class_id in building_ids(classes)[:1]]
    ids = ids_by_key(classes)
    return {
        name: [(e.facts, _panels(e, ids[name_key(name)], classes)) for e in found.examples[name]]
        for name in dict.fromkeys(names)
    }


def evaluation_page(data: Dataset, split: str, caveat: str, subjects: list[Subject]) -> bytes:
    classes, first = data.classes, subjects[0].assessment
    scored = [entry for entry in classes if first.scores.classes[entry.name].iou is not None]
    largest = sorted(scored, key=lambda entry: -first.scores.classes[entry.name].pixels)
    names = " and ".join(subject.name for subject in subjects)
    return render(
        "evaluation.html",
        title=f"{names} on {data.source.name}",
        data=data,
        split=split,
        images=len(first.by_image),
        caveat=caveat,
        findings=findings({s.name: s.assessment for s in subjects}, classes),
        subjects=[(subject, _galleries(subject.assessment, classes)) for subject in subjects],
        matrix_classes=sorted(largest[:MAX_MATRIX_CLASSES], key=lambda entry: entry.id),
        colours={"right": RIGHT, "invented": INVENTED, "missed": MISSED},
        tiers=TIERS,
        least_confusion=LEAST_CONFUSION,
        least_groups=LEAST_GROUPS,
    )
