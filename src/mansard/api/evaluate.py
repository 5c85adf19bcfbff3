"""`mansard evaluate`."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from mansard.api.arguments import AnyPath, as_name, as_path
from mansard.datasets.dataset import WHOLE
from mansard.datasets.predictions import read_predictions
from mansard.datasets.reading import read_dataset
from mansard.errors import MansardError
from mansard.imagery.staging import refuse_to_replace, staged, writing
from mansard.models.folder import check_viewpoint
from mansard.runtimes.loading import Device, choose_device, load_predictor, open_model
from mansard.scoring.confusion import Scores
from mansard.scoring.splits import score_masks, score_model
from mansard.workers import Progress, no_progress

FORMAT_VERSION = 1
SEEN = "The model was trained on a set of this name, so it may have seen these images."


@dataclass(frozen=True)
class Evaluation:
    path: Path
    split: str
    scores: Scores
    caveat: str
    warnings: list[str]


def evaluate(
    dataset: AnyPath,
    output: AnyPath,
    *,
    model: AnyPath | None = None,
    predictions: AnyPath | None = None,
    split: str | None = None,
    classes: AnyPath | None = None,
    gsd: float | None = None,
    area: AnyPath | None = None,
    device: Device = "auto",
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Evaluation:
    """Score a model, or a folder of masks, and write `scores.json` in the folder `output`.

    `split` defaults to test, or else to val, or else to all of the images.
    """
    if (model is None) == (predictions is None):
        raise MansardError("Give either --model, such as --model buildings, or --predictions.")
    path = as_path(output) / "scores.json"
    refuse_to_replace(path, overwrite)
    data = read_dataset(as_path(dataset), as_name(classes), gsd, as_name(area))
    split = split or next((name for name in ("test", "val") if name in data.splits), WHOLE)
    samples, caveat = data.split(split), data.caveat

    with staged(path) as draft:
        if predictions is not None:
            masks = read_predictions(data, samples, as_path(predictions))
            scores = score_masks(samples, data.classes, masks, progress)
            subject = {"predictions": as_path(predictions).resolve().name}
        elif model is not None:
            opened = open_model(as_name(model))
            check_viewpoint(opened, data.aerial, data.root)
            if split == WHOLE and data.source in opened.card.training_data:
                caveat = f"{caveat} {SEEN}".strip()
            predictor = load_predictor(opened, choose_device(device), opened.card.window)
            scores = score_model(samples, data.classes, predictor, opened.card, progress)
            subject = {
                "model": opened.name,
                "model_terms": opened.card.terms,
                "runtime": predictor.description,
            }
        record = {
            "format_version": FORMAT_VERSION,
            "dataset": data.source.name,
            "split": split,
            "images": len(samples),
            "caveat": caveat,
            **subject,
            **asdict(scores),
        }
        with writing(path):
            draft.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    return Evaluation(path, split, scores, caveat, data.findings.warnings)
