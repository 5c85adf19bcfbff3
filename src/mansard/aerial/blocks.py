"""The work on one block of a raster, which is the same here and on another machine."""

import io
import threading
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from mansard.aerial.coverage import seen_ground, unseen_ground
from mansard.aerial.drafting import Drafter
from mansard.aerial.patches import Finds, Patch, recorded
from mansard.aerial.regions import find_regions
from mansard.classes import IGNORED, object_ids
from mansard.imagery.raster import Raster
from mansard.imagery.sources import Source
from mansard.imagery.stretch import Stretch
from mansard.models.card import Card
from mansard.models.scene import Scene
from mansard.runtimes.loading import Device, shared_predictor
from mansard.runtimes.predictor import Predictor
from mansard.runtimes.segmenting import Tile, segment_block
from mansard.tiling import Box
from mansard.workers import core_count, ordered_map

MAX_THREADS = 4


@dataclass(frozen=True)
class Method:
    card: Card
    drafter: Drafter
    threshold: float = 0.5
    keeps_ids: bool = False
    keeps_probabilities: bool = False


def patch_of(tile: Tile, method: Method) -> Patch:
    """The tile's buildings, finished unless one from another tile could come close to them."""
    drafter, valid = method.drafter, tile.ids != IGNORED
    seen = seen_ground(tile.box, valid)
    obstacles, finds = unseen_ground(tile.box, seen), {}
    box = tile.box
    for class_id in object_ids(method.card.classes):
        inner, rim = find_regions(tile, class_id, drafter.least_core)
        room = (shapely.bounds(inner.polygons) - (box.left, box.top, box.right, box.bottom)) * (
            1, 1, -1, -1,
        )  # fmt: skip
        clear = room.min(axis=1) > drafter.reach
        buildings = drafter.draft(inner[clear], obstacles)
        obstacles = np.concatenate([obstacles, buildings.polygons])
        finds[class_id] = Finds(buildings, inner[~clear], rim)
    probabilities = None
    if method.keeps_probabilities:
        planes = [np.where(valid, tile.scores.get(key, 0), np.nan) for key in finds]
        probabilities = np.array(planes, np.float16)
    return Patch(box, seen, finds, tile.ids if method.keeps_ids else None, probabilities)


def _kept_scores(tile: Tile, method: Method) -> dict[int, Any]:
    wanted = tile.scores if method.keeps_probabilities else {}
    return {class_id: plane.astype(np.float16) for class_id, plane in wanted.items()}


def map_block(
    scene: Scene, predictor: Predictor, method: Method, block: Box
) -> Generator[Patch, None, None]:
    with closing(segment_block(scene, predictor, method.card, block, method.threshold)) as tiles:
        threads = min(core_count(), MAX_THREADS)
        lasting = (replace(tile, scores=_kept_scores(tile, method)) for tile in tiles)
        yield from ordered_map(lambda tile: patch_of(tile, method), lasting, threads, threads)


@dataclass(frozen=True)
class Order:
    """All that a worker needs to open the raster and the model for itself."""

    key: str
    source: Source
    bands: tuple[int, ...] | None
    gsd: float | None
    area: Any
    stretch: Stretch | None
    model: str | Path
    device: Device
    method: Method

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Order) and self.key == other.key


_opening = threading.Lock()


@lru_cache(maxsize=1)
def _scene_of(order: Order) -> Scene:
    raster = Raster(order.source, order.bands, stretch=order.stretch)
    raster.limit_to(order.area)
    return Scene(raster, order.method.card, order.gsd)


def fill_order(order: Order, block: Box) -> bytes:
    """On a worker: the block's patches, as `recorded` writes them."""
    with _opening:
        scene = _scene_of(order)
    predictor = shared_predictor(order.key, order.model, order.device, order.method.card.window)
    stream = io.BytesIO()
    for _ in recorded(map_block(scene, predictor, order.method, block), stream):
        pass
    return stream.getvalue()
