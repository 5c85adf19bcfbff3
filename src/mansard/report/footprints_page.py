"""The page of `footprints --report`."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import shapely
from affine import Affine

from mansard.aerial.inputs import picture_of
from mansard.aerial.outputs import FOOTPRINTS, Outputs
from mansard.aerial.totals import SIZE_EDGES_M2, ZoneTotal, areas_m2, size_names
from mansard.aerial.tracing import Geometries
from mansard.datasets.layers import Layer
from mansard.imagery.photo import fitted
from mansard.imagery.raster import Raster
from mansard.models.folder import Model
from mansard.models.scene import Scene
from mansard.report.pages import jpeg_uri, render, svg_path
from mansard.tiling import Box

OVERLAYS = 6
OVERLAY_SIDE = 640
DENSITY_SIDE = 120
MAX_ZONE_ROWS = 500


def _overlay(raster: Raster, outputs: Outputs, box: Box) -> dict[str, Any]:
    height, width = fitted(box.shape, OVERLAY_SIDE)
    down, across = box.shape[0] / height, box.shape[1] / width
    top, left = int(box.top / down), int(box.left / across)
    pixels, valid = raster.read(Box(top, left, top + height, left + width), (down, across))
    pixels[~valid] = 235
    grid = raster.transform @ Affine.scale(across, down) @ Affine.translation(left, top)
    picture = replace(picture_of(raster), shape=(height, width), transform=grid)
    polygons, _ = Layer(outputs.layer.package, FOOTPRINTS, [picture]).on(picture)
    return {
        "size": (width, height),
        "picture": jpeg_uri(pixels),
        "outlines": svg_path(shapely.get_rings(polygons)),
    }


def _density(outputs: Outputs, shape: tuple[int, int]) -> dict[str, Any]:
    """Cells are merged until the map is a bounded size."""
    totals = outputs.totals
    cells = -(-np.array(shape) // totals.cell)
    merged = -(-int(cells.max()) // DENSITY_SIDE)
    counts = np.zeros(-(-cells // merged), np.float32)
    for (row, column), count in totals.by_cell.items():
        counts[max(row, 0) // merged, max(column, 0) // merged] += count
    shade = (255 * np.sqrt(counts / counts.max())).astype(np.uint8)
    colours = cv2.applyColorMap(255 - shade, cv2.COLORMAP_INFERNO)[..., ::-1].copy()
    colours[counts == 0] = 244
    zoom = max(1, 960 // max(counts.shape))
    large = np.asarray(colours.repeat(zoom, 0).repeat(zoom, 1), np.uint8)
    return {"picture": jpeg_uri(large, 90), "most": int(counts.max()), "merged": merged}


def footprints_page(
    scene: Scene,
    outputs: Outputs,
    coverage: Geometries,
    zones: list[ZoneTotal],
    reading: str,
    model: Model,
    raw: bool,
) -> bytes:
    raster, totals = scene.image, outputs.totals
    assert isinstance(raster, Raster)
    # From the densest place to a sparse one, as faults differ between them.
    ranked = totals.by_cell.most_common()
    chosen = (
        np.unique(np.linspace(0, 0.8 * (len(ranked) - 1), OVERLAYS).astype(int)) if ranked else ()
    )
    overlays = []
    for cell, _ in (ranked[index] for index in chosen):
        far = np.minimum((np.maximum(cell, 0) + 1) * totals.cell, raster.shape)
        box = Box(*(far - totals.cell).tolist(), *far.tolist()).within(raster.shape)
        overlays.append((box, _overlay(raster, outputs, box)))
    return render(
        "footprints.html",
        title=f"Footprints in {raster.path.name}",
        count=outputs.layer.count,
        built=float(totals.by_size[1].sum()),
        seen=float(areas_m2(coverage, scene.ground).sum()) if len(coverage) else 0,
        by_class=totals.by_class,
        sizes=list(zip(size_names(SIZE_EDGES_M2), *totals.by_size, strict=True)),
        density=_density(outputs, raster.shape) if len(ranked) > 4 else None,
        zones=zones[:MAX_ZONE_ROWS],
        more_zones=len(zones) > MAX_ZONE_ROWS,
        overlays=overlays,
        reading=reading,
        model=model,
        raw=raw,
    )
