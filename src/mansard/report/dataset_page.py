"""The page of `dataset check`."""

from typing import Any

import numpy as np

from mansard.datasets.checking import Duplicate, Look, sheet_samples, thumbnail
from mansard.datasets.dataset import WHOLE, Dataset, Sample
from mansard.report.pages import jpeg_uri, render, tinted

MAX_LISTED = 500
MAX_PAIRS = 24


def _balance(dataset: Dataset, looks: list[Look]) -> dict[str, dict[str, Any]]:
    """For each split: its images, and each class's share of its pixels and number of images."""
    pixels = {look.sample: look.class_pixels for look in looks}
    columns = {}
    for name, samples in (dataset.splits or {WHOLE: dataset.samples}).items():
        counts = np.reshape(
            [pixels[s] for s in samples if s in pixels], (-1, len(dataset.classes) + 1)
        )
        columns[name] = {
            "total": len(samples),
            "shares": counts.sum(axis=0) / max(counts.sum(), 1),
            "images": (counts > 0).sum(axis=0),
        }
    return columns


def dataset_page(dataset: Dataset, looks: list[Look], duplicates: list[Duplicate]) -> bytes:
    homes = {sample: name for name, samples in dataset.splits.items() for sample in samples}

    def card(sample: Sample) -> tuple[Sample, dict[str, str]]:
        pixels, ids = thumbnail(sample)
        return sample, {
            "name": sample.name,
            "split": homes.get(sample, ""),
            "plain": jpeg_uri(pixels),
            "tinted": jpeg_uri(tinted(pixels, ids, dataset.classes)),
        }

    sheet, pairs = sheet_samples(looks) if looks else [], duplicates[:MAX_PAIRS]
    shown = dict.fromkeys([*sheet, *(sample for pair in pairs for sample in pair.samples)])
    cards = dict(dataset.findings.map(card, shown))
    return render(
        "dataset.html",
        title=f"Check of {dataset.root.resolve().name}",
        dataset=dataset,
        faults=list(dict.fromkeys(dataset.findings.faults)),
        warnings=dataset.findings.warnings,
        max_listed=MAX_LISTED,
        balance=_balance(dataset, looks),
        duplicates=len(duplicates),
        pairs=[[cards[s] for s in pair.samples if s in cards] for pair in pairs],
        sheet=[cards[sample] for sample in sheet if sample in cards],
    )
