"""From a path to a Dataset, whatever its layout."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

from mansard.datasets.area import blocks_within
from mansard.datasets.dataset import WHOLE, Dataset, Sample
from mansard.datasets.findings import Findings
from mansard.datasets.layouts import files_of, read_layout
from mansard.datasets.relabelling import apply_rules
from mansard.datasets.rules import load_rules, own_rules
from mansard.datasets.split_lists import splits_of
from mansard.errors import MansardError
from mansard.imagery.ground import check_gsd
from mansard.models.card import Source

MAX_WARNINGS_SHOWN = 10

log = logging.getLogger(__name__)


def read_dataset(
    path: Path,
    classes: str | Path | None = None,
    gsd: float | None = None,
    area: str | Path | None = None,
    use_lists: bool = True,
) -> Dataset:
    """Refuse a dataset that has a fault, and log how any other was read."""
    dataset = inspect_dataset(path, classes, gsd, area, use_lists)
    dataset.findings.refuse_faults()
    log.info("%s.", dataset)
    warnings = dataset.findings.warnings
    for warning in warnings[:MAX_WARNINGS_SHOWN]:
        log.warning("Warning: %s", warning)
    if len(warnings) > MAX_WARNINGS_SHOWN:
        log.warning("`mansard dataset check` lists all %d warnings.", len(warnings))
    return dataset


def inspect_dataset(
    path: Path,
    classes: str | Path | None,
    gsd: float | None,
    area: str | Path | None,
    use_lists: bool = True,
) -> Dataset:
    """What can be read of a dataset, with what cannot in its findings."""
    check_gsd(gsd)
    if not path.exists():
        raise MansardError(f"{path} does not exist. Give the dataset's folder.")
    root, findings = path if path.is_dir() else path.parent, Findings()
    files = files_of(path)
    rules = own_rules(root, files) + ([load_rules(classes)] if classes is not None else [])
    dataset, area = read_layout(path, root, files, rules, area, findings)
    if not dataset.samples:
        if findings.faults:
            return dataset
        raise MansardError(f"{path} holds no image that has labels.")

    for given in rules:
        dataset = apply_rules(dataset, given)
        name, terms = given.source or dataset.source.name, given.terms or dataset.source.terms
        dataset = replace(dataset, source=Source(name=name, terms=terms))
    stated = next((r.metres_per_pixel for r in reversed(rules) if r.metres_per_pixel), None)
    gsd = stated or gsd or dataset.gsd
    samples = _named([replace(s, picture=s.picture.with_gsd(gsd)) for s in dataset.samples])
    # A folder's lists name all of its images, and not those of one file in it.
    splits = splits_of(root, samples, findings, use_lists and path.is_dir())
    dataset = replace(dataset, samples=samples, splits=splits)
    if area is not None and area != WHOLE:
        dataset = dataset.with_samples(blocks_within(samples, Path(area)))
    _check_whole(dataset)
    return dataset


def _named(samples: list[Sample]) -> list[Sample]:
    """By their stems, with their folders in front wherever two would share a name."""
    counts = Counter(sample.place[-1].casefold() for sample in samples)
    taken: set[str] = set()
    named = []
    for sample in samples:
        name = sample.place[-1].strip()
        if counts[sample.place[-1].casefold()] > 1:
            name = "_".join(filter(None, (sample.split, *sample.place))).strip()
        while name.casefold() in taken:
            name += "+"
        taken.add(name.casefold())
        named.append(replace(sample, name=name))
    return named


def _check_whole(dataset: Dataset) -> None:
    if dataset.aerial and (loose := [s for s in dataset.samples if not s.picture.aerial]):
        dataset.findings.faults.append(
            f"{loose[0].picture.path} has no CRS, unlike other images of the set. "
            "Give its pixel size: --gsd METRES."
        )
    present = dataset.present
    if absent := [entry.name for entry in dataset.classes if entry.id not in present]:
        dataset.findings.warnings.append(
            f"The labels in {dataset.root} have no pixels of: {', '.join(absent)}."
        )
