"""The one training loop."""

import copy
import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from mansard.errors import MansardError
from mansard.models.card import Card
from mansard.networks.contract import Network
from mansard.runtimes.predictor import Predictor
from mansard.runtimes.pytorch import TorchPredictor
from mansard.scoring.confusion import Scores
from mansard.training.batches import Batch, Share, cached_batches, fresh_batches
from mansard.training.crops import Crops
from mansard.training.processes import from_first_process, make_accelerator
from mansard.training.recipe import Recipe
from mansard.training.run import Run, Tally
from mansard.training.stepping import Stepper, learning_rate
from mansard.workers import Progress

SAVE_EVERY_SECONDS = 30
MAX_SKIPS_IN_A_ROW = 20
MIN_STEPS_BETWEEN_VALIDATIONS = 50

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    card: Card
    minutes: float | None
    """If given, this ends the run and paces its schedule, in place of the recipe's steps."""
    seed: int
    device: str
    workers: int
    resume: bool

    def done(self, tally: Tally) -> float:
        if self.minutes is None:
            return tally.step / self.recipe.steps
        return min(tally.seconds / (60 * self.minutes), 1)


def _batches(
    crops: Crops, plan: Plan, first_step: int, stepper: Stepper, share: Share
) -> Iterator[Batch]:
    if plan.recipe.cache:
        return cached_batches(crops, plan.recipe, share, first_step, plan.seed, stepper.encode)
    return fresh_batches(crops, share, first_step, plan.workers, plan.device == "cuda")


def _step_seed(seed: int, step: int) -> int:
    """Mixed, as PyTorch's CPU generator reads only the low 32 bits."""
    return int(np.random.SeedSequence([seed, step]).generate_state(1)[0])


def _snapshot(network: Network) -> dict[str, Tensor]:
    return {name: tensor.to("cpu", copy=True) for name, tensor in network.state_dict().items()}


def fit(
    network: Network,
    crops: Crops,
    plan: Plan,
    run: Run,
    validate: Callable[[Predictor], Scores],
    progress: Progress,
) -> tuple[Network, Tally]:
    """Train from the run's last state, if it has one. Return the network that validated best."""
    tally, saved = run.load() if plan.resume else (Tally(), {})
    best = saved.get("best")
    if saved:
        network.load_state_dict(saved["network"])
        log.info("Resuming at step %d.", tally.step)
    # Accelerate rewires the network that trains, so a plain twin is scored.
    twin = copy.deepcopy(network)
    accelerator, meanings = make_accelerator(plan.device, plan.recipe), torch.tensor(crops.meanings)
    stepper = Stepper(accelerator, network, plan.recipe, plan.card, meanings)
    if saved:
        stepper.optimiser.load_state_dict(saved["optimiser"])

    first = accelerator.is_main_process

    def save() -> None:
        if not first:
            return
        run.save(
            tally, network=_snapshot(network), optimiser=stepper.optimiser.state_dict(), best=best
        )
        board.flush()

    share = Share(plan.recipe.batch, accelerator.process_index, accelerator.num_processes)
    batches = _batches(crops, plan, tally.step, stepper, share)
    began, last_saved, skips = time.monotonic() - tally.seconds, time.monotonic(), 0
    with ExitStack() as stack:
        logs = run.logs if first else stack.enter_context(tempfile.TemporaryDirectory())
        board = stack.enter_context(SummaryWriter(str(logs), purge_step=tally.step + 1))
        while plan.done(tally) < 1:
            if plan.done(tally) >= 1 - plan.recipe.frozen_norms:
                stepper.freeze_norms()
            rate = learning_rate(plan.recipe, plan.done(tally))
            loss = stepper(next(batches), rate, _step_seed(plan.seed, tally.step))
            tally.step, tally.seconds = tally.step + 1, from_first_process(time.monotonic() - began)

            skips = skips + 1 if loss is None else 0
            if loss is None:
                tally.skipped += 1
            else:
                board.add_scalar("train/loss", loss, tally.step)
                board.add_scalar("train/learning_rate", rate, tally.step)
                progress(plan.done(tally), f"step {tally.step:,}, loss {loss:.3f}")
            if skips == MAX_SKIPS_IN_A_ROW:
                save()
                raise MansardError(
                    f"The loss was not finite {skips} times running, up to step {tally.step}; "
                    f"{run.last} holds the state before that. Lower the recipe's learning_rate."
                )

            validating = first and _validation_is_due(plan, tally)
            if validating:
                twin.load_state_dict(network.state_dict())
                half = accelerator.mixed_precision == "bf16"
                scores = validate(TorchPredictor(twin, plan.card, plan.device, half))
                _report(scores, tally.step, board)
                tally.validations = int(plan.done(tally) * plan.recipe.validations)
                tally.validated_step = tally.step
                tally.curve.append((tally.step, scores.miou))
                if scores.miou > tally.best_miou:
                    best, tally.best_miou, tally.best_step = (
                        _snapshot(twin),
                        scores.miou,
                        tally.step,
                    )
            if validating or time.monotonic() - last_saved > SAVE_EVERY_SECONDS:
                save()
                last_saved = time.monotonic()
    if best is not None:
        twin.load_state_dict(best)
    return twin.eval(), tally


def _validation_is_due(plan: Plan, tally: Tally) -> bool:
    done = plan.done(tally)
    # In a short run, validating at every stage would take longer than the training.
    worthwhile = tally.step - tally.validated_step >= MIN_STEPS_BETWEEN_VALIDATIONS
    return done >= 1 or (worthwhile and int(done * plan.recipe.validations) > tally.validations)


def _report(scores: Scores, step: int, board: SummaryWriter) -> None:
    ious = {name: entry.iou for name, entry in scores.classes.items() if entry.iou is not None}
    board.add_scalar("val/miou", scores.miou, step)
    for name, iou in ious.items():
        board.add_scalar(f"val/iou/{name}", iou, step)
    by_class = ", ".join(f"{name} {iou:.4f}" for name, iou in ious.items())
    log.info("Step %d: val mIoU %.4f (%s).", step, scores.miou, by_class)
