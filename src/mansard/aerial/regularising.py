"""From staircases of pixels to drafted outlines, for many polygons at once.

Points are spread along every ring, and each is given one of the polygon's four main directions.
A run of one direction is a wall, unless it strays too far from a line: then it keeps its own shape.
Lengths are in units of the smallest detail that can be trusted, about one of the model's pixels.
"""

from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from mansard.aerial.tracing import Geometries

FREE = 4
"""In place of a direction from 0 to 3, for a slanted or curved stretch."""
LEAST_JOG = 1.4
JOG_ROUNDS = 3
# A rounded corner is slanted too, but for fewer points.
SLANT_DEGREES, SLANT_REACH, LEAST_SLANT = 22, 4, 14
MOST_SPREAD, LEAST_STRAY = 0.75, 14
FREE_TOLERANCE = 0.7
MOST_AREA_CHANGE = 0.25
MOST_SHIFT = 4.0
"""No outline's bounds grow by more."""

Points = NDArray[np.complex128]
Indexes = NDArray[np.intp]


class _Rings:
    """Items that lie ring after ring, each ring closing on itself."""

    def __init__(self, counts: Indexes) -> None:
        self.counts, self.firsts = counts, np.cumsum(counts) - counts
        self.of = np.repeat(np.arange(len(counts)), counts)
        self.first, self.count = self.firsts[self.of], counts[self.of]
        self.index = np.arange(len(self.of))

    def along(self, steps: Any) -> Indexes:
        """The item that many steps on, which must be less than a whole turn."""
        moved = self.index + steps
        moved -= self.count * (moved >= self.first + self.count)
        moved += self.count * (moved < self.first)
        return np.asarray(moved)


