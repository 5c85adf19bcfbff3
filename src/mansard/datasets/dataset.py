"""The Dataset type."""

from dataclasses import dataclass
from pathlib import Path

from mansard.classes import ClassTable
from mansard.datasets.labels import Label
from mansard.errors import MansardError
from mansard.models.card import Source


@dataclass(frozen=True)
class Sample:
    image: Path
    label: Label


@dataclass(frozen=True)
class Dataset:
    root: Path
    classes: ClassTable
    splits: dict[str, list[Sample]]
    source: Source
    caveat: str = ""
    """What a reader of any score on this data must be told."""

    def split(self, name: str) -> list[Sample]:
        if name not in self.splits:
            raise MansardError(
                f"{self.root} has no {name} split, only: {', '.join(self.splits)}. "
                f"Add the folders {name} and {name}_labels."
            )
        return self.splits[name]
