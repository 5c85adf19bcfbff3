"""`mansard explain`."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mansard.api.arguments import AnyPath, as_list, as_name, as_path
from mansard.classes import IGNORED, ClassTable, ids_by_key, name_key
from mansard.datasets.dataset import Dataset
from mansard.datasets.pictures import read_picture
from mansard.datasets.single import read_pair
from mansard.errors import MansardError, require_train_extra
from mansard.imagery.staging import refuse_to_replace_folder, staged_folder, writing
from mansard.models.folder import check_viewpoint, distinct_names
from mansard.runtimes.loading import Device, choose_device, open_model
from mansard.tiling import Box

if TYPE_CHECKING:
    from mansard.explaining.viewing import Seen

FORMAT_VERSION = 1
RECORD = "explanation.json"
MAX_MODELS = 6
PARTS = (RECORD, "grad-cam.png", "attention.png", *(f"lgfe-{n + 1}.png" for n in range(MAX_MODELS)))

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Explained:
    path: Path
    figures: list[Path]
    models: "list[Seen]"
    """Each one's maps as arrays, and its IoU on this image."""


def explain(
    image: AnyPath,
    output: AnyPath,
    *,
    model: AnyPath | Sequence[AnyPath],
    class_: str,
    truth: AnyPath | None = None,
    classes: AnyPath | None = None,
    gsd: float | None = None,
    at: tuple[int, int] | None = None,
    device: Device = "auto",
    overwrite: bool = False,
) -> Explained:
    """Draw what each model looks at when it names a class.

    `truth` is the image's mask. `at` is the column and row of a raster to look around.
    """
    require_train_extra("Explaining")
    if not 1 <= len(as_list(model)) <= MAX_MODELS:
        raise MansardError(f"Give 1 to {MAX_MODELS} models.")
    folder, picture = as_path(output), read_picture(as_path(image)).with_gsd(gsd)
    refuse_to_replace_folder(folder, overwrite, PARTS)
    models = [open_model(as_name(name)) for name in as_list(model)]
    for opened in models:
        check_viewpoint(opened, picture.aerial, picture.path)
    ids = [_class_id(class_, opened.card.classes, opened.name) for opened in models]
    labelled = truth and read_pair(
        picture, as_path(truth), models[0].card.classes, as_name(classes)
    )

    from mansard.explaining.viewing import look, part_to_explain
    from mansard.report.explanation_figures import write_figures

    part = part_to_explain(picture, models[0].card, at)
    mask = _truth(labelled, class_, part) if labelled else None
    has_truth = mask is not None and bool((mask == 1).any())
    if labelled and not has_truth:
        log.warning("The truth has no %s there, so what is predicted is explained.", class_)
    names = distinct_names([m.name for m in models], [m.folder for m in models])
    chosen = choose_device(device)
    views = [
        look(*each, picture, part, mask, chosen) for each in zip(names, models, ids, strict=True)
    ]
    with staged_folder(folder, drop=PARTS) as draft, writing(folder):
        figures = write_figures(draft, views, class_, has_truth)
        record = {
            "format_version": FORMAT_VERSION,
            "image": picture.path.name,
            "class": class_,
            "part": part and part._asdict(),
            "models": list(map(_record, views)),
        }
        (draft / RECORD).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    return Explained(folder / RECORD, [folder / name for name in figures], views)


def _class_id(name: str, classes: ClassTable, owner: object) -> int:
    if (class_id := ids_by_key(classes).get(name_key(name))) is None:
        known = ", ".join(entry.name for entry in classes)
        raise MansardError(f"{owner} has no class {name!r}. Choose from: {known}.")
    return class_id


def _truth(labelled: Dataset, name: str, part: Box | None) -> NDArray[np.uint8]:
    with replace(labelled.samples[0], part=part).open() as opened:
        ids = opened.ids(Box(0, 0, *opened.image.shape))
    is_class = ids == _class_id(name, labelled.classes, labelled.root)
    return np.where(ids == IGNORED, ids, is_class).astype(np.uint8)


def _record(view: "Seen") -> dict[str, Any]:
    attended = view.explanation.attention
    return {
        "model": view.name,
        "model_terms": view.model.card.terms,
        "iou": view.iou,
        "attention": attended
        and {k: getattr(attended, k) for k in ("layer", "queries", "probabilities")},
        "lgfe": [
            {key: getattr(block, key) for key in ("level", "block", "gamma", "relative_l2")}
            for block in view.explanation.enhancements
        ],
    }
