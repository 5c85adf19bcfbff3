"""`mansard survey`."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mansard.api.arguments import AnyPath, as_name, as_path, as_paths
from mansard.classes import ClassTable, ids_by_key, name_key
from mansard.datasets.findings import Findings
from mansard.datasets.labelme import MODEL_LABELLED
from mansard.datasets.reading import read_dataset
from mansard.datasets.zones import read_zones
from mansard.errors import MansardError
from mansard.imagery.staging import exclusive, refuse_to_replace_folder, staged_folder, writing
from mansard.models.card import Architecture, Card
from mansard.models.folder import Model, check_viewpoint
from mansard.models.share_errors import ShareErrors
from mansard.report.site_map import Basemap, Frame, read_basemap
from mansard.report.survey_page import Site, survey_page
from mansard.runtimes.loading import Device, choose_device, load_predictor, open_model
from mansard.street import tables
from mansard.street.corrections import Corrections
from mansard.street.measuring import LABEL_SIDE, Measurer, Method, Order
from mansard.street.metadata import Metadata, read_metadata
from mansard.street.photos import SURVEY_MARK, Named, find_photos
from mansard.street.positions import with_positions
from mansard.street.projection import Projection, check_projection
from mansard.street.surveying import Store, Viewpoint, survey_photos
from mansard.street.zones import Summary, summarise, summarise_zones
from mansard.workers import Cluster, Progress, no_progress

MASKS, REPORT, UNFINISHED = "masks", "report.html", ".unfinished"
PARTS = (SURVEY_MARK, REPORT, MASKS, tables.POINTS, tables.VIEWPOINTS, tables.ZONES)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Survey:
    path: Path
    report: Path
    viewpoints: list[Viewpoint]
    shares: dict[str, float]
    """The mean over the viewpoints."""
    zones: list[Summary]
    skipped: list[str]
    """For each photo that could not be measured, a line that names it and says why."""


def survey(
    paths: AnyPath | Sequence[AnyPath],
    output: AnyPath,
    *,
    model: AnyPath | None = None,
    labels: AnyPath | None = None,
    classes: AnyPath | None = None,
    projection: Projection = "auto",
    four_views: bool = False,
    nadir: float = 45,
    exclude: str | Sequence[str] = (),
    positions: AnyPath | None = None,
    utc_offset: float | None = None,
    zones: AnyPath | None = None,
    basemap: AnyPath | None = None,
    scheduler: str | None = None,
    device: Device = "auto",
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Survey:
    """Measure what photos and panoramas are made of, and write tables, masks and a page.

    `model` is `street` by default, or none if `labels` cover every photo. `nadir` is how
    many degrees below the horizon a panorama is measured to.
    `exclude` names classes or roles. docs/survey.md explains the rest.
    """
    check_projection(projection)
    if not 0 <= nadir <= 90:
        raise MansardError(f"--nadir {nadir:g} is not 0 to 90 degrees below the horizon.")
    if utc_offset is not None and not abs(utc_offset) <= 24:
        raise MansardError(f"--utc-offset {utc_offset:g} is not -24 to 24 hours.")
    folder, sources = as_path(output), as_paths(paths)
    refuse_to_replace_folder(folder, overwrite, PARTS)
    named = find_photos(sources, folder, as_path(labels) if labels else None)
    corrections = None if labels is None else _corrections(as_path(labels), as_name(classes), named)
    opened, predicts = _model(as_name(model), corrections)
    check_viewpoint(opened, aerial=False, subject=sources[0])
    card, findings = opened.card, Findings()
    method = Method(projection, four_views, nadir, _excluded(exclude, card.classes))

    # All that the user gave is read before the long part, so that a fault in it costs no wait.
    extras = [as_path(path) for path in (positions, zones, basemap, labels) if path is not None]
    _check_inputs_stay(folder, [*extras, *(photo.path for photo in named)])
    photos = dict(findings.map(lambda photo: (photo, read_metadata(photo.path)), named))
    if positions is not None and photos:
        photos = with_positions(photos, as_path(positions), utc_offset)
    shapes = {} if zones is None else read_zones(as_path(zones))
    drawn = _basemap(photos, basemap, needs_positions=bool(shapes))

    key, cluster = opened.digest(method), Cluster(scheduler) if scheduler and predicts else None
    measurer: Measurer | Order
    if cluster:
        measurer, runtime = Order(key, opened.address, device, method), str(cluster)
    else:
        predictor = load_predictor(opened, choose_device(device), card.window) if predicts else None
        measurer, runtime = (
            Measurer(predictor, card, method),
            predictor.description if predictor else "",
        )
    if runtime:
        log.info("%d photo(s). Model %s on %s.", len(named), opened.name, runtime)
    store = Store(folder / UNFINISHED, key, card.classes)
    with exclusive(folder / UNFINISHED, folder), writing(folder):
        viewpoints = survey_photos(
            photos, measurer, cluster, corrections, card.classes, store, findings, progress
        )
        errors = _share_errors(opened, method)
        viewpoints = [point.with_intervals(errors) for point in viewpoints]
        if viewpoints:
            name = sources[0].resolve().name if len(sources) == 1 else folder.resolve().name
            by_zone = summarise_zones(shapes, viewpoints)
            site = Site(
                name,
                viewpoints,
                summarise(name, viewpoints),
                by_zone,
                shapes,
                drawn,
                findings.faults,
                errors,
            )
            _write(folder, site, store, opened, method)
    shutil.rmtree(folder / UNFINISHED, ignore_errors=True)
    if not viewpoints:
        raise MansardError(findings.faults[0])
    return Survey(
        folder, folder / REPORT, viewpoints, site.summary.shares, by_zone, findings.faults
    )


def _corrections(path: Path, classes: str | Path | None, photos: list[Named]) -> Corrections | None:
    dataset = read_dataset(path, classes)
    return None if dataset.caveat == MODEL_LABELLED else Corrections(dataset, photos)


def _model(name: str | Path | None, corrections: Corrections | None) -> tuple[Model, bool]:
    """And whether it predicts. One that does not only carries the labels' classes."""
    if name is None and corrections and corrections.are_complete:
        log.info(
            "Every photo is labelled, so no model runs, and only what is labelled is measured."
        )
        dataset = corrections.dataset
        if len(dataset.classes) < 2:
            raise MansardError(f"{dataset.root} has only one class, so there are no shares.")
        card = Card(
            architecture=Architecture(name="labels"), classes=dataset.classes, window=LABEL_SIDE
        )
        return Model("none", dataset.root, card), False
    opened = open_model(name or "street")
    if corrections:
        corrections.match(opened.card.classes)
    return opened, True


