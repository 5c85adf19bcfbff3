"""`mansard dataset convert`."""

from dataclasses import dataclass
from pathlib import Path

from mansard.api.arguments import AnyPath, as_name, as_path
from mansard.classes import ClassTable
from mansard.datasets.reading import read_dataset
from mansard.datasets.voc import PARTS, write_voc
from mansard.errors import MansardError
from mansard.imagery.staging import refuse_to_replace_folder, staged_folder, writing
from mansard.workers import Progress, no_progress


@dataclass(frozen=True)
class Conversion:
    path: Path
    images: int
    classes: ClassTable
    warnings: list[str]


def dataset_convert(
    source: AnyPath,
    output: AnyPath,
    *,
    classes: AnyPath | None = None,
    gsd: float | None = None,
    area: AnyPath | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Conversion:
    """Write a dataset of any layout as PASCAL VOC, in the folder `output`."""
    folder = as_path(output)
    refuse_to_replace_folder(folder, overwrite, PARTS)
    dataset = read_dataset(as_path(source), as_name(classes), gsd, as_name(area))
    inputs = {path.parent for s in dataset.samples for path in (s.picture.path, *s.label.files)}
    if any(path.resolve().is_relative_to(folder.resolve()) for path in inputs):
        raise MansardError(f"{folder} holds the input. Give the output another folder.")
    with staged_folder(folder) as draft, writing(folder):
        images = write_voc(dataset, draft, progress)
    return Conversion(folder, images, dataset.classes, dataset.findings.warnings)
