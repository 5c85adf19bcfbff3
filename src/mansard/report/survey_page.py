"""The page of `survey`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from PIL import Image

from mansard.imagery.photo import resized, resized_ids
from mansard.models.folder import Model
from mansard.models.share_errors import ShareErrors
from mansard.report import site_map
from mansard.report.pages import jpeg_uri, render, tinted
from mansard.report.site_map import Basemap, Frame
from mansard.street.measuring import PREVIEW_WIDTH, Method
from mansard.street.surveying import Store, Viewpoint, role_share
from mansard.street.zones import Summary
from mansard.workers import core_count, ordered_map

FULL_SIZE_PICTURES = 80  # with more, each is smaller, so that the page grows no larger
MAX_PICTURES = 600
QUALITY = 70


@dataclass(frozen=True)
class Site:
    name: str
    viewpoints: list[Viewpoint]
    summary: Summary
    zones: list[Summary]
    zone_shapes: dict[str, Any]
    basemap: Basemap
    skipped: list[str]
    errors: ShareErrors | None


def _pictures(site: Site, store: Store, model: Model) -> dict[str, tuple[str, str]]:
    """Tinted and plain, for every viewpoint or for an even sample."""
    shown = site.viewpoints[:: math.ceil(len(site.viewpoints) / MAX_PICTURES)]
    most_pixels = PREVIEW_WIDTH**2 / 2 * min(1, FULL_SIZE_PICTURES / len(shown))

    def pair(point: Viewpoint) -> tuple[str, tuple[str, str]]:
        pixels, ids = (
            np.asarray(Image.open(store.file(point.image, end))) for end in (".jpg", ".png")
        )
        height, width, _ = pixels.shape
        zoom = min(1, math.sqrt(most_pixels / (height * width)))
        shape = math.ceil(height * zoom), math.ceil(width * zoom)
        pixels = resized(pixels, shape)
        overlay = tinted(pixels, resized_ids(ids, shape), model.card.classes)
        return point.image, (jpeg_uri(overlay, QUALITY), jpeg_uri(pixels, QUALITY))

    return dict(ordered_map(pair, shown, core_count(), ahead=core_count()))


def _map(site: Site) -> dict[str, Any] | None:
    placed = {n: point.position for n, point in enumerate(site.viewpoints, 1) if point.position}
    if not placed:
        return None
    frame, zones = Frame([*placed.values()]), []
    for name, shape in site.zone_shapes.items():
        if not (seen := frame.visible(shape)).is_empty:
            left, top, _, _ = shapely.bounds(seen)
            zones.append((name, site_map.outlines(seen)[0], max(left, 0), max(top, 0)))
    return {
        "size": (site_map.WIDTH, site_map.HEIGHT),
        "points": [
            (n, site.viewpoints[n - 1], *frame.place(*place)) for n, place in placed.items()
        ],
        "marker": float(np.clip(6 / math.sqrt(len(placed)), 0.3, 1)),
        "zones": zones,
        "scale_bar": frame.scale_bar,
    }


def survey_page(site: Site, store: Store, model: Model, method: Method) -> bytes:
    classes = model.card.classes

    def index(role: Any, summary: Summary) -> float | None:
        return role_share([*summary.shares.values()], classes, role) if summary.shares else None

    return render(
        "survey.html",
        title=f"Survey of {site.name}",
        site=site,
        classes=[entry for entry in classes if entry.id not in method.excluded],
        excluded=[classes[class_id].name for class_id in method.excluded],
        index=index,
        model=model,
        method=method,
        map=_map(site),
        pictures=_pictures(site, store, model),
    )
