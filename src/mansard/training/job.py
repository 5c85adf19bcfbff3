"""From datasets and a recipe to a trained network."""

import hashlib
import os
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import torch
from numpy.typing import NDArray

from mansard.datasets.dataset import Dataset, Sample, median_pixel_size
from mansard.datasets.splitting import for_training
from mansard.errors import MansardError
from mansard.imagery.staging import digest_of
from mansard.models.card import Card, Normalisation, Scale
from mansard.models.folder import WEIGHTS, Model
from mansard.models.scene import Scene
from mansard.networks.contract import Network
from mansard.networks.dinov2 import Dinov2
from mansard.networks.published import published_source
from mansard.runtimes.segmenting import pad_to_window
from mansard.scoring.splits import validate
from mansard.tiling import Box
from mansard.training.crops import Crops
from mansard.training.loop import Plan, fit
from mansard.training.recipe import NETWORK_OPTIONS, Recipe
from mansard.training.run import Run, Tally
from mansard.training.scenes import Scenes
from mansard.training.starting import starting_network
from mansard.workers import Progress, core_count, is_first_process, launched_processes

CHECK_WINDOWS = 4
RANGE_CROPS = 24
MAX_LOADER_WORKERS = 14
MEMORY_SHARE = 0.25


@dataclass(frozen=True)
class Job:
    datasets: list[Dataset]
    """Under one class table."""
    recipe: Recipe
    start: Model | None
    keeps_network: bool
    """Whether `start`, and not the recipe, says what the network is."""
    minutes: float | None
    seed: int
    device: str

    @cached_property
    def _splits(self) -> list[tuple[list[Sample], list[Sample]]]:
        return [for_training(dataset, self.seed) for dataset in self.datasets]

    @property
    def train_splits(self) -> list[list[Sample]]:
        return [train for train, _ in self._splits]

    @property
    def train(self) -> list[Sample]:
        return [sample for train, _ in self._splits for sample in train]

    @property
    def val(self) -> list[Sample]:
        return [sample for _, val in self._splits for sample in val]


def _scale(job: Job) -> Scale:
    start = job.start.card.scale if job.start else Scale()
    metres = job.recipe.metres_per_pixel or start.metres_per_pixel
    if not metres and not any(dataset.aerial for dataset in job.datasets):
        own = Scale(short_side=job.recipe.short_side, field_of_view=job.recipe.field_of_view)
        return start if start.short_side else own
    for dataset in job.datasets:
        if not dataset.aerial:
            raise MansardError(
                f"{dataset.root} has no pixel size, and an aerial model is being trained. Give "
                "--gsd METRES, or, for street photos, train with no aerial data, model or recipe."
            )
    finest = job.recipe.finest_metres if job.recipe.metres_per_pixel else start.finest_metres
    return Scale(metres_per_pixel=metres or median_pixel_size(job.train), finest_metres=finest)


def draft_card(job: Job) -> Card:
    recipe, start = job.recipe, job.start.card if job.start else None
    layout = start if start and job.keeps_network else recipe
    used = recipe.model_dump(exclude=NETWORK_OPTIONS) | layout.architecture.options
    used |= {
        "network": layout.architecture.name,
        "window": layout.window,
        "overlap": layout.overlap,
    }
    if recipe.start and Path(recipe.start).is_absolute():
        used["start"] = Path(recipe.start).name
    sources = [*(start.training_data if start else ()), *(d.source for d in job.datasets)]
    if not start and recipe.pretrained and (source := published_source(used.get("backbone", ""))):
        sources.append(source)
    return Card(
        architecture=layout.architecture,
        classes=job.datasets[0].classes,
        normalisation=start.normalisation if start else Normalisation(),
        scale=_scale(job),
        window=layout.window,
        overlap=layout.overlap,
        recipe=used,
        training_data=tuple(dict.fromkeys(sources)),
    )


