"""`mansard train`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mansard.api.arguments import AnyPath, as_name, as_path, as_paths
from mansard.datasets.reading import read_dataset
from mansard.datasets.relabelling import pooled
from mansard.errors import MansardError, require_train_extra
from mansard.imagery.staging import exclusive
from mansard.models.folder import CARD
from mansard.runtimes.loading import Device, choose_device, open_model
from mansard.scoring.confusion import Scores
from mansard.training.recipe import default_recipe, load_recipe
from mansard.workers import Progress, is_first_process, no_progress

MAX_SEED = 2**31 - 1


@dataclass(frozen=True)
class Training:
    model: Path
    steps: int
    best_step: int
    skipped_steps: int
    """Steps whose loss was not finite, and which changed nothing."""
    validation: Scores
    caveat: str
    warnings: list[str]


def train(
    datasets: AnyPath | Sequence[AnyPath],
    output: AnyPath,
    *,
    recipe: AnyPath | None = None,
    from_: AnyPath | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    resume: bool = False,
    classes: AnyPath | None = None,
    gsd: float | None = None,
    area: AnyPath | None = None,
    device: Device = "auto",
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Training:
    """Train on the datasets' train splits, choose on val, and write a model folder.

    `from_` is a model to start from; without a `recipe`, its network is kept. `classes`,
    `gsd` and `area` say how to read the datasets, as docs/datasets.md explains.
    """
    require_train_extra("Training")
    if steps is not None and minutes is not None:
        raise MansardError("Give --steps or --minutes, not both.")
    if (steps is not None and steps < 1) or (minutes is not None and not 0 < minutes < math.inf):
        raise MansardError("--steps and --minutes must be above zero.")
    if not 0 <= seed <= MAX_SEED:
        raise MansardError(f"--seed {seed} is out of range. Give 0 to {MAX_SEED}.")
    settings = None if recipe is None else load_recipe(as_name(recipe))

    # Before PyTorch is imported, so that a fault in the data is named at once.
    data = [read_dataset(path, as_name(classes), gsd, as_name(area)) for path in as_paths(datasets)]

    from mansard.training.finishing import write_model
    from mansard.training.job import Job, train_network
    from mansard.training.processes import from_first_process
    from mansard.training.run import Run

    folder = as_path(output)
    run = Run(folder)
    _check_output(folder, run.settings, run.last, resume, overwrite)
    if from_ is None and settings and settings.pretrained:
        from_ = settings.start
    start = None if from_ is None else open_model(as_name(from_))
    aerial = any(dataset.aerial for dataset in data)
    settings = settings or default_recipe(start.card.architecture if start else None, aerial)
    if steps is not None:
        settings = settings.model_copy(update={"steps": steps})
    job = Job(
        datasets=pooled(data),
        recipe=settings,
        start=start,
        keeps_network=recipe is None,
        minutes=minutes,
        seed=seed,
        device=choose_device(device),
    )
    written = None
    if is_first_process():
        with exclusive(run.folder, folder):
            trained = train_network(job, folder, resume, progress)
            progress(1, "writing the model")
            written = write_model(job, trained, folder)
    else:
        train_network(job, folder, resume, no_progress)
    card, scores = from_first_process(written)
    counts = {key: card.training[key] for key in ("steps", "best_step", "skipped_steps")}
    warnings = [warning for dataset in data for warning in dataset.findings.warnings]
    caveat = card.validation["caveat"]
    return Training(folder, **counts, validation=scores, caveat=caveat, warnings=warnings)


def _check_output(folder: Path, settings: Path, last: Path, resume: bool, overwrite: bool) -> None:
    finished = (folder / CARD).exists()
    if folder.exists() and not finished and not settings.exists():
        visible = folder.rglob("[!.]*") if folder.is_dir() else [folder]
        if any(path.is_file() and ".partial" not in str(path.parent) for path in visible):
            raise MansardError(f"{folder} holds other files than a model. Give a new folder.")
    if overwrite or (resume and last.exists()):
        return
    if finished:
        raise MansardError(f"{folder} already holds a model. Add --overwrite to replace it.")
    if last.exists():
        raise MansardError(
            f"{folder} holds an unfinished run. Add --resume to go on, or --overwrite to restart."
        )
