"""The pages of `change`."""

import math
from collections import Counter
from typing import Any

import numpy as np
import shapely

from mansard.aerial.changes import ALTERED, DEMOLISHED, KINDS, NEW, UNCHANGED, Changes
from mansard.report.pages import render, svg_path
from mansard.scoring.intervals import LEAST_GROUPS, student_t
from mansard.street.revisits import Pair

COLOURS = {NEW: "#009e73", DEMOLISHED: "#d5302e", ALTERED: "#f0a000", UNCHANGED: "#c9cdd2"}
VIEW = 1000
MOST_DRAWN = 20_000
CLOSE_UPS, CLOSE_UP_METRES = 6, 250
MOST_PAIRS = 300


def _view(changes: Changes, bounds: Any, with_earlier: bool) -> dict[str, Any]:
    left, bottom, right, top = bounds
    zoom = VIEW / max(right - left, top - bottom)

    def within(polygons: Any) -> Any:
        return shapely.intersects(shapely.envelope(polygons), shapely.box(*bounds))

    def path(polygons: Any) -> str:
        some = polygons[:: math.ceil(len(polygons) / MOST_DRAWN) or 1]
        placed = shapely.transform(some, lambda points: (points - (left, top)) * (zoom, -zoom))
        return svg_path(shapely.get_rings(shapely.simplify(placed, 0.3)))

    shown = within(changes.polygons)
    return {
        "size": (round((right - left) * zoom), round((top - bottom) * zoom)),
        "paths": {
            kind: path(changes.polygons[shown & (changes.kinds == kind)]) for kind in KINDS[::-1]
        },
        "earlier": path(changes.earlier[within(changes.earlier)]) if with_earlier else "",
        "metres": round(right - left),
    }


def buildings_page(
    changes: Changes, names: tuple[str, str], tolerance: float, min_area: float
) -> bytes:
    changed = shapely.get_coordinates(
        shapely.centroid(changes.polygons[changes.kinds != UNCHANGED])
    )
    busiest = Counter(map(tuple, (changed // CLOSE_UP_METRES).tolist())).most_common(CLOSE_UPS)
    margin = np.array([-20, -20, 20, 20])
    squares = [
        (np.tile(cell, 2) + np.array([0, 0, 1, 1])) * CLOSE_UP_METRES + margin
        for cell, _ in busiest
    ]
    totals = [
        (kind, int(chosen.sum()), changes.gained[chosen].sum(), changes.lost[chosen].sum())
        for kind in KINDS
        for chosen in [changes.kinds == kind]
    ]
    whole = shapely.total_bounds(changes.polygons) + margin if len(changes.polygons) else None
    return render(
        "building_changes.html",
        title=f"Buildings from {names[0]} to {names[1]}",
        changes=changes,
        totals=totals,
        colours=COLOURS,
        overview=None if whole is None else _view(changes, whole, False),
        close_ups=[_view(changes, square, True) for square in squares],
        tolerance=tolerance,
        min_area=min_area,
    )


def surveys_page(
    pairs: list[Pair],
    classes: dict[str, str],
    names: tuple[str, str],
    unpaired: list[str],
    reach: float,
) -> bytes:
    rows = []
    for key, name in classes.items():
        before, after = np.transpose(
            [(p.before.shares[key].share, p.after.shares[key].share) for p in pairs]
        )
        margin = None
        if len(pairs) >= LEAST_GROUPS:
            margin = (
                student_t(len(pairs) - 1) * (after - before).std(ddof=1) / math.sqrt(len(pairs))
            )
        rows.append((name, before.mean(), after.mean(), (after - before).mean(), margin))
    ranked = sorted(pairs, key=lambda pair: -sum(abs(pair.change(key)) for key in classes))
    return render(
        "survey_changes.html",
        title=f"Shares from {names[0]} to {names[1]}",
        rows=rows,
        widest=max(max(abs(row[3]) for row in rows), 0.01),
        count=len(pairs),
        by_name=sum(pair.metres is None for pair in pairs),
        pairs=ranked[:MOST_PAIRS],
        classes=classes,
        unpaired=unpaired,
        reach=reach,
    )
