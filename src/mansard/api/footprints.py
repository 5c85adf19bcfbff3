"""`mansard footprints`."""

import logging
import math
import shutil
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import shapely

from mansard.aerial.blocks import Method, Order, fill_order, map_block
from mansard.aerial.coverage import joined_ground
from mansard.aerial.drafting import MIN_AREA_M2, Drafter
from mansard.aerial.inputs import area_on, find_source, zones_on
from mansard.aerial.mapping import Mapper
from mansard.aerial.outputs import Outputs, Paths, output_crs
from mansard.aerial.patches import Patch
from mansard.aerial.running import BlockStore, received
from mansard.aerial.totals import ZoneTotal
from mansard.api.arguments import AnyPath, as_name, as_path, as_rasters, optional_path
from mansard.classes import object_ids
from mansard.errors import MansardError
from mansard.imagery.raster import Raster
from mansard.models.card import Card
from mansard.models.folder import check_viewpoint
from mansard.models.scene import Scene
from mansard.runtimes.loading import Device, choose_device, load_predictor, open_model
from mansard.runtimes.segmenting import blocks_of
from mansard.tiling import Box, check_windows
from mansard.workers import Cluster, Progress, no_progress

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Footprints:
    path: Path
    mask: Path | None
    count: int
    area_m2: float
    reading: str
    """How the raster was read: its pixel size, bands, stretch and resampling."""
    probability: Path | None
    report: Path | None
    zones: list[ZoneTotal]


