"""What SAM is asked: to outline a user's boxes and points, and to snap a model's regions."""

from collections.abc import Sequence
from typing import Any, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from mansard.labelling.outlines import TOLERANCE, Mask, outer_rings, simplified

PROMPTS = ("rectangle", "point", "points")
BOX_SLACK = 0.1  # of a rough box's size, by which its object may stick out
LEAST_PART = 0.1  # of the largest piece of an answer
MAX_SNAPS = 30
LEAST_SNAPPED = 1e-3  # of the image's area
LEAST_MATCH = 0.75
BAND = 0.012  # of the image's longer side


class Finder(Protocol):
    shape: tuple[int, int]

    def find(
        self, box: Sequence[float] | None = None, points: Sequence[Sequence[float]] = ()
    ) -> NDArray[np.bool_]: ...


def _answer(finder: Finder, prompts: list[dict[str, Any]]) -> list[list[list[float]]]:
    corners = [p["points"] for p in prompts if p["shape_type"] == "rectangle"]
    points = [point for p in prompts if p["shape_type"] != "rectangle" for point in p["points"]]
    points = np.array(points, float).tolist()
    if not corners:
        region = finder.find(None, points)
    else:
        low, high = np.min(np.array(corners[0], float), 0), np.max(np.array(corners[0], float), 0)
        slack = BOX_SLACK * (high - low)
        (left, top), (right, bottom) = (
            np.array([low - slack, high + slack + 1]).clip(min=0).astype(int)
        )
        region = np.zeros(finder.shape, bool)
        region[top:bottom, left:right] = finder.find([*low, *high], points)[top:bottom, left:right]
    rings = outer_rings(region)
    kept = (
        ring for ring in rings if cv2.contourArea(ring) >= LEAST_PART * cv2.contourArea(rings[0])
    )
    polygons = (simplified(ring, TOLERANCE / 2 * max(finder.shape)) for ring in kept)
    return [polygon.tolist() for polygon in polygons if len(polygon) >= 3]


def outline_prompts(shapes: list[dict[str, Any]], finder: Finder) -> list[dict[str, Any]]:
    """Labelme shapes, with polygons in place of boxes and points. All else stays as it is.

    Points that share a label and a group id with each other, or with a box, are one question.
    """
    questions: dict[Any, list[int]] = {}
    for index, shape in enumerate(shapes):
        if shape.get("shape_type") in PROMPTS and shape["points"]:
            key = (
                index
                if shape.get("group_id") is None
                else (shape["label"], repr(shape["group_id"]))
            )
            boxed = any(shapes[i]["shape_type"] == "rectangle" for i in questions.get(key, ()))
            questions.setdefault(
                index if boxed and shape["shape_type"] == "rectangle" else key, []
            ).append(index)

    results = [[shape] for shape in shapes]
    for first, *others in questions.values():
        if polygons := _answer(finder, [shapes[index] for index in (first, *others)]):
            results[first] = [
                shapes[first] | {"shape_type": "polygon", "points": p} for p in polygons
            ]
            for index in others:
                results[index] = []
    return [shape for result in results for shape in result]


def snap(ids: Mask, finder: Finder, undrawn: int) -> Mask:
    """Move regions' edges out to SAM's, where it sees nearly the same object, and not far."""
    regions = []
    for class_id in set(np.unique(ids).tolist()) - {undrawn}:
        _, pieces, stats, _ = cv2.connectedComponentsWithStats((ids == class_id).view(np.uint8))
        large = (n for n in range(1, len(stats)) if stats[n, 4] >= LEAST_SNAPPED * ids.size)
        regions += [(int(stats[n, 4]), class_id, pieces, n, stats[n, :4].tolist()) for n in large]

    snapped, band = ids.copy(), np.ones((2 * round(BAND * max(ids.shape)) + 1,) * 2, np.uint8)
    for _, class_id, pieces, number, (x, y, wide, high) in sorted(regions, key=lambda r: -r[0])[
        :MAX_SNAPS
    ]:
        region, found = pieces == number, finder.find([x, y, x + wide, y + high])
        if (region & found).sum() >= LEAST_MATCH * (region | found).sum():
            snapped[found & (cv2.dilate(region.view(np.uint8), band) > 0)] = class_id
    return snapped
