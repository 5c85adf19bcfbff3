"""`mansard evaluate`."""

import json
import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mansard.api.arguments import AnyPath, as_list, as_name, as_path, optional_path
from mansard.datasets.dataset import WHOLE, Dataset, Sample
from mansard.datasets.predictions import read_predictions
from mansard.datasets.reading import read_dataset
from mansard.errors import MansardError
from mansard.imagery.staging import refuse_to_replace_folder, staged_folder, writing
from mansard.models.folder import FILES, Model, check_viewpoint, copy_model, distinct_names
from mansard.report.evaluation_page import Subject, evaluation_page
from mansard.runtimes.loading import Device, choose_device, load_predictor, open_model
from mansard.scoring.buildings import BuildingScores
from mansard.scoring.confusion import Scores
from mansard.scoring.diagnosis import Diagnosis
from mansard.scoring.predicting import by_files, by_model
from mansard.scoring.shares import LEAST_IMAGES, share_coverage, share_errors
from mansard.scoring.splits import assess, changes
from mansard.text import write_csv
from mansard.workers import Progress, no_progress, part_of

FORMAT_VERSION = 1
SCORES, REPORT, TABLE = PARTS = ("scores.json", "report.html", "classes.csv")
RATES = ("iou", "precision", "recall", "f1", "boundary_iou", "hd95", "pixels")
SEEN = "The model was trained on a set of this name, so it may have seen these images."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """The scores, buildings and diagnosis are those of the first model."""

    path: Path
    report: Path
    split: str
    scores: Scores
    buildings: BuildingScores | None
    diagnosis: Diagnosis
    all_scores: dict[str, Scores]
    caveat: str
    warnings: list[str]


def evaluate(
    dataset: AnyPath,
    output: AnyPath,
    *,
    model: AnyPath | Sequence[AnyPath] | None = None,
    predictions: AnyPath | Sequence[AnyPath] | None = None,
    split: str | None = None,
    classes: AnyPath | None = None,
    gsd: float | None = None,
    area: AnyPath | None = None,
    calibrate: AnyPath | None = None,
    device: Device = "auto",
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Evaluation:
    """Score and diagnose models, or other tools' masks or polygons, in the folder `output`.

    `split` defaults to test, or else to val, or else to all of the images. `calibrate` is a
    folder for a copy of the model that knows its share errors on this data.
    """
    if bool(as_list(model)) == bool(as_list(predictions)):
        raise MansardError("Give either --model, such as --model buildings, or --predictions.")
    folder, calibrated = as_path(output), optional_path(calibrate)
    refuse_to_replace_folder(folder, overwrite, PARTS)
    data = read_dataset(as_path(dataset), as_name(classes), gsd, as_name(area))
    split = split or next((name for name in ("test", "val") if name in data.splits), WHOLE)
    samples, caveat = data.split(split), data.caveat
    models = [open_model(as_name(name)) for name in as_list(model)]
    for opened in models:
        check_viewpoint(opened, data.aerial, data.root)
    if split in (WHOLE, "train") and any(data.source in m.card.training_data for m in models):
        caveat = f"{caveat} {SEEN}".strip()
    if calibrated:
        if SEEN in caveat:
            raise MansardError(f"{SEEN} Its errors there are too small, so calibrate on others.")
        _check_calibration(calibrated, models, data, samples, overwrite)

    with staged_folder(folder) as draft:
        paths = [as_path(path) for path in as_list(predictions)]
        subjects = _subjects(data, split, models, paths, device, progress)
        first, *others = subjects
        record = {
            "format_version": FORMAT_VERSION,
            "dataset": data.source.name,
            "split": split,
            "images": len(samples),
            "groups": first.assessment.groups,
            "caveat": caveat,
            **_record(first),
            "others": [_record(other) for other in others],
        }
        with writing(folder):
            (draft / SCORES).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
            (draft / REPORT).write_bytes(evaluation_page(data, split, caveat, subjects))
            _write_table(draft / TABLE, subjects)
    if calibrated:
        card = models[0].card.model_copy(update={"share_errors": first.share_errors})
        copy_model(models[0], card, calibrated)
        log.info("`mansard survey --model %s` gives an interval with each share.", calibrated)
    found = first.assessment
    return Evaluation(
        folder / SCORES,
        folder / REPORT,
        split,
        found.scores,
        found.buildings,
        found.diagnosis,
        {subject.name: subject.assessment.scores for subject in subjects},
        caveat,
        data.findings.warnings,
    )


def _check_calibration(
    folder: Path, models: list[Model], data: Dataset, samples: list[Sample], overwrite: bool
) -> None:
    if len(models) != 1 or data.aerial or models[0].imported:
        raise MansardError("--calibrate is for one bundled model or model folder, on photos.")
    if len(samples) < LEAST_IMAGES:
        raise MansardError(
            f"--calibrate needs {LEAST_IMAGES} labelled photos or more, and this split has "
            f"{len(samples)}. Label more, or give --split all if the model has seen none of them."
        )
    if folder.resolve() != models[0].folder.resolve():
        refuse_to_replace_folder(folder, overwrite, FILES)


def _subjects(
    data: Dataset,
    split: str,
    models: list[Model],
    paths: list[Path],
    device: Device,
    progress: Progress,
) -> list[Subject]:
    samples, classes, subjects = data.split(split), data.classes, list[Subject]()
    given = [m.name for m in models] or [path.resolve().name for path in paths]
    names = distinct_names(given, [m.folder for m in models] or paths)
    twins = [read_predictions(data, samples, path) for path in paths]
    for index, name in enumerate(names):
        if models:
            card = models[index].card
            predictor = load_predictor(models[index], choose_device(device), card.window)
            predict = by_model(samples, classes, predictor, card)
            about = {"model": name, "model_terms": card.terms, "runtime": predictor.description}
        else:
            predict, about = by_files(samples, classes, twins[index]), {"predictions": name}
        found = assess(samples, classes, predict, part_of(progress, index, len(names)))
        errors = share_errors(found, classes, f"{data.source.name}, {split}")
        stated = models[index].share_errors if models else None
        subjects.append(
            Subject(
                name,
                about,
                found,
                None if data.aerial else errors,
                stated,
                share_coverage(found.by_image, classes, stated) if stated else {},
                changes(subjects[0].assessment, found) if subjects else None,
            )
        )
    return subjects


def _record(subject: Subject) -> dict[str, Any]:
    found = subject.assessment
    record = {
        **subject.about,
        **asdict(found.scores),
        "buildings": found.buildings and asdict(found.buildings),
        "diagnosis": asdict(found.diagnosis),
        "share_errors": subject.share_errors and subject.share_errors.model_dump(),
        "share_coverage": subject.share_coverage,
    }
    if subject.changes:
        mean, by_class = subject.changes
        record["changes"] = {
            "mean": asdict(mean),
            "classes": {name: asdict(change) for name, change in by_class.items()},
        }
    return record


def _write_table(path: Path, subjects: list[Subject]) -> None:
    rows = (
        (
            s.name,
            name,
            *(getattr(entry, r) for r in RATES),
            *entry.intervals.get("iou", (None,) * 2),
        )
        for s in subjects
        for name, entry in s.assessment.scores.classes.items()
    )
    write_csv(path, ("model", "class", *RATES, "iou_low", "iou_high"), rows)
