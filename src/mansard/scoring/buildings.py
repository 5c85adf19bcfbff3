"""Scoring buildings one by one: a prediction finds a building if their IoU is a half or more."""

from dataclasses import dataclass, field, replace
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from mansard.aerial.coverage import seen_ground, unseen_ground
from mansard.aerial.drafting import MIN_AREA_M2, Drafter
from mansard.aerial.joining import Joiner
from mansard.aerial.regions import find_regions, outline_of
from mansard.aerial.totals import size_names
from mansard.aerial.tracing import Geometries
from mansard.classes import ClassTable, name_key
from mansard.runtimes.segmenting import Tile
from mansard.scoring.confusion import Interval, number, ratio
from mansard.scoring.distances import PREDICTION, TRUTH
from mansard.scoring.spool import Spool, by_distance
from mansard.tiling import Box

LEAST_IOU = 0.5
SIZE_EDGES_M2 = (50, 200, 1000)
CHUNK_PIXELS = 2048

Matches = NDArray[np.float64]
"""(..., 4, sizes): true buildings, those found, predicted ones, and those that are right."""


@dataclass(frozen=True)
class BuildingScores:
    true: int
    found: int
    predicted: int
    precision: float | None
    recall: float | None
    f1: float | None
    by_size: dict[str, "BuildingScores"] = field(default_factory=dict)
    """Recall goes by the true building's size, and precision by the predicted one's."""
    intervals: dict[str, Interval] = field(default_factory=dict)


def building_ids(classes: ClassTable) -> list[int]:
    named = [entry.id for entry in classes if name_key(entry.name) in ("building", "buildings")]
    return named or [entry.id for entry in classes if entry.role == "built"]


def building_rates(matches: Matches) -> dict[str, NDArray[np.float64]]:
    true, found, predicted, right = np.moveaxis(matches.sum(-1), -1, 0)
    precision, recall = ratio(right, predicted), ratio(found, true)
    f1 = np.where(found * right > 0, ratio(2 * precision * recall, precision + recall), 0)
    return {"precision": precision, "recall": recall, "f1": np.where(true + predicted, f1, np.nan)}


def building_scores(matches: Matches) -> BuildingScores:
    def scores(part: Matches) -> BuildingScores:
        true, found, predicted, _ = part.sum(-1).astype(int).tolist()
        precision, recall, f1 = map(number, building_rates(part).values())
        return BuildingScores(true, found, predicted, precision, recall, f1)

    names = size_names(SIZE_EDGES_M2)
    by_size = {name: scores(matches[:, [index]]) for index, name in enumerate(names)}
    return replace(scores(matches), by_size=by_size)


class Matcher:
    """Gathers one image's true and predicted outlines, from tiles of ids or as they were drawn."""

    def __init__(
        self, spool: Spool, shape: tuple[int, int], pixel_size: tuple[float, float]
    ) -> None:
        self._spool, self._frame = spool, outline_of(Box(0, 0, *shape))
        self._drafter = Drafter(pixel_size, max(pixel_size))
        self._joiners = {side: Joiner(shape) for side in (TRUTH, PREDICTION)}
        self._ignored: list[Any] = []
        self.given: set[str] = set()
        """The sides that have their outlines already."""

    def add_polygons(self, side: str, polygons: Geometries) -> None:
        self.given.add(side)
        polygons = polygons[shapely.intersects(polygons, self._frame)]
        cells = (shapely.bounds(polygons)[:, :2] // CHUNK_PIXELS).view(complex)[:, 0]
        order = np.argsort(cells, kind="stable")
        for chunk in np.split(polygons[order], np.flatnonzero(np.diff(cells[order])) + 1):
            if len(chunk):
                data = shapely.to_wkb(shapely.geometrycollections(chunk))
                self._spool.put(side, shapely.total_bounds(chunk), data)

    def add_tile(
        self, side: str, tile: Tile, is_building: NDArray[np.uint8], least_confidence: float = 0
    ) -> None:
        """As `footprints --raw` would outline it. `is_building` is 1 or 0 for each id."""
        wide = tile.surroundings and tile.surroundings._replace(
            ids=np.asarray(cv2.LUT(tile.surroundings.ids, is_building), np.uint8)
        )
        tile = replace(
            tile, ids=np.asarray(cv2.LUT(tile.ids, is_building), np.uint8), surroundings=wide
        )
        inner, rim = find_regions(tile, 1, self._drafter.least_core)
        regions = inner + self._joiners[side].add(tile.box, rim)
        drafter = replace(self._drafter, least_confidence=least_confidence)
        self.add_polygons(side, drafter.draft(regions, np.empty(0, object)).polygons)

    def count_only(self, box: Box, counted: NDArray[np.bool_]) -> None:
        self._ignored.extend(unseen_ground(box, seen_ground(box, counted)))

    def _load(self, side: str, index: int, ignored: Any) -> tuple[Geometries, NDArray[np.intp]]:
        """Cut to the ground that counts, and each one's size class."""
        polygons = shapely.get_parts(shapely.from_wkb(self._spool.get(side, index)))
        leaves = ~shapely.covered_by(shapely.envelope(polygons), self._frame)
        polygons[leaves] = shapely.intersection(polygons[leaves], self._frame)
        for gap in ignored.geometries[ignored.query(shapely.box(*self._spool.bounds(side)[index]))]:
            cut = shapely.intersects(gap, polygons)
            polygons[cut] = shapely.difference(polygons[cut], gap)
        areas = (shapely.area(polygons) / self._drafter.pixels_in(1)).round(2)
        kept = areas >= MIN_AREA_M2
        return polygons[kept], np.searchsorted(SIZE_EDGES_M2, areas[kept], "right")

    def matches(self) -> Matches:
        shapely.prepare(self._ignored)
        ignored, counts = shapely.STRtree(self._ignored), np.zeros((4, len(SIZE_EDGES_M2) + 1))
        places, taken = self._spool.bounds(PREDICTION), set[tuple[int, int]]()
        for index in range(len(places)):
            np.add.at(counts[2], self._load(PREDICTION, index, ignored)[1], 1)
        for index, place in enumerate(self._spool.bounds(TRUTH)):
            truth, sizes = self._load(TRUTH, index, ignored)
            np.add.at(counts[0], sizes, 1)
            tree, pairs = shapely.STRtree(truth), list[Any]()
            for other, gap in by_distance(places, place):
                if gap:
                    break
                predicted, predicted_sizes = self._load(PREDICTION, other, ignored)
                guess, true, iou = overlaps(predicted, tree)
                pairs += zip(
                    -iou, true, [other] * len(iou), guess, predicted_sizes[guess], strict=True
                )
            found = set()
            for _, true, other, guess, size in sorted(pairs):
                if true not in found and (other, guess) not in taken:
                    found.add(true)
                    taken.add((other, guess))
                    counts[1, sizes[true]] += 1
                    counts[3, size] += 1
        return counts


def overlaps(predicted: Geometries, truth: Any) -> tuple[Any, Any, Any]:
    """The indexes of each pair that matches, with its IoU. `truth` is an STRtree."""
    guess, true = truth.query(predicted)
    one, other = shapely.area(predicted)[guess], shapely.area(truth.geometries)[true]
    alike = np.minimum(one, other) >= LEAST_IOU * np.maximum(one, other)
    guess, true, total = guess[alike], true[alike], (one + other)[alike]
    shared = shapely.area(shapely.intersection(predicted[guess], truth.geometries[true]))
    iou = shared / (total - shared)
    return guess[iou >= LEAST_IOU], true[iou >= LEAST_IOU], iou[iou >= LEAST_IOU]
