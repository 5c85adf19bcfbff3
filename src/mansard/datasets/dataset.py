"""The Dataset type."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from mansard.classes import IGNORED, ClassTable
from mansard.datasets.findings import Findings
from mansard.datasets.legend import Legend
from mansard.datasets.pictures import Picture
from mansard.errors import MansardError
from mansard.imagery.gdal import window_of
from mansard.imagery.ground import Ground
from mansard.models.card import Source
from mansard.tiling import Box

Ids = NDArray[np.uint8]
ReadIds = Callable[[Any, tuple[int, int]], Ids]
"""From a rasterio window of the picture, and a shape to give it, to class ids."""

UNCHANGED = bytes(range(IGNORED + 1))
WHOLE = "all"
NO_TERMS = "No terms stated."


class Label(Protocol):
    @property
    def files(self) -> tuple[Path, ...]:
        """The first is the one to name in a message."""

    def open(self, resources: ExitStack) -> ReadIds: ...


def array_reader(ids: Ids) -> ReadIds:
    def read(window: Any, shape: tuple[int, int]) -> Ids:
        if (window.height, window.width) == shape:
            return np.asarray(ids[window.toslices()])
        rows = window.row_off + (np.arange(shape[0]) + 0.5) * window.height / shape[0]
        columns = window.col_off + (np.arange(shape[1]) + 0.5) * window.width / shape[1]
        return np.asarray(ids.take(rows.astype(int), 0).take(columns.astype(int), 1))

    return read


@dataclass(frozen=True, eq=False)
class Sample:
    place: tuple[str, ...]
    """Its folders, less those that only say what they hold, and then its stem."""
    split: str | None
    """The split whose folder it lies in."""
    picture: Picture
    label: Label
    present: frozenset[int]
    """The classes that its label names."""
    name: str = ""
    part: Box | None = None
    """The box of the picture that this sample is, if not all."""
    lookup: bytes = UNCHANGED
    """From the label's own ids to the dataset's."""
    unlabelled: frozenset[int] = frozenset()
    """Classes of other datasets that its labels may hide."""

    def recoded(self, ids: dict[int, int]) -> Self:
        table = bytes(ids.get(old, IGNORED) for old in UNCHANGED)
        present = frozenset(table[old] for old in self.present) - {IGNORED}
        return replace(self, lookup=self.lookup.translate(table), present=present)

    def pixel_size(self) -> tuple[float, float]:
        """Metres down and across."""
        with closing(self.picture.open(self.part)) as image:
            return Ground(image, self.picture.gsd).pixel_size

    def open(self) -> "OpenSample":
        return OpenSample(self)


class OpenSample(ExitStack):
    """Close it, or use it in a `with` block."""

    def __init__(self, sample: Sample) -> None:
        super().__init__()
        self._part, self._lookup = sample.part, np.frombuffer(sample.lookup, np.uint8)
        with ExitStack() as resources:
            self.image = sample.picture.open(sample.part)
            resources.callback(self.image.close)
            self._read = sample.label.open(resources)
            self.push(resources.pop_all())

    def ids(self, box: Box, scale: tuple[float, float] = (1, 1)) -> Ids:
        """Class ids (H, W), on a grid whose cells are `scale` pixels."""
        own = self._read(window_of(box, scale, self._part), box.shape)
        return np.asarray(cv2.LUT(own, self._lookup), np.uint8)


@dataclass(frozen=True)
class Dataset:
    root: Path
    layout: str
    classes: ClassTable
    samples: list[Sample]
    source: Source
    splits: dict[str, list[Sample]] = field(default_factory=dict)
    caveat: str = ""
    """What a reader of any score on this data must be told."""
    gsd: float | None = None
    """The layout's pixel size in metres, for pictures that have no CRS."""
    legend: Legend | None = None
    """How its mask files are coded, if it has any."""
    findings: Findings = field(default_factory=Findings)

    @property
    def aerial(self) -> bool:
        return any(sample.picture.aerial for sample in self.samples)

    @property
    def present(self) -> frozenset[int]:
        return frozenset().union(*(sample.present for sample in self.samples))

    def with_samples(self, changes: Mapping[Sample, Sequence[Sample]]) -> Self:
        """With each sample replaced, in its splits too, by none, one or several."""

        def changed(samples: list[Sample]) -> list[Sample]:
            return [new for old in samples for new in changes[old]]

        splits = {name: new for name, old in self.splits.items() if (new := changed(old))}
        return replace(self, samples=changed(self.samples), splits=splits)

    def split(self, name: str) -> list[Sample]:
        if name not in self.splits and name != WHOLE:
            raise MansardError(
                f"{self.root} has no {name} split, only: {', '.join([*self.splits, WHOLE])}. "
                "`mansard dataset split` makes train, val and test."
            )
        return self.splits.get(name, self.samples)

    def __str__(self) -> str:
        splits = ", ".join(f"{len(samples):,} {name}" for name, samples in self.splits.items())
        sizes = sorted({s.picture.gsd for s in self.samples if s.picture.gsd})
        view = f"aerial, {sizes[0]:.3g} m" if sizes else "aerial" if self.aerial else "photos"
        return (
            f"{self.root}: {self.layout}; {view}; {len(self.classes)} classes; "
            f"{len(self.samples):,} images ({splits or 'no splits'})"
        )


def median_pixel_size(samples: list[Sample]) -> float:
    sizes = (statistics.fmean(sample.pixel_size()) for sample in samples)
    return float(f"{statistics.median(sizes):.3g}")


def own_source(root: Path) -> Source:
    return Source(name=root.resolve().name, terms=NO_TERMS)
