"""From a trained network to a model folder, scored through the files that it holds."""

import logging
from dataclasses import asdict
from pathlib import Path

import numpy as np

from mansard.imagery.staging import staged, writing
from mansard.models.card import Card
from mansard.models.folder import CARD, ONNX, RANGES, write_card
from mansard.runtimes.export import export_network
from mansard.runtimes.int8 import has_int8, measure_ranges
from mansard.runtimes.openvino_cpu import OpenVinoPredictor
from mansard.runtimes.openvino_graph import read_graph
from mansard.runtimes.segmenting import pad_to_window
from mansard.scoring.confusion import Scores
from mansard.scoring.shares import share_errors
from mansard.scoring.splits import Assessment, validate
from mansard.training.job import Job, Trained

MAX_INT8_COST = 0.005  # in the mean IoU of the classes but background

log = logging.getLogger(__name__)


def _validated(job: Job, card: Card, folder: Path) -> Assessment:
    predictor = OpenVinoPredictor(folder / ONNX, card, card.window)
    return validate(job.val, card.classes, predictor, card)


def _with_int8(
    job: Job, trained: Trained, card: Card, folder: Path, exact: Assessment
) -> tuple[Card, Assessment]:
    """Or as it was, if that would cost too much on val."""
    side = card.window
    windows = (pad_to_window(crop[:side, :side], side) for crop in trained.crops)
    ranges = measure_ranges(read_graph(folder / ONNX, side), card, windows)
    np.savez_compressed(folder / RANGES, allow_pickle=False, **ranges)
    rounded = card.model_copy(update={"int8": True})
    found = _validated(job, rounded, folder)
    losses = [
        (exact.scores.classes[entry.name].iou or 0) - (found.scores.classes[entry.name].iou or 0)
        for entry in card.classes
        if entry.role != "background"
    ]
    cost = float(np.mean(losses))
    if cost >= MAX_INT8_COST:
        log.info("INT8 would cost %.4f IoU on val, so the model does without it.", cost)
        (folder / RANGES).unlink()
        return card, exact
    return rounded.model_copy(update={"training": card.training | {"int8_cost": cost}}), found


def write_model(job: Job, trained: Trained, output: Path) -> tuple[Card, Scores]:
    card, tally = trained.card, trained.tally
    training = {
        "steps": tally.step,
        "best_step": tally.best_step,
        "skipped_steps": tally.skipped,
        "seconds": round(tally.seconds),
        "seed": job.seed,
        "device": job.device,
        "from": job.start and job.start.name,
    }
    with staged(output / CARD, companions=[output / RANGES]) as draft, writing(output):
        card, folder = card.model_copy(update={"training": training}), draft.parent
        card = export_network(
            trained.network, card, folder, trained.windows, job.recipe.compact, job.recipe.frozen
        )
        found = _validated(job, card, folder)
        if job.recipe.int8 and has_int8():
            card, found = _with_int8(job, trained, card, folder, found)
        caveats = " ".join(dict.fromkeys(dataset.caveat for dataset in job.datasets)).strip()
        data = " and ".join(dict.fromkeys(dataset.source.name for dataset in job.datasets))
        errors = share_errors(found, card.classes, f"{data}, val")
        results = {
            "validation": {**asdict(found.scores), "caveat": caveats},
            "share_errors": errors if card.scale.short_side else None,
        }
        card = card.model_copy(update=results)
        write_card(folder, card)
    return card, found.scores
