"""What the numbers and colours in masks stand for."""

from dataclasses import dataclass, field

from mansard.classes import ClassTable, Colour

BLACK: Colour = (0, 0, 0)
WHITE: Colour = (255, 255, 255)


@dataclass(frozen=True)
class Legend:
    """`values` and `colours` lead to ids of `classes`, or to IGNORED."""

    origin: str
    classes: ClassTable
    values: dict[float, int] = field(default_factory=dict)
    colours: dict[Colour, int] = field(default_factory=dict)

    @classmethod
    def of(cls, origin: str, classes: ClassTable) -> "Legend":
        """By each class's own id and colour."""
        values: dict[float, int] = {entry.id: entry.id for entry in classes}
        return cls(origin, classes, values, {entry.colour: entry.id for entry in classes})
