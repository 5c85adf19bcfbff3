"""The class table, shared by datasets, models and results."""

import colorsys
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from mansard.errors import MansardError

IGNORED = 255
"""The mask value of a pixel that belongs to no class."""

Role = Literal["green", "sky", "built", "transient", "background"]
Colour = tuple[int, int, int]

VOID: Colour = (224, 224, 192)
"""PASCAL VOC's colour for ignored pixels."""


@dataclass(frozen=True)
class SegmentClass:
    id: int
    name: str
    colour: Colour
    role: Role | None = None


ClassTable = tuple[SegmentClass, ...]
"""Classes in id order, from 0."""

BUILDINGS: ClassTable = (
    SegmentClass(0, "background", (0, 0, 0), "background"),
    SegmentClass(1, "building", (230, 80, 50), "built"),
)

_USUAL_NAMES: dict[Role, tuple[str, ...]] = {
    "background": ("background", "背景"),
    "sky": ("sky", "天空"),
    "green": ("vegetation", "tree", "grass", "plant", "shrub", "lawn", "植被", "树", "草地"),
    "built": ("building", "house", "facade", "wall", "door", "window", "建筑"),
    "transient": (
        "car",
        "bus",
        "truck",
        "vehicle",
        "bicycle",
        "person",
        "pedestrian",
        "rider",
        "bicyclist",
    ),
}
_USUAL_ROLES = {name: role for role, names in _USUAL_NAMES.items() for name in names}


def name_key(name: str) -> str:
    """What the spellings of one class share: `Bare_soil ` and `bare soil` are the same."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_-]+", " ", folded).strip() or folded


def ids_by_key(classes: ClassTable) -> dict[str, int]:
    return {name_key(entry.name): entry.id for entry in classes}


def background_of(classes: ClassTable) -> int | None:
    return next((entry.id for entry in classes if entry.role == "background"), None)


def object_ids(classes: ClassTable) -> list[int]:
    return [entry.id for entry in classes if entry.role != "background"]


def hex_colour(colour: Colour) -> str:
    return "#" + bytes(colour).hex()


def class_table(entries: Iterable[tuple[str, Colour | None, Role | None]]) -> ClassTable:
    """Number classes in order. A missing role follows from a usual name; a colour is made up."""
    usual_colours = {entry.name: entry.colour for entry in BUILDINGS}
    table = []
    for index, (name, colour, role) in enumerate(entries):
        # Golden-ratio steps keep neighbouring ids far apart in hue.
        red, green, blue = colorsys.hsv_to_rgb(index * 0.618 % 1, 0.65, 230 - index % 3 * 35)
        key = name_key(name)
        colour = colour or usual_colours.get(key, (round(red), round(green), round(blue)))
        table.append(SegmentClass(index, name, colour, role or _USUAL_ROLES.get(key)))
    if len(table) > IGNORED:
        raise MansardError(f"There are {len(table):,} classes, and the limit is {IGNORED}.")
    return tuple(table)


def named_classes(names: Iterable[str]) -> ClassTable:
    return class_table((name, None, None) for name in names)
