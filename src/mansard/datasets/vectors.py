"""Rasters whose labels are polygons in a vector file."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from mansard.classes import IGNORED, name_key
from mansard.datasets.area import polygons_in
from mansard.datasets.dataset import Dataset, Ids, ReadIds, Sample, own_source
from mansard.datasets.findings import Findings
from mansard.datasets.layers import Layer, Polygons, one_layer
from mansard.datasets.listing import locate
from mansard.datasets.pairing import warn_unlabelled
from mansard.datasets.pictures import Picture, read_picture
from mansard.datasets.relabelling import drawn_classes
from mansard.datasets.rules import Rules
from mansard.errors import MansardError
from mansard.imagery.burning import burn
from mansard.imagery.ground import Ground
from mansard.tiling import Box

# Labels "cover little" when under half of the cells of a coarse grid hold any.
COVER_CELLS = 6
LEAST_CELL_METRES = 100
LEAST_COVER = 0.5


@dataclass(frozen=True)
class VectorLabel:
    files: tuple[Path, ...]
    polygons: Polygons
    """In the picture's columns and rows, the largest first so that small ones show."""
    ids: NDArray[np.uint8]

    def open(self, resources: ExitStack) -> ReadIds:
        tree = shapely.STRtree(self.polygons)

        def read(window: Any, shape: tuple[int, int]) -> Ids:
            ids, near = np.zeros(shape, np.uint8), polygons_in(tree, window)
            burn(ids, list(zip(self.polygons[near], self.ids[near].tolist(), strict=True)), window)
            return ids

        return read


def _names(layer: Layer, rules: list[Rules], several: bool) -> list[str]:
    """Each polygon's class: from its column, or else from the file's name, or else building."""
    legend = next((given.legend() for given in rules if given.classes), None)

    def name(value: Any) -> str:
        if isinstance(value, int | float) and np.isfinite(value):
            known = legend and value in legend.values
            return (
                legend.classes[legend.values[value]].name
                if legend and known
                else f"class {value:g}"
            )
        return value.strip() if isinstance(value, str) else ""

    names = list(map(name, layer.values))
    given = set(names) - {""}
    if "" in names and len(given) > 1:
        raise MansardError(
            f"{layer.path} has {names.count(''):,} polygon(s) with no class. Fill in the column."
        )
    fallback = next(iter(given), layer.path.stem if several else "building")
    return [name or fallback for name in names]


def _pair(root: Path, rasters: list[Path], vectors: list[Path]) -> dict[Path, list[Path]]:
    """Each vector file's rasters: the one of its name, or else all that share its split."""
    by_name: dict[Any, list[Path]] = {}
    for raster in (locate(path, root) for path in rasters):
        by_name.setdefault((raster.split, raster.place[-1]), []).append(raster.path)
    pairs = {}
    for vector in (locate(path, root) for path in vectors):
        pairs[vector.path] = by_name.get((vector.split, vector.place[-1])) or [
            path
            for (split, _), paths in by_name.items()
            if vector.split in (None, split)
            for path in paths
        ]
    return pairs


def read_vectors(
    root: Path,
    rasters: list[Path],
    vectors: list[Path],
    rules: list[Rules],
    has_area: bool,
    findings: Findings,
) -> Dataset:
    column = next((given.column for given in reversed(rules) if given.column), None)
    wanted = next((given.layer for given in reversed(rules) if given.layer), None)
    pairs = _pair(root, rasters, vectors)
    paths = sorted({path for paths in pairs.values() for path in paths})
    pictures = {picture.path: picture for picture in findings.map(read_picture, paths)}

    drawn: dict[Path, list[tuple[Path, Polygons, list[str]]]] = {}
    for vector, paths in pairs.items():
        with findings.noting():
            under = [pictures[path] for path in paths if path in pictures]
            if not under:
                continue
            layer = Layer(vector, one_layer(vector, wanted), under, column)
            # Several files over the same ground, with no class column, are a class each.
            names = _names(layer, rules, sum(other == paths for other in pairs.values()) > 1)
            placed = [(picture, *layer.on(picture)) for picture in under]
            if not any(len(indexes) for _, _, indexes in placed) and not (
                layer.is_empty and len(pairs) > 1
            ):
                raise MansardError(
                    f"{vector} has no polygon that lies on {under[0].path}: the labels miss the "
                    "raster. Check the CRS of both, and that the labels are polygons."
                )
            if layer.skipped:
                findings.warnings.append(f"{vector}: {layer.skipped:,} feature(s) have no area.")
            for picture, polygons, indexes in placed:
                if len(indexes) or has_area or len(under) == 1:
                    entry = (vector, polygons, [names[index] for index in indexes])
                    drawn.setdefault(picture.path, []).append(entry)
    warn_unlabelled([path for path in rasters if path not in drawn], findings)

    every_name = (name for parts in drawn.values() for _, _, names in parts for name in names)
    classes, ids = drawn_classes(sorted(every_name, key=name_key), root)
    samples = []
    for path, parts in drawn.items():
        polygons = np.concatenate([polygons for _, polygons, _ in parts])
        inks = np.array([ids[name] for _, _, names in parts for name in names], np.uint8)
        order = np.argsort(-shapely.area(polygons), kind="stable")
        label = VectorLabel(tuple(part[0] for part in parts), polygons[order], inks[order])
        where, present = locate(path, root), frozenset({0, *inks.tolist()}) - {IGNORED}
        samples.append(Sample(where.place, where.split, pictures[path], label, present))
    if samples and not has_area:
        _check_cover(samples, findings)
    return Dataset(
        root, "rasters and polygons", classes, samples, own_source(root), findings=findings
    )


def _cover(picture: Picture, polygons: Polygons) -> tuple[int, int]:
    """Of a coarse grid over the picture: the cells that hold a label, and those that hold data."""
    with closing(picture.open()) as image:
        metres = Ground(image, gsd=1).pixel_size
        rows, columns = (
            int(np.clip(length * size // LEAST_CELL_METRES, 1, COVER_CELLS))
            for length, size in zip(picture.shape, metres, strict=True)
        )
        fine = Box(0, 0, 8 * rows, 8 * columns)
        scale = picture.shape[0] / fine.bottom, picture.shape[1] / fine.right
        valid = image.valid(fine, scale).astype(np.float32)
    has_data = cv2.resize(valid, (columns, rows), interpolation=cv2.INTER_AREA) > 0.25
    top, left = np.nonzero(has_data)
    height, width = 8 * scale[0], 8 * scale[1]
    cells = shapely.box(left * width, top * height, (left + 1) * width, (top + 1) * height)
    return len(set(shapely.STRtree(polygons).query(cells, "intersects")[0])), len(cells)


def _check_cover(samples: list[Sample], findings: Findings) -> None:
    def cover(sample: Sample) -> tuple[int, int]:
        assert isinstance(sample.label, VectorLabel)
        return _cover(sample.picture, sample.label.polygons)

    labelled, cells = np.reshape(list(findings.map(cover, samples)), (-1, 2)).sum(axis=0)
    if labelled < LEAST_COVER * cells:
        findings.faults.append(
            f"The labels in {samples[0].label.files[0]} reach only {labelled / cells:.0%} of "
            f"{samples[0].picture.path.name}, and the rest would count as empty ground. Outline "
            "what was labelled and give it as --area FILE, or give --area all if all of it was."
        )