class _Runs(NamedTuple):
    order: Indexes
    """The points, with each ring turned to begin where a run does."""
    starts: Indexes
    lengths: Indexes
    kinds: NDArray[Any]
    rings: _Rings
    """Of the runs."""

    def means(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(np.add.reduceat(values[self.order], self.starts) / self.lengths)

    def spread_out(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each run's value at each of its points."""
        each = np.empty(len(self.order), values.dtype)
        each[self.order] = np.repeat(values, self.lengths)
        return each


def _runs(kinds: NDArray[Any], rings: _Rings, previous: Indexes) -> _Runs:
    begins = kinds != kinds[previous]
    begins[rings.firsts] |= ~np.logical_or.reduceat(begins, rings.firsts)
    starts = np.flatnonzero(begins)
    counts = np.bincount(rings.of[starts])
    turns = starts[np.cumsum(counts) - counts] - rings.firsts
    turned = starts - turns[rings.of[starts]]
    lengths = np.diff(turned, append=len(kinds))
    return _Runs(rings.along(turns[rings.of]), turned, lengths, kinds[starts], _Rings(counts))


def _spread_points(rings: Geometries) -> tuple[Points, _Rings]:
    corners, ring = shapely.get_coordinates(rings, return_index=True)
    points = corners.view(complex)[:, 0]
    steps = np.where(np.diff(ring), 1, np.abs(np.diff(points)))
    travelled, lengths = np.concatenate([[0], np.cumsum(steps)]), shapely.length(rings)
    spread = _Rings(np.maximum(np.rint(lengths), 8).astype(np.intp))
    begun = travelled[np.searchsorted(ring, np.arange(len(rings)))]
    places = (spread.index - spread.first + 0.5) * (lengths / spread.counts)[spread.of]
    return np.interp(begun[spread.of] + places, travelled, points), spread


def _total(values: Points, owner: Indexes) -> Points:
    return np.asarray(np.bincount(owner, values.real) + 1j * np.bincount(owner, values.imag))


def _direction(tangents: Points) -> NDArray[np.int8]:
    x, y = tangents.real, tangents.imag
    upright = np.abs(y) > np.abs(x)
    return np.asarray(upright + 2 * (np.where(upright, y, x) < 0), np.int8)


def _offsets(runs: _Runs, points: Points) -> NDArray[np.float64]:
    """Where each wall's line crosses the other axis."""
    centres = runs.means(points)
    return np.where(runs.kinds % 2, centres.real, centres.imag)


def _without_jogs(runs: _Runs, points: Points) -> NDArray[Any]:
    """The kinds of the runs, with each step too small to trust joined to the walls beside it."""
    before, after, offsets = runs.rings.along(-1), runs.rings.along(1), _offsets(runs, points)
    is_step = (runs.kinds[before] == runs.kinds[after]) & (runs.kinds[before] != FREE)
    height = np.where(is_step, np.abs(offsets[before] - offsets[after]), np.inf)
    height[(runs.kinds == FREE) | (runs.rings.count <= 4)] = np.inf
    # Of two steps side by side, only the smaller goes in one round.
    height += 1e-6 * (runs.rings.index - runs.rings.first)
    goes = (height < LEAST_JOG) & (height < height[before]) & (height < height[after])
    return np.where(goes, runs.kinds[before], runs.kinds)


def _find_walls(points: Points, rings: _Rings, owner: Indexes) -> tuple[_Runs, Points]:
    """And each polygon's main direction, as a unit vector."""
    previous = rings.along(-1)
    reach = np.searchsorted([16, 48], rings.counts, "right")[rings.of] + 1
    tangents = points[rings.along(reach)] - points[rings.along(-reach)]
    # Four times the angle is the same for all four walls of a rectangle.
    squares = tangents * tangents
    fourfold = _total(squares * squares / np.maximum(np.abs(squares), 1e-9), owner)
    axes = np.exp(0.25j * np.angle(fourfold))
    unturn = axes.conj()[owner]
    level, kinds = points * unturn, _direction(tangents * unturn)

    far = (points[rings.along(SLANT_REACH)] - points[rings.along(-SLANT_REACH)]) * unturn
    x, y = np.abs(far.real), np.abs(far.imag)
    slanted = np.minimum(x, y) > np.tan(np.radians(SLANT_DEGREES)) * np.maximum(x, y)
    slants = _runs(slanted, rings, previous)
    is_long = slants.kinds & (slants.lengths >= LEAST_SLANT) & (slants.rings.count > 1)
    kinds[slants.spread_out(is_long)] = FREE

    runs = _runs(kinds, rings, previous)
    for _ in range(JOG_ROUNDS):
        runs = _runs(runs.spread_out(_without_jogs(runs, level)), rings, previous)

    # The walls' own lines say more exactly which way the building faces.
    from_centre = level - runs.spread_out(runs.means(level))
    lie = runs.means(from_centre * from_centre) * np.where(runs.kinds % 2, -1, 1)
    reach_squared = runs.means(from_centre.real**2 + from_centre.imag**2)
    run_owner = owner[runs.order[runs.starts]]

    def strays(turn: Points) -> NDArray[np.bool_]:
        spread = (reach_squared - (lie * turn.conj()[run_owner] ** 2).real) / 2
        return np.asarray((spread > MOST_SPREAD**2) & (runs.lengths >= LEAST_STRAY))

    turn = np.ones(len(axes), complex)
    for _ in range(2):
        weights = runs.lengths * (runs.kinds != FREE) * np.where(strays(turn), 0.01, 1)
        turn = np.exp(0.5j * np.angle(_total(lie * weights, run_owner) + 1e-9))
    kinds = runs.spread_out(np.where(strays(turn), FREE, runs.kinds))
    return _runs(kinds, rings, previous), axes * turn


def _corners(runs: _Runs, level: Points) -> tuple[Points, Indexes]:
    """The outline's vertices in order, and the ring of each."""
    offsets, after, before = _offsets(runs, level), runs.rings.along(1), runs.rings.along(-1)
    ordered, upright, free = level[runs.order], runs.kinds % 2 == 1, runs.kinds == FREE
    meeting = (ordered[runs.starts + runs.lengths - 1] + ordered[runs.starts[after]]) / 2

    def on_wall(points: Points, run: Any) -> Points:
        moved = np.where(
            upright[run], offsets[run] + 1j * points.imag, points.real + 1j * offsets[run]
        )
        return np.where(free[run], points, moved)

    square = ~free & ~free[after] & (upright != upright[after])
    ends = on_wall(meeting, runs.rings.index)
    nexts = on_wall(np.where(square, ends, meeting), after)
    ends = np.where(square | free, nexts, ends)
    doubled = ~square & ~free & ~free[after]
    vertices, run = [ends, nexts[doubled]], [runs.rings.index, np.flatnonzero(doubled)]

    if free.any():
        stretches = _Rings(runs.lengths[free])
        path = ordered[np.repeat(free, runs.lengths)]
        path[1:-1] = (path[:-2] + path[2:]) / 4 + path[1:-1] / 2
        path[stretches.firsts] = ends[before][free]
        path[stretches.firsts + stretches.counts - 1] = ends[free]
        lines = shapely.linestrings(path.real, path.imag, indices=stretches.of)
        lines = shapely.simplify(lines, FREE_TOLERANCE, preserve_topology=False)
        bends, line = shapely.get_coordinates(lines, return_index=True)
        inner = (np.diff(line, prepend=-1) == 0) & (np.diff(line, append=-1) == 0)
        vertices.insert(0, bends.view(complex)[inner, 0])
        run.insert(0, np.flatnonzero(free)[line[inner]])
    order = np.argsort(np.concatenate(run), kind="stable")
    return np.concatenate(vertices)[order], runs.rings.of[np.concatenate(run)[order]]


def regularise(polygons: Geometries, least_hole: float = 0) -> tuple[Geometries, Points]:
    """Valid outlines, and each one's main direction as a unit vector. Smaller holes are filled."""
    if not len(polygons):
        return polygons, np.empty(0, complex)
    rings, ring_owner = shapely.get_rings(polygons, return_index=True)
    kept = np.diff(ring_owner, prepend=-1) > 0
    kept[~kept] = shapely.area(shapely.polygons(rings[~kept])) >= least_hole
    rings, ring_owner = rings[kept], ring_owner[kept]

    points, spread = _spread_points(rings)
    owner = ring_owner[spread.of]
    runs, axes = _find_walls(points, spread, owner)
    corners, ring = _corners(runs, points * axes.conj()[owner])
    corners *= axes[ring_owner[ring]]

    closes = np.bincount(ring, minlength=len(rings)) >= 3
    drawn, used = rings.copy(), closes[ring]
    shapely.linearrings(corners.real[used], corners.imag[used], indices=ring[used], out=drawn)
    drafted = shapely.polygons(drawn, indices=ring_owner)

    growth = (shapely.bounds(drafted) - shapely.bounds(polygons)) * (-1, -1, 1, 1)
    change = shapely.area(drafted) / shapely.area(polygons) - 1
    failed = (np.abs(change) > MOST_AREA_CHANGE) | (growth.max(axis=1) > MOST_SHIFT)
    failed |= ~shapely.is_valid(drafted) | (np.bincount(ring_owner, ~closes) > 0)
    drafted[failed] = _plainly(polygons[failed])
    return drafted, axes


def _plainly(polygons: Geometries) -> Geometries:
    """For the few whose walls would cross: a rectangle if one fits, or else fewer vertices."""
    boxes = shapely.oriented_envelope(polygons)
    fits = shapely.area(boxes) < (1 + MOST_AREA_CHANGE) * shapely.area(polygons)
    fits &= shapely.area(polygons) < LEAST_STRAY**2
    simpler = shapely.simplify(polygons, 1)
    return np.where(fits, boxes, np.where(shapely.is_valid(simpler), simpler, polygons))
