"""The plain lists of classes that other tools keep beside their labels."""

import re
from typing import Any

from mansard.classes import name_key
from mansard.text import table_rows

FILE_NAMES = (
    "class_names.txt",
    "labelmap.txt",
    "labels.txt",
    "classes.txt",
    "label_colors.txt",
    "class_dict.csv",
    "label_class_dict.csv",
)
MAX_LINE = 300
VOID_NAMES = {"void", "unlabeled", "unlabelled"}

_GAP = r"[\s,;:=]+"
_RGB = rf"(?P<r>\d+){_GAP}(?P<g>\d+){_GAP}(?P<b>\d+)"
_NAME = r"(?P<name>[^\d\s,;:=][^,;\t]*?)"
# Tried in order, and one must fit every line.
_FORMS = [
    re.compile(form)
    for form in (
        rf"(?P<value>\d+){_GAP}{_NAME}{_GAP}{_RGB}",
        rf"{_RGB}{_GAP}{_NAME}",
        rf"{_NAME}{_GAP}{_RGB}(:.*)?",
        rf"(?P<value>\d+){_GAP}{_NAME}",
        rf"{_NAME}\s*[,;:=\t]\s*(?P<value>\d+)",
        r"(?P<name>(?!.*,\s*[\d.]+\s*(,|$))[^;\t]+)",
    )
]
_HEADINGS = {
    "name": ("name", "class", "label"),
    "value": ("value", "id", "index", "classid", "labelid"),
    "colour": ("colour", "color", "hex"),
    "role": ("role",),
    "r": ("r", "red"),
    "g": ("g", "green"),
    "b": ("b", "blue"),
}


def _from_table(text: str) -> list[dict[str, str]] | None:
    tables = (
        table_rows(text, _HEADINGS, {"name", other}) for other in ("r", "value", "colour", "role")
    )
    rows = next((rows for rows in tables if rows is not None), None)
    return None if rows is None else [cells for _, cells in rows]


def _from_lines(text: str) -> list[dict[str, str]]:
    lines = [line.replace('"', "").strip().strip(",;") for line in text.splitlines()]
    # Labelme lists __ignore__ first, and gives it no value.
    lines = [line for line in lines if line and line[0] != "#" and line != "__ignore__"]
    if any(len(line) > MAX_LINE for line in lines):
        raise ValueError(f"a line is over {MAX_LINE} characters long")
    if len(lines) == 1 and not re.search(r"\d", lines[0]):
        lines = re.split(r"\s*[,;]\s*", lines[0])

    fits = [[form.fullmatch(line) for line in lines] for form in _FORMS]
    # The last form fits nearly anything, so a list that mostly has another must have it whole.
    matches = next((fit for fit in fits if 2 * sum(map(bool, fit)) > len(lines)), fits[-1])
    if None in matches:
        line = lines[matches.index(None)]
        raise ValueError(f"the line {line!r} is not a name with its value or its colour")
    return [match.groupdict() for match in matches if match]


def parse_list(text: str) -> dict[str, Any]:
    """The fields of `Rules`. Raises ValueError."""
    classes: dict[str, dict[str, Any]] = {}
    ignore, rows = [], _from_table(text)
    for cells in _from_lines(text) if rows is None else rows:
        name = cells["name"].strip()
        if name in classes:
            raise ValueError(f"the class {name!r} is given twice")
        colour = [cells.get(channel) for channel in "rgb"] if "r" in cells else cells.get("colour")
        classes[name] = {
            "value": cells.get("value"),
            "colour": colour or None,
            "role": cells.get("role") or None,
        }
        if colour and name_key(name) in VOID_NAMES:
            ignore.append(name)
    return {"classes": classes, "ignore": ignore} if classes else {}
