"""Class files: names, colours, roles, merges, ignored classes and the pixel size."""

import re
import tomllib
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Self

from PIL import ImageColor
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    StringConstraints,
    ValidationError,
    model_validator,
)

from mansard.classes import IGNORED, Colour, Role, class_table, name_key
from mansard.datasets.class_lists import FILE_NAMES, parse_list
from mansard.datasets.legend import Legend
from mansard.errors import MansardError
from mansard.text import first_fault, read_text

BUILT_IN = Path(__file__).parent / "tables"
OWN_FILE = "classes.toml"
MAX_BYTES = 2**20
HEX_COLOUR = re.compile(r"#[0-9a-fA-F]{6}")

Channel = Annotated[int, Field(ge=0, le=255)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


def _rgb(colour: Any) -> Any:
    return ImageColor.getrgb(colour.strip())[:3] if isinstance(colour, str) else colour


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Entry(_Strict):
    value: int | None = Field(default=None, ge=-(2**31), le=2**31)
    colour: Annotated[tuple[Channel, Channel, Channel] | None, BeforeValidator(_rgb)] = None
    role: Role | None = None


class Rules(_Strict):
    """docs/datasets.md explains each key."""

    origin: str
    classes: dict[Name, Entry] = Field(default={}, max_length=IGNORED)
    merge: dict[Name, Name] = {}
    prelabel: dict[Name, Name] = {}
    ignore: list[int | Name] = []
    metres_per_pixel: float | None = Field(default=None, ge=0.001)
    layer: str | None = None
    column: str | None = None
    source: Name | None = None
    terms: str | None = None
    _came_with_masks: bool = PrivateAttr(default=False)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for what, items in (("class", map(name_key, self.classes)), ("value", self._values())):
            if twice := [item for item, count in Counter(items).items() if count > 1]:
                raise ValueError(f"the {what} {twice[0]!r} is given twice")
        sources = set(map(name_key, self.merge))
        if chained := [name for name in self.merge.values() if name_key(name) in sources]:
            raise ValueError(f"{chained[0]!r} is on both sides of [merge]")
        return self

    def _values(self) -> list[int]:
        given = (entry.value for entry in self.classes.values())
        return [index if value is None else value for index, value in enumerate(given)]

    @property
    def describes_masks(self) -> bool:
        """Whether these say how masks are coded, and not only what to call their classes."""
        return self._came_with_masks or any(e.value is not None for e in self.classes.values())

    @property
    def ignored_names(self) -> list[str]:
        return [i for i in self.ignore if isinstance(i, str) and not HEX_COLOUR.fullmatch(i)]

    @property
    def ignored_codes(self) -> tuple[dict[float, int], dict[Colour, int]]:
        colours = (i for i in self.ignore if isinstance(i, str) and HEX_COLOUR.fullmatch(i))
        values = (item for item in self.ignore if isinstance(item, int))
        return dict.fromkeys(values, IGNORED), dict.fromkeys(map(_rgb, colours), IGNORED)

    def legend(self) -> Legend:
        """Every class that is listed, before any is merged or ignored."""
        colours = [entry.colour for entry in self.classes.values()]
        return Legend(
            self.origin,
            class_table((name, entry.colour, entry.role) for name, entry in self.classes.items()),
            {value: index for index, value in enumerate(self._values())},
            {c: index for index, c in enumerate(colours) if c and colours.count(c) == 1},
        )


def table_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def own_rules(root: Path, files: list[Path]) -> list[Rules]:
    """A folder's list of classes, and then its class file."""
    lists = [
        path
        for path in files
        if path.name.lower() in FILE_NAMES
        # One deeper down belongs to the whole set only if it lies beside VOC's folders.
        and (path.parent == root or (path.parent / "JPEGImages").is_dir())
    ]
    lists.sort(key=lambda path: (len(path.parts), FILE_NAMES.index(path.name.lower())))
    homes = dict.fromkeys([*(path.parent for path in lists[:1]), root])
    rules = [load_rules(home / OWN_FILE) for home in homes if (home / OWN_FILE).is_file()]
    # A conversion's class file gives the values itself, and can spell any name, as a list cannot.
    if lists and not (rules and rules[0].describes_masks):
        rules.insert(0, load_rules(lists[0]))
        rules[0]._came_with_masks = True
    return rules


def load_rules(name: str | Path) -> Rules:
    """A built-in table by name, a TOML file, or a list of classes in any other text file."""
    built_in = isinstance(name, str) and name.lower() in table_names()
    path = BUILT_IN / f"{str(name).lower()}.toml" if built_in else Path(name)
    if not path.is_file():
        raise MansardError(
            f"{name} is not a class file. Give a .toml, .txt or .csv file, or one of: "
            f"{', '.join(table_names())}."
        )
    text = read_text(path, MAX_BYTES)
    try:
        settings = tomllib.loads(text) if path.suffix.lower() == ".toml" else parse_list(text)
        if not settings:
            raise ValueError("it is empty")
        origin = f"the {path.stem} table" if built_in else str(path)
        return Rules.model_validate({**settings, "origin": origin})
    except (ValueError, RecursionError) as error:
        reason = first_fault(error) if isinstance(error, ValidationError) else error
        raise MansardError(f"{path}: {reason}. docs/datasets.md describes class files.") from error
