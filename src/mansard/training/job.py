"""From datasets and a recipe to a finished model folder."""

import hashlib
import statistics
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from numpy.typing import NDArray

from mansard.aerial.ground import Ground
from mansard.aerial.scene import Scene
from mansard.aerial.segmenting import pad_to_window
from mansard.datasets.dataset import Dataset, Sample
from mansard.imagery.raster import Raster
from mansard.imagery.staging import staged, writing
from mansard.models.card import Card, Normalisation, Scale, Source
from mansard.models.folder import CARD, ONNX, WEIGHTS, Model, write_card
from mansard.runtimes.export import export_network
from mansard.runtimes.openvino_cpu import OpenVinoPredictor
from mansard.scoring.confusion import Scores
from mansard.scoring.splits import score_model
from mansard.tiling import Box
from mansard.training.crops import Crops
from mansard.training.loop import Plan, fit
from mansard.training.recipe import NETWORK_OPTIONS, Recipe
from mansard.training.run import Run
from mansard.training.scenes import Scenes
from mansard.training.starting import starting_network
from mansard.workers import Progress, core_count

CHECK_WINDOWS = 4
MAX_LOADER_WORKERS = 14
MEMORY_SHARE = 0.25


@dataclass(frozen=True)
class Job:
    datasets: list[Dataset]
    recipe: Recipe
    start: Model | None
    keeps_network: bool
    """Whether `start`, and not the recipe, says what the network is."""
    minutes: float | None
    seed: int
    gsd: float | None
    device: str

    def samples(self, split: str) -> list[Sample]:
        return [sample for dataset in self.datasets for sample in dataset.split(split)]


def _pixel_size(sample: Sample, gsd: float | None) -> float:
    with Raster(sample.image) as raster:
        return statistics.fmean(Ground(raster, gsd).pixel_size)


def _draft_card(job: Job) -> Card:
    recipe, start = job.recipe, job.start.card if job.start else None
    scale = recipe.metres_per_pixel or (start and start.scale.metres_per_pixel)
    if not scale:
        sizes = [_pixel_size(sample, job.gsd) for sample in job.samples("train")]
        scale = float(f"{statistics.median(sizes):.3g}")
    layout = start if start and job.keeps_network else recipe
    used = recipe.model_dump(exclude=NETWORK_OPTIONS) | layout.architecture.options
    used |= {
        "network": layout.architecture.name,
        "window": layout.window,
        "overlap": layout.overlap,
    }
    sources = [*(start.training_data if start else ()), *(d.source for d in job.datasets)]
    if not start and recipe.pretrained and recipe.backbone.startswith("timm/"):
        terms = "Backbone pretrained on ImageNet; see its model card for terms."
        sources.append(Source(name=recipe.backbone, terms=terms))
    return Card(
        architecture=layout.architecture,
        classes=job.datasets[0].classes,
        normalisation=start.normalisation if start else Normalisation(),
        scale=Scale(metres_per_pixel=scale),
        window=layout.window,
        overlap=layout.overlap,
        recipe=used,
        training_data=tuple(dict.fromkeys(sources)),
    )


def _digest(paths: list[Path]) -> str:
    """Of contents, so that a dataset can move to another machine between a kill and a resume."""
    total = hashlib.sha256()
    for path in paths:
        with path.open("rb") as stream:
            total.update(hashlib.file_digest(stream, "sha256").digest())
    return total.hexdigest()


def _settings(job: Job, card: Card) -> dict[str, Any]:
    samples = job.samples("train") + job.samples("val")
    return {
        **card.recipe,
        "minutes": job.minutes,
        "seed": job.seed,
        "gsd": job.gsd,
        "data": _digest([path for s in samples for path in (s.image, s.label.path)]),
        "starting weights": job.start and _digest([job.start.folder / WEIGHTS]),
    }


def _check_windows(job: Job, card: Card) -> NDArray[np.uint8]:
    """The middle of a few validation scenes. Opening them all refuses an unusable one early."""
    windows: list[NDArray[np.uint8]] = []
    for sample in job.samples("val"):
        with Raster(sample.image) as raster:
            scene = Scene(raster, card, job.gsd)
            if len(windows) < CHECK_WINDOWS:
                top, left = (max(length - card.window, 0) // 2 for length in scene.shape)
                box = Box(top, left, top + card.window, left + card.window).within(scene.shape)
                windows.append(pad_to_window(scene.read(box)[0], card.window))
    return np.stack(windows)


def run_job(job: Job, output: Path, resume: bool, progress: Progress) -> tuple[Card, Scores]:
    """Train, then write the model. The scores are on val, through the file that was written."""
    card, run = _draft_card(job), Run(output)
    windows = _check_windows(job, card)
    settings = _settings(job, card)
    resume = resume and run.last.exists()
    if resume:
        run.check_same(settings)

    torch.manual_seed(job.seed)
    network = starting_network(card, job.start, job.recipe.pretrained and not resume)
    # On a CPU the network wants every core, and a crop costs little beside it.
    workers = 0 if job.device == "cpu" else min(core_count() - 1, MAX_LOADER_WORKERS)
    memory = int(psutil.virtual_memory().total * MEMORY_SHARE) // max(workers, 1)
    validate = partial(score_model, job.samples("val"), card.classes, card=card, gsd=job.gsd)
    with closing(Scenes(job.samples("train"), card, job.gsd, memory)) as scenes:
        if not resume:
            run.begin(settings)
        plan = Plan(job.recipe, card, job.minutes, job.seed, job.device, workers)
        crops = Crops(scenes, job.recipe, card, job.seed)
        network, tally = fit(network, crops, plan, run, validate, progress)

    progress(1, "writing the model")
    training = {
        "steps": tally.step,
        "best_step": tally.best_step,
        "skipped_steps": tally.skipped,
        "seconds": round(tally.seconds),
        "seed": job.seed,
        "device": job.device,
        "from": job.start and job.start.name,
    }
    with staged(output / CARD) as draft, writing(output):
        card = card.model_copy(update={"training": training})
        card = export_network(network, card, draft.parent, windows, job.recipe.compact)
        scores = validate(OpenVinoPredictor(draft.parent / ONNX, card, card.window))
        caveats = " ".join(dict.fromkeys(dataset.caveat for dataset in job.datasets)).strip()
        card = card.model_copy(update={"validation": {**asdict(scores), "caveat": caveats}})
        write_card(draft.parent, card)
    return card, scores
