"""Masks or polygons that any tool predicted for a dataset's images."""

from collections.abc import Set
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from mansard.classes import IGNORED, background_of, ids_by_key, name_key, object_ids
from mansard.datasets import coding, layers
from mansard.datasets.dataset import UNCHANGED, Dataset, Label, Sample
from mansard.datasets.findings import Findings
from mansard.datasets.layers import Layer, one_layer
from mansard.datasets.legend import Legend
from mansard.datasets.listing import list_files, locate
from mansard.datasets.masks import MaskFile, MaskLabel, WarpedLabel, scan_mask
from mansard.datasets.pictures import SUFFIXES, Picture
from mansard.datasets.rules import own_rules
from mansard.datasets.vectors import VectorLabel
from mansard.errors import MansardError


def _paths(
    folder: Path, files: list[Path], samples: list[Sample], suffixes: Set[str]
) -> list[Path]:
    found: dict[str, list[Path]] = {}
    for path in files:
        if path.suffix.lower() in suffixes and path.parent.name != "JPEGImages":
            where = locate(path, folder if folder.is_dir() else folder.parent)
            flat = "_".join(filter(None, (where.split, *where.place)))
            for name in {path.stem, where.place[-1], flat}:
                found.setdefault(name, []).append(path)
    paths = []
    for sample in samples:
        masks = found.get(sample.name) or found.get(sample.picture.path.stem)
        if not masks:
            raise MansardError(
                f"{sample.picture.path} has no prediction of the same name in {folder}."
            )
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
    table = Legend.of(str(dataset.root), dataset.classes)
    fitting = [way for way in (dataset.legend, table) if way and coding.explains(way, masks)]

    def ignored_codes(legend: Legend) -> int:
        return sum(
            [*ids.values()].count(IGNORED) for ids in coding.decode(masks, legend, Findings())
        )

    # Cityscapes' train ids are all valid label ids too, but of classes that it ignores.
    return min(fitting, key=ignored_codes, default=dataset.legend or table)


def _mask_label(mask: MaskFile, ids: dict[float, int], picture: Picture) -> Label:
    if mask.crs and picture.crs and not mask.is_on_grid_of(picture):
        return WarpedLabel(mask.path, ids, picture)
    return MaskLabel(mask.path, ids, mask.turn_for(picture))


def _from_masks(
    dataset: Dataset, samples: list[Sample], root: Path, files: list[Path]
) -> list[Label]:
    findings = Findings()
    # One mosaic can cover many images, and one file needs no name to pair it.
    alone = root.is_file() and (len({s.name for s in samples}) == 1 or samples[0].picture.crs)
    paths = files * len(samples) if alone else _paths(root, files, samples, SUFFIXES)
    masks = list(findings.map(scan_mask, dict.fromkeys(paths)))
    decoded = coding.decode(masks, _legend(dataset, root, files, masks), findings)
    if findings.faults:
        raise MansardError(findings.faults[0])
    by_path = {mask.path: (mask, ids) for mask, ids in zip(masks, decoded, strict=True)}
    return [_mask_label(*by_path[p], s.picture) for p, s in zip(paths, samples, strict=True)]


def _inks(layer: Layer, dataset: Dataset) -> NDArray[np.uint8]:
    """Each polygon's class id. Where the data has one kind of object, its name is no matter."""
    ids, objects = ids_by_key(dataset.classes), object_ids(dataset.classes)
    names = [name_key(str(value)) for value in layer.values]
    if len(objects) == 1 and not any(ids.get(name) == objects[0] for name in names):
        return np.full(len(names), objects[0], np.uint8)
    if unknown := [v for v, name in zip(layer.values, names, strict=True) if name not in ids]:
        raise MansardError(
            f"{layer.path} has polygons whose `class` is {unknown[0]!r}, and the labels' classes "
            f"are {', '.join(entry.name for entry in dataset.classes)}. Rename or remove them."
        )
    return np.array([ids[name] for name in names], np.uint8)


def _from_polygons(dataset: Dataset, samples: list[Sample], paths: list[Path]) -> list[Label]:
    if background_of(dataset.classes) != 0:
        raise MansardError(f"{dataset.root} has no background for polygons to lie on. Give masks.")
    under: dict[Path, list[Sample]] = {}
    for path, sample in zip(paths, samples, strict=True):
        under.setdefault(path, []).append(sample)
    labels = {}
    for path, own in under.items():
        layer = Layer(path, one_layer(path), [sample.picture for sample in own])
        inks = _inks(layer, dataset)
        for sample in own:
            polygons, indexes = layer.on(sample.picture)
            order = np.argsort(-shapely.area(polygons), kind="stable")
            labels[sample] = VectorLabel((path,), polygons[order], inks[indexes][order])
        if not layer.is_empty and not any(len(labels[sample].polygons) for sample in own):
            raise MansardError(f"{path} has no polygon on {own[0].picture.path}. Check its CRS.")
    return [labels[sample] for sample in samples]


def read_predictions(dataset: Dataset, samples: list[Sample], path: Path) -> list[Sample]:
    """The same samples, each labelled by its prediction in a file or a folder."""
    if not path.exists():
        raise MansardError(f"{path} does not exist. Give predicted masks or polygons.")
    files = list_files(path) if path.is_dir() else [path]
    vectors = [file for file in files if file.suffix.lower() in layers.SUFFIXES]
    if not vectors or any(file.suffix.lower() in SUFFIXES for file in files):
        labels = _from_masks(dataset, samples, path, files)
    elif len(vectors) > 1:
        labels = _from_polygons(dataset, samples, _paths(path, files, samples, layers.SUFFIXES))
    elif len({sample.name for sample in samples}) > 1 and not all(s.picture.crs for s in samples):
        raise MansardError(
            f"{dataset.root} has no CRS to place {vectors[0]} by. Give a folder with a file for "
            "each image, under its name."
        )
    else:
        labels = _from_polygons(dataset, samples, vectors * len(samples))
    pairs = zip(samples, labels, strict=True)
    return [replace(sample, label=label, lookup=UNCHANGED) for sample, label in pairs]
