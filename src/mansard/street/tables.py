"""A survey's tables and its layer of points."""

import json
from pathlib import Path
from typing import Any

from mansard.classes import ClassTable
from mansard.models.share_errors import ShareErrors
from mansard.street.photos import SURVEY_MARK
from mansard.street.surveying import Viewpoint
from mansard.street.zones import Summary
from mansard.text import write_csv

POINTS, VIEWPOINTS, ZONES = "points.geojson", "viewpoints.csv", "zones.csv"
DECIMALS = 6


def _rounded(share: float | None) -> float | None:
    return None if share is None else round(share, DECIMALS)


def _interval(point: Viewpoint, name: str, errors: ShareErrors | None) -> tuple[Any, ...]:
    if errors is None or name not in point.intervals:
        return None, None, None
    return (*map(_rounded, point.intervals[name]), errors.measured_on)


def _facts(point: Viewpoint) -> dict[str, Any]:
    return {
        "image": point.image,
        "projection": point.projection.split()[0],
        "source": point.source,
        "heading": point.heading,
        "green_view": _rounded(point.green_view),
        "sky_view": _rounded(point.sky_view),
        "sky_view_factor": _rounded(point.sky_view_factor),
    }


def _feature(point: Viewpoint) -> dict[str, Any]:
    facts = _facts(point)
    shares = {
        f"{name} share" if name.casefold() in facts else name: _rounded(share)
        for name, share in point.shares.items()
    }
    for name, (low, high) in point.intervals.items():
        shares.setdefault(f"{name} share_low", _rounded(low))
        shares.setdefault(f"{name} share_high", _rounded(high))
    geometry = {"type": "Point", "coordinates": [round(value, 8) for value in point.position or ()]}
    return {"type": "Feature", "geometry": geometry, "properties": facts | shares}


def write_tables(
    folder: Path,
    viewpoints: list[Viewpoint],
    zones: list[Summary],
    classes: ClassTable,
    errors: ShareErrors | None,
) -> None:
    write_csv(
        folder / SURVEY_MARK,
        ("image", "class", "share", "source", "share_low", "share_high", "errors_from"),
        (
            (p.image, name, _rounded(share), p.source, *_interval(p, name, errors))
            for p in viewpoints
            for name, share in p.shares.items()
        ),
    )
    write_csv(
        folder / VIEWPOINTS,
        (*_facts(viewpoints[0]), "longitude", "latitude"),
        ((*_facts(point).values(), *(point.position or (None, None))) for point in viewpoints),
    )
    if zones:
        write_csv(
            folder / ZONES,
            ("zone", "class", "share", "viewpoints"),
            (
                (z.name, c.name, _rounded(z.shares.get(c.name)), z.viewpoints)
                for z in zones
                for c in classes
            ),
        )
    features = [_feature(point) for point in viewpoints if point.position]
    layer = json.dumps({"type": "FeatureCollection", "features": features}, ensure_ascii=False)
    (folder / POINTS).write_text(layer + "\n", encoding="utf-8", errors="replace")
