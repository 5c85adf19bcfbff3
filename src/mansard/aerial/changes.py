"""Which buildings are new, demolished, altered or unchanged between two layers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from mansard.aerial.cadastres import Cadastre, extent_of
from mansard.aerial.tracing import Geometries
from mansard.errors import MansardError

NEW, DEMOLISHED, ALTERED, UNCHANGED = KINDS = ("new", "demolished", "altered", "unchanged")
LEAST_SHARED = 0.25  # of the smaller of two outlines, for them to be one building
LEAST_ALTERED = 0.1
LEAST_SEEN = 0.9
LEAST_CONFIDENCE = 0.8  # on val, most outlines below this are false
LEAST_PAIRS, MOST_SHIFT_METRES = 10, 6

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Changes:
    """A demolished building has its outline from before, and any other its outline from after."""

    polygons: Geometries
    kinds: NDArray[np.object_]
    gained: Floats
    lost: Floats
    """In square metres. Of an altered building, only what lies beyond the tolerance."""
    earlier: Geometries
    """All of the buildings from before."""
    shift: tuple[float, float]
    """Metres east and north from the first layer to the second, which were allowed for."""
    doubtful: int
    """Buildings in one layer only that are too small or too unsure to be called a change."""
    unseen: int


def _shift(before: Geometries, after: Geometries) -> Floats:
    """The usual step from a building to the nearest of like size, if most buildings take it."""
    if min(len(before), len(after)) < LEAST_PAIRS:
        return np.zeros(2)
    old, new = shapely.centroid(before), shapely.centroid(after)
    one, other = shapely.STRtree(new).query_nearest(old, MOST_SHIFT_METRES, all_matches=False)
    alike = np.abs(np.log(shapely.area(before[one]) / shapely.area(after[other]))) < np.log(1.5)
    if alike.sum() < max(LEAST_PAIRS, 0.1 * min(len(before), len(after))):
        return np.zeros(2)
    steps = shapely.get_coordinates(new[other[alike]]) - shapely.get_coordinates(old[one[alike]])
    return np.asarray(np.median(steps, axis=0))


def _beyond(shapes: Geometries, others: Geometries, tolerance: float) -> Geometries:
    """What is left of each shape, further than the tolerance from all of the others."""
    margins = shapely.buffer(others, tolerance, join_style="mitre", mitre_limit=2)
    one, other = shapely.STRtree(margins).query(shapes, "intersects")
    turn, rest = np.arange(len(one)) - np.searchsorted(one, one), shapes.copy()
    order = np.argsort(turn, kind="stable")
    for now in np.split(order, np.flatnonzero(np.diff(turn[order])) + 1):
        rest[one[now]] = shapely.difference(rest[one[now]], margins[other[now]])
    return rest


def _seen_part(shapes: Geometries, ground: Any) -> Floats:
    if ground is None:
        return np.ones(len(shapes))
    shapely.prepare(ground)
    part = shapely.intersects(ground, shapes).astype(float)
    for index in np.flatnonzero((part > 0) & ~shapely.contains(ground, shapes)):
        near = shapely.clip_by_rect(ground, *shapes[index].buffer(1).bounds)
        part[index] = shapely.make_valid(near).intersection(shapes[index]).area / shapes[index].area
    return np.asarray(part)


def compare(before: Cadastre, after: Cadastre, tolerance: float, min_area: float) -> Changes:
    """Both layers are in metres."""
    extents = [extent_of(layer) for layer in (before, after)]
    if all(extent is not None for extent in extents) and not shapely.dwithin(*extents, 1000):
        raise MansardError(
            f"{before.path} and {after.path} are of different ground. Check their CRS."
        )
    shift = _shift(before.polygons, after.polygons)
    moved = before.moved(lambda x, y: (x + shift[0], y + shift[1]))
    old, new = shapely.make_valid(moved.polygons), shapely.make_valid(after.polygons)
    old_areas, new_areas = shapely.area(old), shapely.area(new)

    was, is_now = shapely.STRtree(new).query(old, "intersects")
    shared = shapely.area(shapely.intersection(old[was], new[is_now]))
    linked = shared >= LEAST_SHARED * np.minimum(old_areas[was], new_areas[is_now])
    was, is_now = was[linked], is_now[linked]
    stays, stood = np.isin(np.arange(len(old)), was), np.isin(np.arange(len(new)), is_now)

    def difference(
        shapes: Geometries, others: Geometries, own: Cadastre, other: Cadastre
    ) -> tuple[Geometries, Floats]:
        """Each one's part that the other layer looked at and lacks, and its area if it counts."""
        rest = _beyond(shapes, others, tolerance)
        areas = shapely.area(rest)
        large = areas >= np.maximum(min_area, LEAST_ALTERED * shapely.area(shapes))
        large &= (areas > 0) & (own.confidence >= LEAST_CONFIDENCE)
        large[large] = _seen_part(rest[large], other.coverage) >= LEAST_SEEN
        return rest, areas * large

    _, gained = difference(new, old, after, moved)
    gone, lost_by_old = difference(old, new, moved, after)
    # A row of houses that has lost an end has not lost it at every door.
    beside = shapely.dwithin(gone[was], new[is_now], 2 * tolerance + 1) * 1.0
    portion = beside / np.maximum(np.bincount(was, beside, len(old)), 1)[was]
    lost = np.bincount(is_now, lost_by_old[was] * portion, len(new))

    def judged(shapes: Geometries, matched: Any, own: Cadastre, other: Cadastre) -> tuple[Any, Any]:
        seen = matched | (_seen_part(shapes, other.coverage) >= LEAST_SEEN)
        sure = (shapely.area(shapes) >= min_area) & (own.confidence >= LEAST_CONFIDENCE)
        return seen, matched | sure

    (new_seen, new_sure), (old_seen, old_sure) = (
        judged(new, stood, after, moved),
        judged(old, stays, moved, after),
    )
    kept, razed = new_seen & new_sure, old_seen & old_sure & ~stays
    kinds = np.select([~stood, gained + lost > 0], [NEW, ALTERED], UNCHANGED).astype(object)
    return Changes(
        np.concatenate([after.polygons[kept], before.polygons[razed]]),
        np.concatenate([kinds[kept], np.full(razed.sum(), DEMOLISHED, object)]),
        np.concatenate([np.where(stood, gained, new_areas)[kept], np.zeros(razed.sum())]),
        np.concatenate([lost[kept], old_areas[razed]]),
        before.polygons,
        (float(shift[0]), float(shift[1])),
        int((new_seen & ~new_sure).sum() + (old_seen & ~old_sure).sum()),
        int((~new_seen).sum() + (~old_seen).sum()),
    )
