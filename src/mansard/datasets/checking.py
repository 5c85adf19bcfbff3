"""Looking at every sample: class balance, near-duplicates, and small pictures."""

import itertools
import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from mansard.classes import IGNORED
from mansard.datasets.dataset import Dataset, Sample
from mansard.datasets.groups import group_samples
from mansard.tiling import Box
from mansard.workers import Progress

THUMBNAIL_SIDE = 240
SHEET_SIZE = 120
SIGNATURE_SIDE = 24
LEAST_LIKENESS = 0.93
FEATURELESS = 0.5  # grey levels of fine detail, as a standard deviation
BLOCK = 2048


@dataclass(frozen=True)
class Look:
    sample: Sample
    class_pixels: NDArray[np.int64]
    """One count for each class, and then that of ignored pixels."""
    signature: NDArray[np.float32]


def thumbnail(sample: Sample) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """RGB (H, W, 3) and class ids (H, W)."""
    with sample.open() as opened:
        shape = opened.image.shape
        zoom = min(1, THUMBNAIL_SIDE / max(shape))
        box = Box(0, 0, *(math.ceil(length * zoom) for length in shape))
        scale = shape[0] / box.bottom, shape[1] / box.right
        pixels, valid = opened.image.read(box, scale)
        return pixels, np.where(valid, opened.ids(box, scale), np.uint8(IGNORED))


def _signature(pixels: NDArray[np.uint8], valid: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Unit length. Broad shading is taken out, as every street has sky above and road below."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    grey[~valid] = grey[valid].mean() if valid.any() else 0
    small = cv2.resize(grey, (SIGNATURE_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    detail = np.asarray(small - cv2.GaussianBlur(small, (0, 0), 1.5), np.float32).ravel()
    return detail / np.linalg.norm(detail) if detail.std() > FEATURELESS else 0 * detail


def look_at_all(dataset: Dataset, progress: Progress) -> list[Look]:
    def look(sample: Sample) -> Look:
        counts = np.zeros(IGNORED + 1, np.int64)
        with sample.open() as opened:
            height, width = opened.image.shape
            for box in Box(0, 0, height, width).split(1024, 4096):
                ids = opened.ids(box)
                ids[~opened.image.valid(box)] = IGNORED
                counts += cv2.calcHist([ids], [0], None, [256], [0, 256]).astype(np.int64).ravel()
            side = 4 * SIGNATURE_SIDE
            small = opened.image.read(Box(0, 0, side, side), (height / side, width / side))
        return Look(sample, counts[[*range(len(dataset.classes)), IGNORED]], _signature(*small))

    looks = []
    for result in dataset.findings.map(look, dataset.samples):
        looks.append(result)
        progress(len(looks) / len(dataset.samples), result.sample.name)
    return looks


@dataclass(frozen=True)
class Duplicate:
    samples: tuple[Sample, Sample]
    splits: tuple[str, str]
    likeness: float


def near_duplicates(dataset: Dataset, looks: list[Look]) -> list[Duplicate]:
    """For each image, the most alike in each earlier split, if it is nearly the same."""
    signatures = {look.sample: look.signature for look in looks}
    splits = {name: [s for s in split if s in signatures] for name, split in dataset.splits.items()}
    found = []
    for (one, ones), (other, others) in itertools.combinations(splits.items(), 2):
        if not ones or not set(ones).isdisjoint(others):
            continue
        known = np.stack([signatures[sample] for sample in ones])
        for start in range(0, len(others), BLOCK):
            block = others[start : start + BLOCK]
            likeness = np.stack([signatures[sample] for sample in block]) @ known.T
            for sample, row in zip(block, likeness, strict=True):
                if row.max() >= LEAST_LIKENESS:
                    found.append(
                        Duplicate((ones[row.argmax()], sample), (one, other), float(row.max()))
                    )
    return sorted(found, key=lambda duplicate: -duplicate.likeness)


def _straddling(dataset: Dataset) -> list[tuple[list[Sample], list[str]]]:
    """Groups whose names say that they are one place, and the splits that they lie in."""
    homes = {s: name for name in ("train", "val", "test") for s in dataset.splits.get(name, ())}
    groups = group_samples(list(homes))
    spread = [(group, list(dict.fromkeys(homes[sample] for sample in group))) for group in groups]
    # Where every name is of one series, such as 0.png and 1.png, names say nothing.
    return [item for item in spread if len(item[1]) > 1] if len(groups) > 1 else []


def warn_of_leaks(dataset: Dataset, duplicates: list[Duplicate]) -> None:
    if duplicates:
        (one, other), (one_split, other_split) = duplicates[0].samples, duplicates[0].splits
        dataset.findings.warnings.append(
            f"{len(duplicates):,} image(s) have a near-duplicate in another split, such as "
            f"{one.name} in {one_split} and {other.name} in {other_split}."
        )
    if groups := _straddling(dataset):
        samples, splits = groups[0]
        dataset.findings.warnings.append(
            f"By their names, {len(groups):,} panorama(s), video(s) or scene(s) lie in several "
            f"splits. That of {samples[0].name} is in {' and '.join(splits)}."
        )


def sheet_samples(looks: list[Look]) -> list[Sample]:
    """The one with the most of each class, and others spread evenly."""
    pixels = np.stack([look.class_pixels for look in looks])
    best = set(pixels.argmax(axis=0)[: SHEET_SIZE // 2].tolist())
    spread = np.linspace(0, len(looks) - 1, SHEET_SIZE - len(best)).round().astype(int)
    return [looks[index].sample for index in sorted(best | set(spread.tolist()))]
