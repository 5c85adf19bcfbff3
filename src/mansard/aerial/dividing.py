"""Cutting a region's outline along its party walls, so that neighbours share them exactly."""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from mansard.aerial.regions import Regions
from mansard.aerial.regularising import MOST_SHIFT, Points
from mansard.aerial.tracing import Geometries

WALL_TOLERANCE = 1.8
SNAP_DEGREES = 20


def traced_walls(regions: Regions) -> tuple[Geometries, NDArray[np.intp]]:
    """Lines along the pixels' sides, and the region of each, in the regions' order."""
    rows = regions.walls[np.argsort(regions.walls[:, 0], kind="stable")]
    walled, index = np.unique(rows[:, 0].astype(np.intp), return_inverse=True)
    sides = shapely.multilinestrings(
        shapely.linestrings(rows[:, 1:].reshape(-1, 2, 2)), indices=index
    )
    lines, owner = shapely.get_parts(shapely.line_merge(sides), return_index=True)
    return shapely.simplify(lines, 0), walled[owner]


def straightened(lines: Geometries, axes: Points) -> Geometries:
    """Square to their buildings where nearly so, and long enough to reach a redrawn outline."""
    simple = shapely.simplify(lines, WALL_TOLERANCE)
    corners, line = shapely.get_coordinates(simple, return_index=True)
    points = corners.view(complex)[:, 0]
    first = np.searchsorted(line, np.arange(len(lines)))
    last = np.append(first[1:], len(points)) - 1

    chord = points[last] - points[first]
    askew = np.angle((chord * axes.conj()) ** 4) / 4
    half = chord / 2 * np.exp(-1j * askew * (np.abs(askew) < np.radians(SNAP_DEGREES)))
    middle = shapely.get_coordinates(shapely.centroid(lines)).view(complex)[:, 0]
    plain = last == first + 1
    points[first[plain]], points[last[plain]] = (middle - half)[plain], (middle + half)[plain]
    for end, within in ((first, first + 1), (last, last - 1)):
        points[end] += MOST_SHIFT * np.exp(1j * np.angle(points[end] - points[within]))
    return np.asarray(shapely.linestrings(points.real, points.imag, indices=line))


def _without_slivers(faces: list[Any], least: float) -> list[Any]:
    """Each that is too small to be a building joins the one with which it shares most wall."""
    faces = sorted(faces, key=lambda face: face.area)
    while len(faces) > 1 and faces[0].area < least:
        sliver = faces.pop(0)
        shared = shapely.length(shapely.intersection(sliver, faces))
        if shared.max() > 0:
            faces[shared.argmax()] = faces[shared.argmax()].union(sliver)
            faces.sort(key=lambda face: face.area)
    return faces


def divide(
    outlines: Geometries, walls: Geometries, wall_owner: NDArray[np.intp], least: float
) -> tuple[Geometries, NDArray[np.intp]]:
    """The buildings, and the outline that each came from. A wall that ends short cuts nothing."""
    walled, index = np.unique(wall_owner, return_inverse=True)
    noded = shapely.union(
        shapely.boundary(outlines[walled]), shapely.multilinestrings(walls, indices=index)
    )
    faces, owner = shapely.get_parts(shapely.polygonize(noded[:, None]), return_index=True)
    owner = walled[owner]
    roofed = shapely.contains(outlines[owner], shapely.point_on_surface(faces))
    faces, owner = faces[roofed], owner[roofed]

    for region in np.unique(owner[shapely.area(faces) < least]):
        start, stop = np.searchsorted(owner, [region, region + 1])
        joined = _without_slivers(list(faces[start:stop]), least)
        faces[start:stop] = joined + [None] * (stop - start - len(joined))
    exists = ~shapely.is_missing(faces)
    is_cut = np.bincount(owner[exists], minlength=len(outlines)) > 1
    exists &= is_cut[owner]
    return (
        np.concatenate([outlines[~is_cut], faces[exists]]),
        np.concatenate([np.flatnonzero(~is_cut), owner[exists]]),
    )
