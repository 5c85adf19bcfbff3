"""Positions from a CSV file, as spreadsheets save it."""

import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from mansard.errors import MansardError
from mansard.street.metadata import Position, valid_position
from mansard.text import read_text, table_rows

MAX_BYTES = 64 * 2**20
# For each column, the headings that mean it, with the surest first.
HEADINGS = {
    "image": ("image", "file", "photo", "sourcefile", "picture", "panorama", "path", "name"),
    "latitude": ("latitude", "lat", "y"),
    "longitude": ("longitude", "lon", "lng", "long", "x"),
    "heading": ("heading", "bearing", "azimuth", "imgdirection", "direction"),
}
_NUMBER = r"\d{1,9}(?:\.\d*)?(?:E[-+]?\d\d?)?|\.\d+"
_ANGLE = re.compile(
    rf"([NSEW]?) ?([-+]?) ?({_NUMBER})(?:[°O:D ]|DEG)*"
    rf"(?:(?<![\d.])({_NUMBER})['′’: ]*)?(?:(?<![\d.])({_NUMBER})[\"'′”’ ]*)?([NSEW]?)"  # noqa: RUF001
)
BLANKS = {"", "-", "NA", "N/A", "#N/A", "NULL", "NONE", "NAN"}


class Row(NamedTuple):
    image: str
    position: Position | None
    heading: float | None


def parse_angle(text: str, hemispheres: str) -> float | None:
    """Decimal degrees, or degrees, minutes and seconds. None for a blank. Raises ValueError."""
    plain = unicodedata.normalize("NFKC", text).upper().replace("\N{MINUS SIGN}", "-")
    plain = " ".join(plain.replace(",", ".").removeprefix("'").split())
    if plain in BLANKS:
        return None
    if not (match := _ANGLE.fullmatch(plain[:80])) or (match[1] + match[6]) not in hemispheres:
        raise ValueError(f"{text[:40]!r} is not an angle in degrees")
    degrees, minutes, seconds = (float(part or 0) for part in match.group(3, 4, 5))
    if max(minutes, seconds) >= 60:
        raise ValueError(f"{text[:40]!r} is not an angle in degrees")
    is_negative = match[2] == "-" or match[1] + match[6] in ("S", "W")
    return (degrees + minutes / 60 + seconds / 3600) * (-1 if is_negative else 1)


def _row(line: int, given: dict[str, str]) -> Row:
    try:
        return _parsed(given)
    except ValueError as error:
        raise ValueError(f"line {line}: {error}") from error


def _parsed(given: dict[str, str]) -> Row:
    latitude, longitude = (
        parse_angle(given["latitude"], "NS"),
        parse_angle(given["longitude"], "EW"),
    )
    heading, position = parse_angle(given.get("heading", ""), ""), None
    if (latitude is None) != (longitude is None):
        raise ValueError("it has only one of latitude and longitude")
    if latitude is not None and longitude is not None:
        if abs(latitude) > 90 or abs(longitude) > 180:
            raise ValueError(f"{latitude:g}, {longitude:g} is no latitude and longitude in WGS 84")
        position = valid_position(longitude, latitude)
    return Row(given["image"], position, None if heading is None else heading % 360)


def read_rows(path: Path) -> list[Row]:
    try:
        rows = table_rows(read_text(path, MAX_BYTES), HEADINGS, {"image", "latitude", "longitude"})
        if rows is not None:
            return [_row(line, cells) for line, cells in rows if cells["image"]]
    except ValueError as error:
        raise MansardError(f"{path}, {error}.") from error
    raise MansardError(f"{path} needs a row of headings with image, latitude and longitude.")
