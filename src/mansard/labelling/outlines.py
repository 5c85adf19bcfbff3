"""From a mask to a few polygons that paint it again.

Large regions come first and small ones lie on top, so holes need no polygons of their own. Each
region runs on beneath those above it, which spares vertices and leaves no gaps between them.
"""

import cv2
import numpy as np
from numpy.typing import NDArray
from rasterio.features import sieve

from mansard.datasets.shapes import Shape, paint
from mansard.imagery.photo import fitted, resized_ids

Mask = NDArray[np.uint8]
Ring = NDArray[np.int32]

TOLERANCE = 0.003  # of the image's longer side
SPECK = 4e-4  # of its area
LEAST_AGREEMENT = 0.985
TRIES = 4
MAX_SIDE = 2048  # at which even the last try's tolerance is about a pixel


def outer_rings(region: NDArray[np.bool_], offset: tuple[int, int] = (0, 0)) -> list[Ring]:
    """Through the centres of its edge pixels, as x and y, with the largest first."""
    rings, _ = cv2.findContours(
        region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=offset
    )
    return sorted(
        (np.asarray(ring[:, 0], np.int32) for ring in rings), key=cv2.contourArea, reverse=True
    )


def simplified(ring: Ring, tolerance: float) -> NDArray[np.float64]:
    """A small shape is held closer, so that it keeps its form."""
    closest = min(tolerance, 0.06 * cv2.contourArea(ring) ** 0.5)
    return np.asarray(cv2.approxPolyDP(ring, max(closest, 0.5), True)[:, 0], np.float64)


def _regions(ids: Mask) -> list[tuple[int, Ring]]:
    """Each one's class and outer ring, also where it lies in a hole of its own class."""
    found = []
    for class_id in np.flatnonzero(np.bincount(ids.ravel())).tolist():
        rings, nesting = cv2.findContours(
            (ids == class_id).view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
        )
        found += [
            (class_id, ring[:, 0].astype(np.int32))
            for ring, links in zip(rings, nesting[0], strict=True)
            if links[3] < 0
        ]
    return sorted(found, key=lambda region: -cv2.contourArea(region[1]))


def _outline(
    ids: Mask, names: list[str], undrawn: int | None, tolerance: float, speck: int
) -> list[tuple[int, Shape]]:
    clean = sieve(ids, speck, connectivity=8) if 1 < speck < ids.size else ids
    layers, drawn = np.zeros(ids.shape, np.int32), []
    for class_id, ring in _regions(clean):
        # Background needs a polygon only where another would cover it.
        if class_id != undrawn or layers[ring[0, 1], ring[0, 0]]:
            drawn.append((class_id, ring))
            cv2.fillPoly(layers, [ring], (len(drawn),))

    reach, shapes = int(2 * tolerance) + 1, []
    for layer, (class_id, ring) in enumerate(drawn, 1):
        left, top = (ring.min(0) - reach).clip(min=0).tolist()
        right, bottom = (ring.max(0) + reach + 1).tolist()
        near = layers[top:bottom, left:right]
        grown = cv2.dilate((near == layer).view(np.uint8), np.ones((2 * reach + 1,) * 2, np.uint8))
        cv2.fillConvexPoly(grown, cv2.convexHull(ring) - np.array([left, top], np.int32), (1,))
        for whole in outer_rings((grown > 0) & (near >= layer), (left, top))[:1]:
            if len(points := simplified(whole, tolerance)) >= 3:
                shapes.append(
                    (
                        class_id,
                        Shape(names[class_id], "polygon", _to_edges(points, ids.shape, tolerance)),
                    )
                )
    return shapes


def _to_edges(
    points: NDArray[np.float64], shape: tuple[int, ...], tolerance: float
) -> NDArray[np.float64]:
    """Points near the image's edge go onto it, which leaves no sliver along it."""
    last = np.array(shape[::-1]) - 1
    return np.where(points <= tolerance, 0, np.where(points >= last - tolerance, last, points))


def outline(ids: Mask, names: list[str], undrawn: int | None) -> list[Shape]:
    """The simplest polygons that keep nearly every pixel. `undrawn` is the background's id."""
    whole = (ids.shape[0], ids.shape[1])
    size = fitted(whole, MAX_SIDE)
    ids = resized_ids(ids, size)
    for attempt in range(TRIES):
        tolerance, speck = TOLERANCE * max(size) / 2**attempt, int(SPECK * ids.size / 3**attempt)
        drawn = _outline(ids, names, undrawn, tolerance, speck)
        shapes = [shape for _, shape in drawn]
        painted = np.asarray(paint(shapes, [class_id + 1 for class_id, _ in drawn], size), int) - 1
        if (
            np.mean(np.where(painted < 0, -1 if undrawn is None else undrawn, painted) == ids)
            >= LEAST_AGREEMENT
        ):
            break
    # From first pixel to last, so that points on the image's edges stay on them.
    zoom = np.subtract(whole, 1)[::-1] / np.maximum(np.subtract(size, 1), 1)[::-1]
    return [Shape(shape.label, shape.kind, (shape.points * zoom).round()) for shape in shapes]