def _settings(job: Job, card: Card) -> dict[str, Any]:
    samples = job.train + job.val
    files = dict.fromkeys(path for s in samples for path in (s.picture.path, *s.label.files))
    readings = [(s.name, s.part, s.picture.gsd, s.lookup) for s in samples]
    return {
        **card.recipe,
        "minutes": job.minutes,
        "seed": job.seed,
        "data": digest_of(files),
        "reading of the data": hashlib.sha256(repr(readings).encode()).hexdigest(),
        "val images": [sample.name for sample in job.val],
        "starting weights": job.start and digest_of([job.start.folder / WEIGHTS]),
    }


def _check_windows(job: Job, card: Card) -> NDArray[np.uint8]:
    """The middle of a few validation scenes. Reading them all refuses an unusable one early."""
    windows: list[NDArray[np.uint8]] = []
    for sample in job.val:
        with sample.open() as opened:
            scene = Scene(opened.image, card, sample.picture.gsd)
            for box in Box(0, 0, *scene.shape).split(2048, 2048):
                scene.read(box)
            if len(windows) < CHECK_WINDOWS:
                top, left = (max(length - card.window, 0) // 2 for length in scene.shape)
                box = Box(top, left, top + card.window, left + card.window).within(scene.shape)
                windows.append(pad_to_window(scene.read(box)[0], card.window))
    return np.stack(windows)


class Trained(NamedTuple):
    network: Network
    card: Card
    tally: Tally
    windows: NDArray[np.uint8]
    """Of val, to check the export on."""
    crops: list[NDArray[np.uint8]]
    """Augmented, so they span what INT8 must hold. There are none unless the recipe asks for it."""


def train_network(job: Job, output: Path, resume: bool, progress: Progress) -> Trained:
    """Under a launcher, only the first process writes, and only its network is the best one."""
    card, run = draft_card(job), Run(output)
    windows = _check_windows(job, card)
    settings = _settings(job, card)
    resume = resume and run.last.exists()
    if resume:
        run.check_same(settings)

    torch.manual_seed(job.seed)
    pretrained = job.recipe.pretrained and not resume
    network = starting_network(card, job.start, pretrained, job.recipe.builder)
    _check_batch(job.recipe, network)
    _check_blocks(job.recipe, network)
    sharing = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    # On a CPU the network wants every core, and a crop costs little beside it.
    workers = (
        0 if job.device == "cpu" else min(max(core_count() // sharing - 1, 0), MAX_LOADER_WORKERS)
    )
    memory = int(psutil.virtual_memory().total * MEMORY_SHARE) // max(workers, 1) // sharing
    with closing(Scenes(job.train_splits, card, memory, job.recipe.painted_over)) as scenes:
        if not resume and is_first_process():
            run.begin(settings)
        plan = Plan(job.recipe, card, job.minutes, job.seed, job.device, workers, resume)
        crops = Crops(scenes, job.recipe, card, job.seed)
        network, tally = fit(
            network,
            crops,
            plan,
            run,
            lambda p: validate(job.val, card.classes, p, card).scores,
            progress,
        )
        examples = [crops[index][0] for index in range(RANGE_CROPS * job.recipe.int8)]
    return Trained(network, card, tally, windows, examples)


def _check_batch(recipe: Recipe, network: Network) -> None:
    parts = recipe.accumulate * launched_processes()
    if recipe.batch % parts or recipe.batch < parts * network.least_batch:
        raise MansardError(
            f"A batch of {recipe.batch} does not make {parts} equal part(s) of "
            f"{network.least_batch} or more: one for each process and accumulation. Raise `batch`."
        )


def _check_blocks(recipe: Recipe, network: Network) -> None:
    if (recipe.frozen_blocks or recipe.layer_decay < 1) and not isinstance(
        network.backbone, Dinov2
    ):
        raise MansardError(
            "`frozen_blocks` and `layer_decay` need a DINOv2 backbone. For another, use `frozen` "
            "or `backbone_rate`."
        )
