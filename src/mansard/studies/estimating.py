"""What each variant costs to run, and how long a study will take."""

import math
import time
from dataclasses import dataclass

import torch

from mansard.models.card import Card
from mansard.models.scene import Scene
from mansard.runtimes.pytorch import TorchPredictor
from mansard.studies.cost import Cost
from mansard.studies.definition import Profiling
from mansard.studies.profiling import cost_of, median_seconds
from mansard.studies.runs import Trial
from mansard.tiling import spans
from mansard.training.batches import Batch
from mansard.training.job import Job, draft_card
from mansard.training.processes import make_accelerator
from mansard.training.recipe import Recipe
from mansard.training.starting import starting_network
from mansard.training.stepping import Stepper

TIMED_STEPS = 2
EXPORT_SECONDS = 30


@dataclass(frozen=True)
class Estimate:
    variant: str
    dataset: str
    runs: int
    """Those still to do."""
    minutes_each: float


def _card(trial: Trial, recipe: Recipe, device: str) -> Card:
    """With no start, so that nothing is downloaded."""
    job = Job([trial.data[trial.dataset].dataset], recipe, None, False, None, 0, device)
    return draft_card(job)


def measure_cost(trial: Trial, recipe: Recipe, settings: Profiling, device: str) -> Cost:
    """In PyTorch for every network, so that the columns compare."""
    card = _card(trial, recipe, device)
    network = starting_network(card, None, False, recipe.builder)
    size = settings.size or card.window
    return cost_of(
        network,
        lambda: TorchPredictor(network, card, device),
        size,
        settings.warmup,
        settings.runs,
        device,
    )


def _windows(trial: Trial, card: Card, dataset: str, split: str) -> int:
    samples = trial.data[dataset].dataset.splits[split]
    some, total = samples[:: math.ceil(len(samples) / 8)], 0
    for sample in some:
        with sample.open() as opened:
            shape = Scene(opened.image, card, sample.picture.gsd).shape
        total += math.prod(len(spans(length, card.window, card.overlap)) for length in shape)
    return total * len(samples) // len(some)


def estimate_minutes(trial: Trial, recipe: Recipe, keep_model: bool, device: str) -> float:
    """From a few timed steps and windows, on noise and with random weights."""
    card = _card(trial, recipe, device)
    network = starting_network(card, None, False, recipe.builder)
    window_seconds = median_seconds(TorchPredictor(network, card, device), card.window, 1, 1)
    windows = (recipe.validations + keep_model) * _windows(trial, card, trial.dataset, "val")
    windows += sum(_windows(trial, card, name, "test") for name in trial.data)

    meanings = torch.eye(256, len(card.classes))
    stepper = Stepper(make_accelerator(device, recipe), network, recipe, card, meanings)
    pixels = torch.randint(256, (recipe.batch, recipe.crop, recipe.crop, 3), dtype=torch.uint8)
    ids = torch.randint(len(card.classes), pixels.shape[:3], dtype=torch.uint8)
    encoded, filling = None, 0.0
    if recipe.cache:
        stepper.encode(pixels[:1])
        began = time.perf_counter()
        encoded = stepper.encode(pixels)
        filling = (time.perf_counter() - began) * min(recipe.cache / recipe.batch, recipe.steps)
    batch = Batch(pixels, ids, torch.zeros_like(ids), encoded)
    stepper(batch, 0, 0)
    began = time.perf_counter()
    for step in range(TIMED_STEPS):
        stepper(batch, 0, step)
    training = (time.perf_counter() - began) / TIMED_STEPS * recipe.steps
    return (filling + training + windows * window_seconds + keep_model * EXPORT_SECONDS) / 60
