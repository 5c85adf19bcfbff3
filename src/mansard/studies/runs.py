"""One variant on one dataset with one seed: trained, chosen on val, and scored on test."""

import json
import shutil
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from mansard.datasets.listing import list_files
from mansard.datasets.predictions import read_predictions
from mansard.errors import MansardError
from mansard.imagery.staging import digest_of, staged, writing
from mansard.models.card import Card, Scale
from mansard.models.folder import Model, check_viewpoint, open_folder
from mansard.runtimes.loading import load_predictor, open_model
from mansard.runtimes.predictor import Predictor
from mansard.runtimes.pytorch import TorchPredictor
from mansard.scoring.buildings import building_ids
from mansard.scoring.predicting import Predict, by_files, by_model
from mansard.scoring.splits import assess
from mansard.studies.definition import Study, Variant, folder_names
from mansard.studies.splits import Prepared
from mansard.training.finishing import write_model
from mansard.training.job import Job, train_network
from mansard.training.recipe import Recipe
from mansard.training.run import Run
from mansard.workers import Progress

RESULT, KEY = "result.json", "key.txt"
FORMAT_VERSION = 1
MEANS = ("miou", "mdice", "macc", "oa", "mprecision", "mboundary_iou", "mhd95")


@dataclass(frozen=True)
class Tested:
    metrics: dict[str, float | None]
    ious: dict[str, float | None]


@dataclass(frozen=True)
class Outcome:
    tests: dict[str, Tested]
    """By the dataset that it was tested on."""
    best_step: int | None = None
    minutes: float | None = None
    curve: list[tuple[int, float]] = field(default_factory=list)
    """Each validation's step and mIoU."""


@dataclass(frozen=True)
class Trial:
    variant: Variant
    dataset: str
    seed: int | None
    """None for predictions that were made elsewhere."""
    folder: Path
    data: dict[str, Prepared]
    """What it is tested on, its own dataset among them."""

    def __str__(self) -> str:
        seed = "" if self.seed is None else f", seed {self.seed}"
        return f"{self.variant.name} on {self.dataset}{seed}"

    @cached_property
    def start(self) -> Model | None:
        recipe = self.variant.recipe
        return open_model(recipe.start) if recipe and recipe.start and recipe.pretrained else None

    @cached_property
    def key(self) -> str:
        """Of all that its result depends on. A file counts by its contents, and not its path."""
        recipe, files = self.variant.recipe, list[Path]()
        settings = recipe.model_dump(exclude_defaults=True) if recipe else {}
        for name in ("network", "start"):
            place = Path(str(settings.get(name, "")).rpartition(":")[0] or settings.get(name, "?"))
            if place.is_absolute() and place.exists():
                files += sorted(place.glob("*.safetensors")) if place.is_dir() else [place]
                settings[name] = Path(settings[name]).name
        if given := self.variant.predictions.get(self.dataset):
            files += list_files(given) if given.is_dir() else [given]
        digests = {name: prepared.digest for name, prepared in self.data.items()}
        return digest_of(files, sorted(settings.items()), self.seed, self.dataset, digests)

    @property
    def is_stale(self) -> bool:
        """Whether its folder holds a run that was made with other settings or data."""
        path = self.folder / KEY
        return path.exists() and path.read_text(encoding="utf-8") != self.key

    def stored(self) -> Outcome | None:
        if self.is_stale or not (self.folder / RESULT).exists():
            return None
        record = json.loads((self.folder / RESULT).read_bytes())
        tests = {name: Tested(**tested) for name, tested in record["tests"].items()}
        return Outcome(tests, record["best_step"], record["minutes"], record["curve"])

    def job(self, recipe: Recipe, device: str) -> Job:
        dataset = self.data[self.dataset].dataset
        return Job([dataset], recipe, self.start, False, None, self.seed or 0, device)


def trials_of(study: Study, data: dict[str, Prepared], folder: Path) -> list[Trial]:
    """Seed after seed, so that an interrupted study already has whole pairs."""
    places, variants = folder_names(list(data)), folder_names([v.name for v in study.variants])
    trials = []
    for variant in study.variants:
        for name, path in variant.predictions.items():
            if not path.exists():
                raise MansardError(f"{path} does not exist. Give {variant.name}'s predictions.")
            place = folder / places[name] / variants[variant.name]
            trials.append(Trial(variant, name, None, place, {name: data[name]}))
    for seed in study.seeds:
        for name in (name for name, prepared in data.items() if prepared.settings.train):
            tested = {
                other: prepared
                for other, prepared in data.items()
                if other == name or study.file.transfer or not prepared.settings.train
            }
            trials += [
                Trial(
                    v, name, seed, folder / places[name] / variants[v.name] / f"seed-{seed}", tested
                )
                for v in study.variants
                if v.recipe
            ]
    return trials


def _tested(prepared: Prepared, predict: Predict) -> Tested:
    classes = prepared.dataset.classes
    found = assess(prepared.test, classes, predict)
    ious = {name: entry.iou for name, entry in found.scores.classes.items()}
    metrics: dict[str, Any] = {name: getattr(found.scores, name) for name in MEANS}
    if found.buildings:
        metrics["building_iou"] = ious[classes[building_ids(classes)[0]].name]
        metrics["building_f1"] = found.buildings.f1
    return Tested(metrics, ious)


def _test_model(prepared: Prepared, predictor: Predictor, card: Card, trial: Trial) -> Tested:
    dataset = prepared.dataset
    check_viewpoint(Model(str(trial), trial.folder, card), dataset.aerial, dataset.root)
    if not prepared.settings.resample:
        card = card.model_copy(update={"scale": Scale()})
    return _tested(prepared, by_model(prepared.test, dataset.classes, predictor, card))


def _train(trial: Trial, recipe: Recipe, keep: bool, device: str, progress: Progress) -> Outcome:
    job = trial.job(recipe, device)
    trained = train_network(job, trial.folder, True, progress)
    predictor: Predictor
    if keep:
        card, _ = write_model(job, trained, trial.folder)
        predictor = load_predictor(open_folder(trial.folder), device, card.window)
    else:
        card, predictor = trained.card, TorchPredictor(trained.network, trained.card, device)
    tests = {name: _test_model(data, predictor, card, trial) for name, data in trial.data.items()}
    return Outcome(tests, trained.tally.best_step, trained.tally.seconds / 60, trained.tally.curve)


def run_trial(trial: Trial, keep_model: bool, device: str, progress: Progress) -> Outcome:
    """Goes on from where an earlier attempt with the same key stopped."""
    with writing(trial.folder):
        if trial.is_stale:
            shutil.rmtree(trial.folder)
        with staged(trial.folder / KEY) as draft:
            draft.write_text(trial.key, encoding="utf-8")
    if recipe := trial.variant.recipe:
        outcome = _train(trial, recipe, keep_model, device, progress)
    else:
        prepared = trial.data[trial.dataset]
        given = read_predictions(
            prepared.dataset, prepared.test, trial.variant.predictions[trial.dataset]
        )
        predict = by_files(prepared.test, prepared.dataset.classes, given)
        outcome = Outcome({trial.dataset: _tested(prepared, predict)})
    with staged(trial.folder / RESULT) as draft, writing(trial.folder):
        record = {"format_version": FORMAT_VERSION, **asdict(outcome)}
        draft.write_text(json.dumps(record, indent=2), encoding="utf-8")
    # With its optimiser, the last state is four times the model, and nothing will resume it.
    Run(trial.folder).last.unlink(missing_ok=True)
    return outcome
