"""`mansard dataset check`."""

from dataclasses import dataclass
from pathlib import Path

from mansard.api.arguments import AnyPath, as_name, as_path
from mansard.datasets.checking import look_at_all, near_duplicates, warn_of_leaks
from mansard.datasets.reading import inspect_dataset
from mansard.imagery.staging import refuse_to_replace, staged, writing
from mansard.report.dataset_page import dataset_page
from mansard.workers import Progress, no_progress


@dataclass(frozen=True)
class Check:
    path: Path
    """The page."""
    reading: str
    faults: list[str]
    """These stop training and scoring."""
    warnings: list[str]
    class_pixels: dict[str, int]
    near_duplicates: list[tuple[str, str]]


def dataset_check(
    dataset: AnyPath,
    output: AnyPath | None = None,
    *,
    classes: AnyPath | None = None,
    gsd: float | None = None,
    area: AnyPath | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Check:
    """Read every image and label, and write a page of what was found.

    `output` is an .html file, or a folder for `report.html`. By default it is
    `<dataset>-check.html` in the current folder.
    """
    source = as_path(dataset)
    path = as_path(f"{source.resolve().stem}-check.html" if output is None else output)
    if path.suffix.lower() != ".html":
        path /= "report.html"
    refuse_to_replace(path, overwrite)

    data = inspect_dataset(source, as_name(classes), gsd, as_name(area))
    with staged(path) as draft:
        looks = look_at_all(data, progress)
        duplicates = near_duplicates(data, looks)
        warn_of_leaks(data, duplicates)
        page = dataset_page(data, looks, duplicates)
        with writing(path):
            draft.write_bytes(page)
    return Check(
        path,
        str(data),
        list(dict.fromkeys(data.findings.faults)),
        data.findings.warnings,
        {c.name: sum(int(look.class_pixels[c.id]) for look in looks) for c in data.classes},
        [(pair.samples[0].name, pair.samples[1].name) for pair in duplicates],
    )
