"""Masks that any tool predicted for a dataset's images."""

from dataclasses import replace
from pathlib import Path

from mansard.classes import IGNORED, ids_by_key, name_key
from mansard.datasets import coding
from mansard.datasets.dataset import UNCHANGED, Dataset, Sample
from mansard.datasets.findings import Findings
from mansard.datasets.legend import Legend
from mansard.datasets.listing import list_files, locate
from mansard.datasets.masks import MaskFile, MaskLabel, scan_mask
from mansard.datasets.pictures import SUFFIXES
from mansard.datasets.rules import own_rules
from mansard.errors import MansardError


def _paths(folder: Path, files: list[Path], samples: list[Sample]) -> list[Path]:
    found: dict[str, list[Path]] = {}
    for path in files:
        if path.suffix.lower() in SUFFIXES and path.parent.name != "JPEGImages":
            where = locate(path, folder)
            flat = "_".join(filter(None, (where.split, *where.place)))
            for name in {path.stem, where.place[-1], flat}:
                found.setdefault(name, []).append(path)
    paths = []
    for sample in samples:
        masks = found.get(sample.name) or found.get(sample.picture.path.stem)
        if not masks:
            raise MansardError(f"{sample.picture.path} has no mask of the same name in {folder}.")
        if len(masks) > 1:
            raise MansardError(f"{masks[0]} and {masks[1]} share a name. Remove one.")
        paths.append(masks[0])
    return paths


def _legend(dataset: Dataset, folder: Path, files: list[Path], masks: list[MaskFile]) -> Legend:
    """The folder's own classes, or else the labels' coding, or else the class table's ids."""
    if lists := [rules for rules in own_rules(folder, files) if rules.classes]:
        own, ids = lists[0].legend(), ids_by_key(dataset.classes)
        known = {
            entry.id: ids[key] for entry in own.classes if (key := name_key(entry.name)) in ids
        }
        return Legend(
            str(dataset.root),
            dataset.classes,
            {code: known[old] for code, old in own.values.items() if old in known},
            {code: known[old] for code, old in own.colours.items() if old in known},
        )
    table = Legend(
        str(dataset.root),
        dataset.classes,
        {entry.id: entry.id for entry in dataset.classes},
        {entry.colour: entry.id for entry in dataset.classes},
    )
    fitting = [way for way in (dataset.legend, table) if way and coding.explains(way, masks)]

    def ignored_codes(legend: Legend) -> int:
        return sum(
            [*ids.values()].count(IGNORED) for ids in coding.decode(masks, legend, Findings())
        )

    # Cityscapes' train ids are all valid label ids too, but of classes that it ignores.
    return min(fitting, key=ignored_codes, default=dataset.legend or table)


def read_predictions(dataset: Dataset, samples: list[Sample], folder: Path) -> list[Sample]:
    """The same samples, each with its predicted mask for a label."""
    if not folder.is_dir():
        raise MansardError(f"{folder} is not a folder. Give the folder of predicted masks.")
    findings, files = Findings(), list_files(folder)
    masks = list(findings.map(scan_mask, _paths(folder, files, samples)))
    decoded = coding.decode(masks, _legend(dataset, folder, files, masks), findings)
    if findings.faults:
        raise MansardError(findings.faults[0])
    return [
        replace(
            sample, label=MaskLabel(mask.path, ids, mask.turn_for(sample.picture)), lookup=UNCHANGED
        )
        for sample, mask, ids in zip(samples, masks, decoded, strict=True)
    ]