def footprints(
    rasters: AnyPath | Sequence[AnyPath],
    output: AnyPath,
    *,
    mask: AnyPath | None = None,
    probability: AnyPath | None = None,
    report: AnyPath | None = None,
    model: AnyPath = "buildings",
    bands: Sequence[int] | None = None,
    gsd: float | None = None,
    area: AnyPath | None = None,
    zones: AnyPath | None = None,
    threshold: float = 0.5,
    min_area: float = MIN_AREA_M2,
    raw: bool = False,
    crs: str | None = None,
    window: int | None = None,
    overlap: int | None = None,
    scheduler: str | None = None,
    device: Device = "auto",
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Footprints:
    """Find the buildings in rasters, and write them as .gpkg, .geojson, .fgb or .shp.

    `rasters` are files, folders of tiles or web addresses, and are read as one mosaic. `bands`
    are red, green and blue, counted from 1. `gsd` is the pixel size in metres, where the file
    has no CRS. `min_area` is in square metres. docs/footprints.md explains the rest.
    """
    if not 0 < threshold < 1:
        raise MansardError(f"--threshold {threshold:g} is no probability. Give one within 0 to 1.")
    if not 0 <= min_area < math.inf:
        raise MansardError(f"--min-area {min_area:g} is no area. Give square metres, 0 or more.")
    path, area, zones = as_path(output), optional_path(area), optional_path(zones)
    by_zone = zones and path.with_name(f"{path.stem}_zones.csv")
    paths = Paths(path, *map(optional_path, (mask, probability, report, by_zone)))
    opened = open_model(as_name(model))
    card = _with_windows(opened.card, window, overlap)
    source = find_source(as_rasters(rasters), bands)
    check_viewpoint(opened, aerial=True, subject=source.path)
    chosen = None if source.bands or bands is None else tuple(bands)
    unfinished = path.with_name(f".{path.name}.unfinished")

    with Raster(source, chosen) as raster, ExitStack() as stack:
        scene = Scene(raster, card, gsd)
        reading = _reading(raster, source.bands or str(raster.bands), scene)
        paths.check(overwrite, [*raster.files, *filter(None, (area, zones))])
        target = output_crs(crs, path, scene)
        raster.limit_to(interest := area and area_on(raster, area))
        shapes = zones_on(raster, zones) if zones else {}
        drafter = Drafter.of(scene, card, min_area, raw, threshold)
        method = Method(card, drafter, threshold, bool(mask), bool(probability))
        blocks = blocks_of(scene, card)
        wanted = list(filter(raster.may_have_data, blocks))

        store, key = None, ""
        if len(wanted) > 1 or scheduler:
            key = opened.digest(raster.fingerprint(), chosen, gsd, shapely.to_wkb(interest), method)
            store = BlockStore(unfinished, key)
        outputs = stack.enter_context(Outputs(paths, scene, card.classes, min_area, target, shapes))
        lacking = store.lacking(wanted) if store else wanted
        make: Callable[[Box], Generator[Patch, None, None]]
        if scheduler:
            cluster = stack.enter_context(closing(Cluster(scheduler)))
            order = Order(
                key, source, chosen, gsd, interest, raster.stretch(), opened.address, device, method
            )
            results = cluster.map(partial(fill_order, order), lacking)
            make, runtime = received(stack.enter_context(closing(results))), str(cluster)
        else:
            predictor = load_predictor(opened, choose_device(device), card.window)
            make, runtime = partial(map_block, scene, predictor, method), predictor.description
        log.info("%s. Model %s on %s.", reading, opened.name, runtime)

        mapper = Mapper(raster.shape, object_ids(card.classes), drafter, outputs.add_buildings)
        patches_of = partial(store.patches, make=make) if store else make
        _map(blocks, wanted, patches_of, mapper, outputs, progress)
        coverage = joined_ground(mapper.seen)
        facts = {"source": source.path.name, "model": opened.name, "terms": card.terms}
        outputs.layer.finish(coverage, **facts)
        outputs.write_zones(zone_totals := outputs.totals.zones(coverage))
        if report:
            from mansard.report.footprints_page import footprints_page

            page = footprints_page(scene, outputs, coverage, zone_totals, reading, opened, raw)
            outputs.write_report(page)
    shutil.rmtree(unfinished, ignore_errors=True)
    if not len(coverage):
        log.info("%s holds only no-data%s.", source.path.name, " within the area" if area else "")
    built = float(outputs.totals.by_size[1].sum())
    return Footprints(
        path,
        paths.mask,
        outputs.layer.count,
        built,
        reading,
        paths.probability,
        paths.report,
        zone_totals,
    )


def _map(
    blocks: list[Box],
    wanted: list[Box],
    patches_of: Callable[[Box], Any],
    mapper: Mapper,
    outputs: Outputs,
    progress: Progress,
) -> None:
    pixels = {block: math.prod(block.shape) for block in wanted}
    done, total = 0, sum(pixels.values())
    for block in blocks:
        mapper.begin(block)
        if block in pixels:
            with closing(patches_of(block)) as patches:
                for patch in patches:
                    mapper.add(patch)
                    outputs.add_grids(patch)
                    passed = (patch.box.bottom - block.top) * block.shape[1]
                    passed -= (block.right - patch.box.right) * patch.box.shape[0]
                    progress((done + passed) / total, f"{outputs.layer.count:,} footprints")
            done += pixels[block]
    mapper.finish()


def _with_windows(card: Card, window: int | None, overlap: int | None) -> Card:
    window = card.window if window is None else window
    overlap = card.overlap * window // card.window if overlap is None else overlap
    check_windows(window, overlap)
    return card.model_copy(update={"window": window, "overlap": overlap})


def _reading(raster: Raster, bands: str, scene: Scene) -> str:
    down, across = scene.ground.pixel_size
    size = " × ".join(dict.fromkeys((f"{across:.3g}", f"{down:.3g}")))
    parts = [
        f"{raster.path.name}: {raster.shape[1]:,} × {raster.shape[0]:,} px of {size} m"
        + (" by its CRS" if scene.ground.georeferenced else " by --gsd"),
        bands,
    ]
    if raster.dtype != "uint8":
        parts.append(f"{raster.dtype} stretched to 8 bits")
    if scene.scale != (1, 1):
        parts.append(f"resampled to {scene.metres:.3g} m")
    return "; ".join(parts)
