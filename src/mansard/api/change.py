"""`mansard change`."""

import math
import statistics
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import shapely
from affine import Affine

from mansard.aerial.cadastres import on_one_plane, read_cadastre
from mansard.aerial.changes import KINDS, compare
from mansard.aerial.layers import DRIVERS, LayerWriter, driver_for, layer_companions
from mansard.api.arguments import AnyPath, as_path
from mansard.errors import MansardError
from mansard.imagery.staging import (
    refuse_to_replace,
    refuse_to_replace_folder,
    staged,
    staged_folder,
    writing,
)
from mansard.report.change_pages import buildings_page, surveys_page
from mansard.street.photos import SURVEY_MARK
from mansard.street.revisits import CHANGES, pair_up, read_survey, write_changes
from mansard.street.tables import POINTS

REPORT = "report.html"
BUILDING_METRES, VIEWPOINT_METRES = 2.0, 10.0
MOST_METRES = 1000
COLUMNS: dict[str, type] = {
    "change": object,
    "area_m2": float,
    "gained_m2": float,
    "lost_m2": float,
}


@dataclass(frozen=True)
class Change:
    path: Path
    report: Path
    counts: dict[str, int]
    """Of buildings by their change, or of viewpoints that were paired and that were not."""
    shares: dict[str, float] = field(default_factory=dict)
    """For surveys, each class's mean change."""


def change(
    before: AnyPath,
    after: AnyPath,
    output: AnyPath,
    *,
    tolerance: float | None = None,
    min_area: float = 20.0,
    overwrite: bool = False,
) -> Change:
    """Compare two building layers, or two folders that `survey` wrote.

    `tolerance` is in metres: 2 for outlines, and 10 for viewpoints. `min_area` is the smallest
    change to a building that counts, in square metres.
    """
    if tolerance is not None and not 0 <= tolerance <= MOST_METRES:
        raise MansardError(f"--tolerance {tolerance:g} is not 0 to {MOST_METRES:,} metres.")
    if not 0 <= min_area < math.inf:
        raise MansardError(f"--min-area {min_area:g} is no area. Give square metres, 0 or more.")
    old, new = (p.parent if p.name == SURVEY_MARK else p for p in map(as_path, (before, after)))
    for path in (old, new):
        if not path.exists():
            raise MansardError(
                f"{path} does not exist. Give a building layer, or a survey's folder."
            )
    surveys = [(path / SURVEY_MARK).is_file() for path in (old, new)]
    if all(surveys):
        reach = VIEWPOINT_METRES if tolerance is None else tolerance
        return _surveys(old, new, as_path(output), reach, overwrite)
    if any(surveys):
        raise MansardError(
            f"Only one of {old} and {new} is a survey. Give two, or two building layers."
        )
    slack = BUILDING_METRES if tolerance is None else tolerance
    return _buildings(old, new, as_path(output), slack, min_area, overwrite)


def _buildings(
    old: Path, new: Path, output: Path, tolerance: float, min_area: float, overwrite: bool
) -> Change:
    path, report = output, output.with_suffix(".html") if output.suffix else output
    if output.suffix.lower() not in DRIVERS and (output.is_dir() or not output.suffix):
        path, report = output / "changes.gpkg", output / REPORT
    is_geojson = driver_for(path) == "GeoJSON"
    for written in (path, report):
        refuse_to_replace(written, overwrite, (old, new))
    before, after, to_layer = on_one_plane(read_cadastre(old), read_cadastre(new))
    if is_geojson and after.crs is None:
        raise MansardError(
            f"GeoJSON holds longitude and latitude, and {new} has no CRS. Write a .gpkg."
        )
    found = compare(before, after, tolerance, min_area)
    with staged(path, layer_companions(path)) as draft, staged(report) as page:
        layer = LayerWriter(draft, path, "changes", COLUMNS, after.crs, Affine.identity())
        areas = (a.round(1) for a in (shapely.area(found.polygons), found.gained, found.lost))
        layer.add(
            shapely.transform(found.polygons, to_layer, interleaved=False), found.kinds, *areas
        )
        layer.finish()
        with writing(report):
            page.write_bytes(buildings_page(found, (old.name, new.name), tolerance, min_area))
    return Change(path, report, {kind: int(np.sum(found.kinds == kind)) for kind in KINDS})


def _surveys(old: Path, new: Path, folder: Path, reach: float, overwrite: bool) -> Change:
    if (folder / SURVEY_MARK).exists():
        raise MansardError(f"{folder} holds a survey. Give the output another folder.")
    refuse_to_replace_folder(folder, overwrite, (CHANGES, POINTS, REPORT))
    before, after = read_survey(old), read_survey(new)
    if odd := before[0].shares.keys() ^ after[0].shares.keys():
        raise MansardError(
            f"Only one of {old} and {new} has the class {min(odd)!r}, so their shares do not "
            "compare. Survey both with one model."
        )
    if not (pairs := pair_up(before, after, reach)):
        raise MansardError(
            f"No viewpoint of {old} is within {reach:g} m of one of {new}, or lacks a position and "
            "has its name. Raise --tolerance, or give the surveys --positions."
        )
    classes = {key: share.name for key, share in after[0].shares.items()}
    paired = {id(visit) for pair in pairs for visit in (pair.before, pair.after)}
    unpaired = [visit.image for visit in before + after if id(visit) not in paired]
    names = old.resolve().name, new.resolve().name
    with staged_folder(folder) as draft, writing(folder):
        write_changes(draft, pairs, classes)
        (draft / REPORT).write_bytes(surveys_page(pairs, classes, names, unpaired, reach))
    shares = {name: statistics.fmean(p.change(key) for p in pairs) for key, name in classes.items()}
    counts = {"paired": len(pairs), "unpaired": len(unpaired)}
    return Change(folder / CHANGES, folder / REPORT, counts, shares)
