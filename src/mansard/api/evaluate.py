"""`mansard evaluate`."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from mansard.api.arguments import AnyPath, as_name, as_path
from mansard.datasets.massachusetts import read_massachusetts
from mansard.errors import MansardError
from mansard.imagery.staging import refuse_to_replace, staged, writing
from mansard.runtimes.loading import Device, choose_device, load_predictor, open_model
from mansard.scoring.confusion import Scores
from mansard.scoring.splits import score_masks, score_model
from mansard.workers import Progress, no_progress

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Evaluation:
    path: Path
    split: str
    scores: Scores
    caveat: str


def evaluate(
    dataset: AnyPath,
    output: AnyPath,
    *,
    model: AnyPath | None = None,
    predictions: AnyPath | None = None,
    split: str | None = None,
    gsd: float | None = None,
    device: Device = "auto",
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Evaluation:
    """Score a model, or a folder of masks, and write `scores.json` in the folder `output`.

    `split` defaults to test, or to val where there is no test.
    """
    if (model is None) == (predictions is None):
        raise MansardError("Give either --model, such as --model buildings, or --predictions.")
    path = as_path(output) / "scores.json"
    refuse_to_replace(path, overwrite)
    data = read_massachusetts(as_path(dataset))
    split = split or ("val" if "val" in data.splits and "test" not in data.splits else "test")
    samples = data.split(split)

    with staged(path) as draft:
        if predictions is not None:
            scores = score_masks(samples, data.classes, as_path(predictions), progress)
            subject = {"predictions": as_path(predictions).resolve().name}
        elif model is not None:
            opened = open_model(as_name(model))
            predictor = load_predictor(opened, choose_device(device), opened.card.window)
            scores = score_model(samples, data.classes, predictor, opened.card, gsd, progress)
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
            "caveat": data.caveat,
            **subject,
            **asdict(scores),
        }
        with writing(path):
            draft.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    return Evaluation(path, split, scores, data.caveat)
