"""What a photo's EXIF and GPano tags say of where, when and how it was taken."""

import math
import re
import warnings
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from PIL.ExifTags import GPS, IFD, Base

from mansard.imagery import photo

# XMP holds a property as an attribute, or as an element.
_GPANO = re.compile(r"""GPano:(\w{1,40})(?:\s*=\s*["']|>)([^"'<]*)""")


class Position(NamedTuple):
    longitude: float
    latitude: float


@dataclass(frozen=True)
class Metadata:
    gpano: dict[str, str]
    position: Position | None
    heading: float | None
    """Of the image's centre, in degrees clockwise from north."""
    taken: datetime | None
    """By the camera's clock, with a time zone only if the file gives one."""

    def number(self, name: str) -> float | None:
        return _number(self.gpano.get(name))


def _number(value: Any) -> float | None:
    try:
        return float(value) if math.isfinite(float(value)) else None
    except (TypeError, ValueError, ZeroDivisionError):
        return None


def valid_position(longitude: float, latitude: float) -> Position | None:
    """Cameras with no fix write 0, 0."""
    on_earth = abs(longitude) <= 180 and abs(latitude) <= 90
    return Position(longitude, latitude) if on_earth and (longitude or latitude) else None


def _degrees(parts: Any, hemisphere: Any) -> float:
    numbers = [_number(part) for part in (parts if isinstance(parts, tuple) else [parts])]
    total = sum(
        abs(math.nan if n is None else n) / 60**place for place, n in enumerate(numbers[:3])
    )
    letter = (
        hemisphere.decode(errors="ignore") if isinstance(hemisphere, bytes) else str(hemisphere)
    )
    return (
        -total
        if letter.upper().startswith(("S", "W")) or (numbers and (numbers[0] or 0) < 0)
        else total
    )


def _taken(exif: Any) -> datetime | None:
    details = exif.get_ifd(IFD.Exif)
    text = str(details.get(Base.DateTimeOriginal) or exif.get(Base.DateTime)).strip("\0 ")
    zone = str(details.get(Base.OffsetTimeOriginal, "")).strip("\0 :")
    try:
        return datetime.fromisoformat(re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", text) + zone)
    except ValueError:
        return None


def read_metadata(path: Path) -> Metadata:
    with photo.opened(path) as image, warnings.catch_warnings(action="ignore"):
        xmp = image.info.get("xmp") or b""
        exif = photo.exif_of(image)
        gps, taken = exif.get_ifd(IFD.GPSInfo), _taken(exif)
    tags = _GPANO.findall(xmp.decode(errors="replace") if isinstance(xmp, bytes) else xmp)
    gpano = {name: value.strip() for name, value in tags if value.strip()}
    position = valid_position(
        _degrees(gps.get(GPS.GPSLongitude), gps.get(GPS.GPSLongitudeRef)),
        _degrees(gps.get(GPS.GPSLatitude), gps.get(GPS.GPSLatitudeRef)),
    )
    heading = _number(gpano.get("PoseHeadingDegrees"))
    if heading is None and gps.get(GPS.GPSImgDirectionRef) != "M":
        heading = _number(gps.get(GPS.GPSImgDirection))
    return Metadata(gpano, position, None if heading is None else heading % 360, taken)
