"""`mansard footprints`."""

import logging
import math
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from mansard.aerial.layers import FootprintWriter, driver_for, layer_companions
from mansard.aerial.mapping import Mapper
from mansard.api.arguments import AnyPath, as_name, as_path, as_paths
from mansard.errors import MansardError
from mansard.imagery.masks import check_mask_name, mask_companions, mask_writer
from mansard.imagery.raster import Raster
from mansard.imagery.staging import refuse_to_replace, staged
from mansard.models.card import Card
from mansard.models.folder import check_viewpoint
from mansard.models.scene import Scene
from mansard.runtimes.loading import Device, choose_device, load_predictor, open_model
from mansard.runtimes.segmenting import segment
from mansard.tiling import check_windows
from mansard.workers import Progress, no_progress

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Footprints:
    path: Path
    mask: Path | None
    count: int
    area_m2: float
    reading: str
    """How the raster was read: its pixel size, bands, stretch and resampling."""


def footprints(
    rasters: AnyPath | Sequence[AnyPath],
    output: AnyPath,
    *,
    mask: AnyPath | None = None,
    model: AnyPath = "buildings",
    bands: Sequence[int] | None = None,
    gsd: float | None = None,
    threshold: float = 0.5,
    min_area: float = 4.0,
    window: int | None = None,
    overlap: int | None = None,
    device: Device = "auto",
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Footprints:
    """Find the buildings in a raster, and write them as .gpkg, .geojson, .fgb or .shp.

    `bands` are red, green and blue, counted from 1. `gsd` is the pixel size in metres, where
    the file has no CRS. `min_area` is in square metres. `window` and `overlap` are in the
    model's pixels, and default to its own.
    """
    source, path = _one_raster(as_paths(rasters)), as_path(output)
    mask_path = None if mask is None else as_path(mask)
    if not 0 < threshold < 1:
        raise MansardError(f"--threshold {threshold:g} is no probability. Give one within 0 to 1.")
    if not 0 <= min_area < math.inf:
        raise MansardError(f"--min-area {min_area:g} is no area. Give square metres, 0 or more.")
    opened = open_model(as_name(model))
    card = _with_windows(opened.card, window, overlap)
    check_viewpoint(opened, aerial=True, subject=source)

    with Raster(source, bands) as raster, ExitStack() as drafts:
        scene = Scene(raster, card, gsd)
        reading = _reading(raster, scene, card)
        _check_outputs(path, mask_path, raster, scene, overwrite)
        predictor = load_predictor(opened, choose_device(device), card.window)
        log.info("%s. Model %s on %s.", reading, opened.name, predictor.description)

        # Neither output takes its name until both are whole.
        draft = drafts.enter_context(staged(path, layer_companions(path)))
        writer = FootprintWriter(draft, path, scene)
        mapper = Mapper(scene, card.classes, writer, min_area)
        with ExitStack() as streams:
            write_mask = None
            if mask_path:
                draft = drafts.enter_context(staged(mask_path, mask_companions(mask_path)))
                write_mask = streams.enter_context(
                    mask_writer(draft, mask_path, raster, card.classes)
                )
            done = 0
            for tile in streams.enter_context(closing(segment(scene, predictor, card, threshold))):
                mapper.add(tile)
                if write_mask:
                    write_mask(tile.box, tile.ids)
                done += tile.ids.size
                progress(done / math.prod(raster.shape), f"{writer.count:,} footprints")
        coverage = mapper.coverage.multipolygons()
        writer.finish(coverage, {"source": source.name, "model": opened.name, "terms": card.terms})
    if not len(coverage):
        log.info("%s holds only no-data.", source.name)
    return Footprints(path, mask_path, writer.count, writer.area_m2, reading)


def _one_raster(paths: list[Path]) -> Path:
    if len(paths) > 1 or paths[0].is_dir():
        given = f"{len(paths)} rasters were given" if len(paths) > 1 else f"{paths[0]} is a folder"
        raise MansardError(
            f"{given}, and one raster is read at a time. Join the tiles with "
            "`gdalbuildvrt mosaic.vrt *.tif` (in QGIS: Build Virtual Raster), and give that."
        )
    return paths[0]


def _with_windows(card: Card, window: int | None, overlap: int | None) -> Card:
    window = card.window if window is None else window
    overlap = card.overlap * window // card.window if overlap is None else overlap
    check_windows(window, overlap)
    return card.model_copy(update={"window": window, "overlap": overlap})


def _reading(raster: Raster, scene: Scene, card: Card) -> str:
    down, across = scene.ground.pixel_size
    size = " × ".join(dict.fromkeys((f"{across:.3g}", f"{down:.3g}")))
    parts = [
        f"{raster.path.name}: {raster.shape[1]:,} × {raster.shape[0]:,} px of {size} m"
        + (" by its CRS" if scene.ground.georeferenced else " by --gsd"),
        str(raster.bands),
    ]
    if raster.dtype != "uint8":
        parts.append(f"{raster.dtype} stretched to 8 bits")
    if scene.scale != (1, 1):
        parts.append(f"resampled to {card.scale.metres_per_pixel:.3g} m")
    return "; ".join(parts)


def _check_outputs(
    path: Path, mask: Path | None, raster: Raster, scene: Scene, overwrite: bool
) -> None:
    if driver_for(path) == "GeoJSON" and not scene.ground.on_earth:
        raise MansardError(
            f"GeoJSON holds longitude and latitude, and {scene.image.path} has no CRS that "
            "gives them. Write a .gpkg instead."
        )
    refuse_to_replace(path, overwrite, raster.files)
    if mask:
        check_mask_name(mask)
        refuse_to_replace(mask, overwrite, raster.files)
