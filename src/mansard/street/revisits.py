"""Two surveys of one site: pairing their viewpoints, and the change in each share."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import shapely
from pyproj import Transformer

from mansard.classes import name_key
from mansard.errors import MansardError
from mansard.street.metadata import Position
from mansard.street.photos import SURVEY_MARK
from mansard.street.tables import DECIMALS, POINTS, VIEWPOINTS
from mansard.text import read_text, table_rows, write_csv

CHANGES = "changes.csv"
MAX_BYTES = 512 * 2**20
EARTH_CENTRED = "EPSG:4978"


class Share(NamedTuple):
    name: str
    share: float
    interval: tuple[float, float] | None


@dataclass
class Visit:
    image: str
    position: Position | None = None
    shares: dict[str, Share] = field(default_factory=dict)
    """By `name_key`."""


@dataclass(frozen=True)
class Pair:
    before: Visit
    after: Visit
    metres: float | None
    """Between them, or None if they were paired by name."""

    def change(self, key: str) -> float:
        return self.after.shares[key].share - self.before.shares[key].share

    def is_beyond_error(self, key: str) -> bool | None:
        """Whether the two intervals are apart, if there are two."""
        old, new = self.before.shares[key].interval, self.after.shares[key].interval
        return None if old is None or new is None else old[1] < new[0] or new[1] < old[0]


def _rows(
    path: Path, texts: tuple[str, ...], numbers: dict[str, float], needed: int
) -> Iterator[tuple[list[str], list[float | None]]]:
    """`numbers` gives each one's greatest size. The first `needed` columns must be there."""
    columns = [*texts, *numbers]
    try:
        headings = {column: [column.replace("_", "")] for column in columns}
        rows = table_rows(read_text(path, MAX_BYTES), headings, set(columns[:needed]))
        if rows is None:
            raise ValueError(f"it lacks the columns {', '.join(columns[:needed])}")
        for line, row in rows:
            cells = (row.get(column, "").replace(",", ".") for column in numbers)
            values = [
                float(c.rstrip("% ")) / (100 if "%" in c else 1) if c else None for c in cells
            ]
            if any(
                not abs(v or 0) <= most for v, most in zip(values, numbers.values(), strict=True)
            ):
                raise ValueError(f"line {line} has a number out of range")
            yield [row[column] for column in texts], values
    except ValueError as error:
        raise MansardError(f"{path} is not as `survey` wrote it: {error}.") from error


def read_survey(folder: Path) -> list[Visit]:
    visits: dict[str, Visit] = {}
    path, shares = folder / SURVEY_MARK, dict.fromkeys(("share", "share_low", "share_high"), 1.0)
    for (image, name), (share, low, high) in _rows(path, ("image", "class"), shares, 3):
        visit = visits.setdefault(image, Visit(image))
        if share is None or name_key(name) in visit.shares:
            raise MansardError(
                f"{path} has no one share of {name} for {image}. Run `survey` again."
            )
        interval = None if low is None or high is None else (low, high)
        visit.shares[name_key(name)] = Share(name, share, interval)
    if len({frozenset(visit.shares) for visit in visits.values()}) != 1:
        raise MansardError(f"{path} must give every class for every image. Run `survey` again.")
    if (folder / VIEWPOINTS).exists():
        degrees = {"longitude": 180.0, "latitude": 90.0}
        for (image,), (longitude, latitude) in _rows(folder / VIEWPOINTS, ("image",), degrees, 3):
            if image in visits and longitude is not None and latitude is not None:
                visits[image].position = Position(longitude, latitude)
    return list(visits.values())


def _stem(visit: Visit) -> str:
    return str(PurePosixPath(visit.image).with_suffix("")).casefold()


def _near_pairs(
    before: list[Visit], after: list[Visit], reach: float
) -> list[tuple[bool, float, int, int]]:
    """Those within reach: of the same name first, and then the nearest."""
    to_space = Transformer.from_crs("EPSG:4979", EARTH_CENTRED, always_xy=True).transform
    places = [[i for i, visit in enumerate(visits) if visit.position] for visits in (before, after)]
    if not all(places):
        return []
    old, new = (
        np.column_stack(
            to_space(*np.transpose([(*(visits[i].position or ()), 0) for i in indexes]))
        )
        for visits, indexes in zip((before, after), places, strict=True)
    )
    # Seen along the axis nearest to the vertical, no two places are further apart than they are.
    level = np.argsort(np.abs(old).mean(0))[:2]
    one, other = shapely.STRtree(shapely.points(new[:, level])).query(
        shapely.points(old[:, level]), "dwithin", reach
    )
    found = zip(
        np.linalg.norm(old[one] - new[other], axis=1),
        np.take(places[0], one),
        np.take(places[1], other),
        strict=True,
    )
    return sorted(
        (_stem(before[i]) != _stem(after[j]), float(m), i, j) for m, i, j in found if m <= reach
    )


def pair_up(before: list[Visit], after: list[Visit], reach: float) -> list[Pair]:
    """By position where both have one, and otherwise by name. Each is in one pair at most."""
    candidates: list[tuple[float | None, int, int]] = [
        c[1:] for c in _near_pairs(before, after, reach)
    ]
    by_name = {key: j for j, visit in enumerate(after) for key in (_stem(visit), visit.image)}
    for i, visit in enumerate(before):
        j = by_name.get(visit.image, by_name.get(_stem(visit)))
        # Cameras reuse their numbers, so two photos of one name in two places are not a pair.
        if j is not None and not (visit.position and after[j].position):
            candidates.append((None, i, j))
    pairs, taken = {}, set()
    for metres, i, j in candidates:
        if i not in pairs and j not in taken:
            pairs[i] = Pair(before[i], after[j], metres)
            taken.add(j)
    return [pairs[i] for i in sorted(pairs)]


def write_changes(folder: Path, pairs: list[Pair], classes: dict[str, str]) -> None:
    """`classes` are names by their keys."""
    write_csv(
        folder / CHANGES,
        (
            "before",
            "after",
            "class",
            "share_before",
            "share_after",
            "change",
            "beyond_error",
            "distance_m",
        ),
        (
            (
                *(pair.before.image, pair.after.image, name),
                *(visit.shares[key].share for visit in (pair.before, pair.after)),
                round(pair.change(key), DECIMALS),
                pair.is_beyond_error(key),
                pair.metres and round(pair.metres, 1),
            )
            for pair in pairs
            for key, name in classes.items()
        ),
    )
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": list(position)},
            "properties": {"before": pair.before.image, "after": pair.after.image}
            | {
                f"{name} change": round(pair.change(key), DECIMALS) for key, name in classes.items()
            },
        }
        for pair in pairs
        if (position := pair.after.position or pair.before.position)
    ]
    layer = json.dumps({"type": "FeatureCollection", "features": features}, ensure_ascii=False)
    (folder / POINTS).write_text(layer + "\n", encoding="utf-8", errors="replace")
