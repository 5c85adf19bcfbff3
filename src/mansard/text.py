"""Users' text files."""

import csv
import io
import itertools
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mansard.errors import MansardError

# Tried in order, after any byte order mark: a label or two is too little for statistics to go on.
ENCODINGS = ("utf-8", "gb18030", "cp1252")
MAX_HEADING_ROW = 30


def read_text(path: Path, max_bytes: int) -> str:
    from bs4.dammit import UnicodeDammit  # slow to import, and most commands read no text

    try:
        if path.stat().st_size > max_bytes:
            limit = (
                f"{max_bytes // 2**20:,} MB" if max_bytes >= 2**20 else f"{max_bytes // 2**10} kB"
            )
            raise MansardError(f"{path} is over the limit of {limit} for such a file.")
        data = path.read_bytes()
    except OSError as error:
        raise MansardError(f"Cannot read {path}: {error.strerror}.") from error
    return UnicodeDammit(data, user_encodings=ENCODINGS).unicode_markup or ""


def first_fault(error: ValidationError) -> str:
    fault = error.errors(include_input=False)[0]
    field = ".".join(str(part) for part in fault["loc"] if "[" not in str(part))
    message = fault["msg"].removeprefix("Value error, ")
    return f"{field}: {message}" if field else message


def table_rows(
    text: str, headings: Mapping[str, Sequence[str]], needed: Set[str]
) -> list[tuple[int, dict[str, str]]] | None:
    """Each row's line number and its cells by column, or None if no row has the headings needed.

    `headings` gives each column's names, the surest first. Raises ValueError.
    """
    for delimiter in ",;\t|":
        table = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        try:
            for head in itertools.islice(table, MAX_HEADING_ROW):
                keys = [_heading_key(cell) for cell in head]
                found = {
                    column: [n for n in names if n in keys] for column, names in headings.items()
                }
                columns = {column: keys.index(names[0]) for column, names in found.items() if names}
                if columns.keys() >= needed:
                    rows = (row for row in table if row != head and "".join(row).strip())
                    return [(table.line_num, _cells(row, columns, len(head))) for row in rows]
        except csv.Error as error:
            raise ValueError(f"line {table.line_num}: {error}") from error
    return None


def _heading_key(text: str) -> str:
    """`GPS Latitude (deg)` is `latitude`, and `Image file name` is `image`."""
    words = re.findall(r"[a-z]+", re.sub(r"[(\[].*", "", text.lower()))
    bare = "".join(word for word in words if word not in ("deg", "degrees", "wgs", "dd"))
    return re.sub(r"(?<=.)(file)?(name|path)$", "", bare.removeprefix("gps"))


def _cells(row: list[str], columns: dict[str, int], width: int) -> dict[str, str]:
    if "".join(row[width:]).strip():
        raise csv.Error("it has more cells than the headings, perhaps from a decimal comma")
    return {column: "".join(row[index : index + 1]).strip() for column, index in columns.items()}


def _safe_cell(value: Any) -> Any:
    """A spreadsheet would run text that starts as a formula does."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return f"{value:.8f}".rstrip("0").rstrip(".") if isinstance(value, float) else value


def write_csv(path: Path, headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="") as stream:
        table = csv.writer(stream)
        table.writerow(map(_safe_cell, headings))
        table.writerows(map(_safe_cell, row) for row in rows)


def read_toml(path: Path, max_bytes: int) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, max_bytes))
    except (ValueError, RecursionError) as error:
        raise MansardError(f"{path} is not valid TOML: {error}.") from error
