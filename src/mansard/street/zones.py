"""Parts of a site, and the mean shares in each."""

import statistics
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from mansard.street.surveying import Viewpoint


@dataclass(frozen=True)
class Summary:
    name: str
    viewpoints: int
    shares: dict[str, float]
    """Each viewpoint counts the same. Empty where there is none."""


def summarise(name: str, viewpoints: list[Viewpoint]) -> Summary:
    names = viewpoints[0].shares if viewpoints else ()
    means = {key: statistics.fmean(point.shares[key] for point in viewpoints) for key in names}
    return Summary(name, len(viewpoints), means)


def summarise_zones(zones: dict[str, Any], viewpoints: list[Viewpoint]) -> list[Summary]:
    placed = [point for point in viewpoints if point.position]
    tree = shapely.STRtree(
        shapely.points(np.reshape([point.position for point in placed], (-1, 2)))
    )
    return [
        summarise(name, [placed[index] for index in sorted(tree.query(zone, "intersects"))])
        for name, zone in zones.items()
    ]
