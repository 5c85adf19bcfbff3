"""The class table, shared by datasets, models and results."""

from dataclasses import dataclass
from typing import Literal

IGNORED = 255
"""The mask value of a pixel that belongs to no class."""

Role = Literal["green", "sky", "built", "transient", "background"]


@dataclass(frozen=True)
class SegmentClass:
    id: int
    name: str
    colour: tuple[int, int, int]
    role: Role | None = None


ClassTable = tuple[SegmentClass, ...]
"""Classes in id order, from 0."""

BUILDINGS: ClassTable = (
    SegmentClass(0, "background", (0, 0, 0), "background"),
    SegmentClass(1, "building", (230, 80, 50), "built"),
)
