"""The files of one run of `footprints`, of which none takes its name until all are whole."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyproj import CRS
from pyproj.exceptions import CRSError

from mansard.aerial.drafting import Buildings
from mansard.aerial.layers import LayerWriter, driver_for, layer_companions
from mansard.aerial.patches import Patch
from mansard.aerial.totals import Totals, ZoneTotal, areas_m2
from mansard.classes import ClassTable, object_ids
from mansard.errors import MansardError
from mansard.imagery.masks import check_grid_name, grid_companions, mask_writer, probability_writer
from mansard.imagery.staging import refuse_to_replace, staged, writing
from mansard.models.scene import Scene
from mansard.text import write_csv

FOOTPRINTS = "footprints"
COLUMNS: dict[str, type] = {"class": object, "area_m2": float, "confidence": float}
ZONE_COLUMNS = ("zone", "class", "count", "area_m2", "seen_m2", "built_share")


@dataclass(frozen=True)
class Paths:
    layer: Path
    mask: Path | None
    probability: Path | None
    report: Path | None
    zones: Path | None

    def check(self, overwrite: bool, inputs: Iterable[Path]) -> None:
        driver_for(self.layer)
        for grid in filter(None, (self.mask, self.probability)):
            check_grid_name(grid)
        if self.report and self.report.suffix.lower() not in (".html", ".htm"):
            raise MansardError(f"{self.report}: the report is a page, so end its name with .html.")
        if self.mask and self.probability and self.mask.resolve() == self.probability.resolve():
            raise MansardError(f"{self.mask} is both --mask and --probability. Give two names.")
        sources = list(inputs)
        for path in filter(None, vars(self).values()):
            refuse_to_replace(path, overwrite, sources)


def output_crs(wanted: str | None, layer: Path, scene: Scene) -> CRS | None:
    is_geojson = driver_for(layer) == "GeoJSON"
    if not scene.ground.on_earth and (is_geojson or wanted):
        asked = "GeoJSON holds longitude and latitude" if is_geojson else "--crs needs a place"
        remedy = "Write a .gpkg instead" if is_geojson else "Leave it out"
        raise MansardError(f"{asked}, and {scene.image.path} has no CRS that gives them. {remedy}.")
    if wanted is None:
        return None
    try:
        crs = CRS.from_user_input(wanted)
    except CRSError as error:
        raise MansardError(
            f"--crs {wanted} is not a known CRS. Give one like EPSG:3857."
        ) from error
    if not (crs.is_projected or crs.is_geographic):
        raise MansardError(f"--crs {wanted} is no CRS of a map. Give one like EPSG:3857.")
    if is_geojson and not crs.equals("EPSG:4326", ignore_axis_order=True):
        raise MansardError(f"GeoJSON is always in WGS 84. For --crs {wanted}, write a .gpkg.")
    return crs


class Outputs(ExitStack):
    """Use it in a `with` block, whose end publishes the files."""

    def __init__(
        self,
        paths: Paths,
        scene: Scene,
        classes: ClassTable,
        min_area: float,
        crs: CRS | None,
        zones: dict[str, Any],
    ) -> None:
        super().__init__()
        self._paths, self._ground, self._classes = paths, scene.ground, classes
        self._min_area, image = min_area, scene.image
        names = [classes[class_id].name for class_id in object_ids(classes)]
        self.totals = Totals(scene.ground, names, zones)
        with ExitStack() as drafts:
            draft = drafts.enter_context(staged(paths.layer, layer_companions(paths.layer)))
            own = (
                CRS.from_wkt(image.crs.to_wkt())
                if image.crs and scene.ground.georeferenced
                else None
            )
            self.layer = LayerWriter(
                draft, paths.layer, FOOTPRINTS, COLUMNS, own, image.transform, crs
            )
            self._drafts = {
                path: drafts.enter_context(staged(path, grid_companions(path)))
                for path in (paths.mask, paths.probability, paths.report, paths.zones)
                if path
            }
            self._grids = drafts.enter_context(ExitStack())
            self._write_ids = paths.mask and self._grids.enter_context(
                mask_writer(self._drafts[paths.mask], paths.mask, image, classes)
            )
            self._write_probabilities = paths.probability and self._grids.enter_context(
                probability_writer(self._drafts[paths.probability], paths.probability, image, names)
            )
            self.push(drafts.pop_all())

    def add_buildings(self, class_id: int, buildings: Buildings) -> None:
        name, areas = self._classes[class_id].name, areas_m2(buildings.polygons, self._ground)
        # Rounded, so that four pixels of 0.9999 m count as 4 m² as the table shows them.
        kept = areas.round(2) >= self._min_area
        polygons, areas = buildings.polygons[kept], areas[kept]
        confidence = buildings.confidence[kept].clip(0, 1).round(4)
        self.layer.add(polygons, name, areas.round(3), confidence)
        self.totals.add(name, polygons, areas)

    def add_grids(self, patch: Patch) -> None:
        if self._write_ids and patch.ids is not None:
            self._write_ids(patch.box, patch.ids[None])
        if self._write_probabilities and patch.probabilities is not None:
            self._write_probabilities(patch.box, patch.probabilities)

    def write_zones(self, totals: list[ZoneTotal]) -> None:
        if path := self._paths.zones:
            rows = (
                (
                    t.zone,
                    t.class_name,
                    t.count,
                    round(t.area_m2, 1),
                    round(t.seen_m2, 1),
                    t.built_share,
                )
                for t in totals
            )
            with writing(path):
                write_csv(self._drafts[path], ZONE_COLUMNS, rows)

    def write_report(self, page: bytes) -> None:
        if path := self._paths.report:
            with writing(path):
                self._drafts[path].write_bytes(page)