def _excluded(names: str | Sequence[str], classes: ClassTable) -> tuple[int, ...]:
    ids, excluded = ids_by_key(classes), set()
    for given in [names] if isinstance(names, str) else names:
        for key in map(name_key, [given] if name_key(given) in ids else given.split(",")):
            found = (
                [ids[key]] if key in ids else [entry.id for entry in classes if entry.role == key]
            )
            if not found:
                raise MansardError(
                    f"--exclude {given}: the model's classes are "
                    f"{', '.join(entry.name for entry in classes)}."
                )
            excluded.update(found)
    if len(excluded) == len(classes):
        raise MansardError("--exclude leaves no class to measure.")
    return tuple(sorted(excluded))


def _check_inputs_stay(folder: Path, inputs: list[Path]) -> None:
    replaced = [folder.resolve() / name for name in PARTS]
    for path in inputs:
        if any(map(path.resolve().is_relative_to, replaced)):
            raise MansardError(f"{path} is an input, and would be replaced. Give another output.")


def _basemap(photos: dict[Named, Metadata], path: AnyPath | None, needs_positions: bool) -> Basemap:
    places = [tags.position for tags in photos.values() if tags.position]
    if photos and not places and (needs_positions or path is not None):
        raise MansardError(
            "No photo has a position, which --zones and --basemap need. Give --positions."
        )
    return read_basemap(as_path(path), Frame(places)) if places and path is not None else Basemap()


def _share_errors(model: Model, method: Method) -> ShareErrors | None:
    if model.share_errors and method.excluded:
        log.info("The model's errors are those of shares with nothing left out, so none are given.")
        return None
    return model.share_errors


def _write(folder: Path, site: Site, store: Store, model: Model, method: Method) -> None:
    with staged_folder(folder, drop=PARTS) as draft:
        tables.write_tables(draft, site.viewpoints, site.zones, model.card.classes, site.errors)
        for point in site.viewpoints:
            mask = draft / MASKS / f"{point.name}.png"
            mask.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(store.file(point.image, ".png"), mask)
        (draft / REPORT).write_bytes(survey_page(site, store, model, method))
