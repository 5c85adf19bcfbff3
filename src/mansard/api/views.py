"""`mansard views`."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from mansard.api.arguments import AnyPath, as_path, as_paths
from mansard.datasets.findings import Findings
from mansard.errors import MansardError
from mansard.imagery.photo import Photo, jpeg_bytes
from mansard.imagery.staging import refuse_to_replace, staged, writing
from mansard.street.metadata import read_metadata
from mansard.street.photos import Named, find_photos
from mansard.street.projection import Projection, check_projection, choose_geometry, confirmed
from mansard.street.surveying import log_projections
from mansard.street.views import FOUR_VIEWS, panorama_for, render
from mansard.workers import Progress, core_count, no_progress

MAX_SIZE = 8192
MAX_PANORAMAS_AT_ONCE = 4  # each holds about 400 MB


@dataclass(frozen=True)
class Views:
    path: Path
    files: list[Path]
    skipped: list[str]
    """For each photo that has no views, a line that names it and says why."""


def views(
    paths: AnyPath | Sequence[AnyPath],
    output: AnyPath,
    *,
    size: int = 2048,
    projection: Projection = "auto",
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Views:
    """Write each panorama's four level views of 90°, `size` pixels square."""
    check_projection(projection)
    if not 16 <= size <= MAX_SIZE:
        raise MansardError(f"--size {size} is out of range. Give 16 to {MAX_SIZE} pixels.")
    folder, findings = as_path(output), Findings()
    named = find_photos(as_paths(paths), folder)
    files = {photo: [folder / f"{photo.name}_{side}.jpg" for side in FOUR_VIEWS] for photo in named}
    # Views that an earlier run left among the panoramas are outputs, and not inputs.
    planned = {path.resolve() for paths in files.values() for path in paths}
    named = [photo for photo in named if photo.path.resolve() not in planned]
    for path in (path for photo in named for path in files[photo]):
        refuse_to_replace(path, overwrite)

    def cut(source: Named) -> tuple[Named, str, list[bytes]]:
        photo = Photo(source.path)
        geometry = choose_geometry(photo, read_metadata(source.path), projection)
        if geometry.sphere:
            panorama = panorama_for(photo, geometry.sphere, FOUR_VIEWS["front"], size)
            geometry = confirmed(geometry, panorama)
        if not geometry.sphere:
            raise MansardError(
                f"{source.path} is {geometry}. For a panorama, give --projection equirectangular."
            )
        pictures = (render(panorama, geometry.sphere, view, size) for view in FOUR_VIEWS.values())
        return source, str(geometry), list(map(jpeg_bytes, pictures))

    written, choices = [], []
    with closing(findings.map(cut, named, min(core_count(), MAX_PANORAMAS_AT_ONCE))) as results:
        for source, choice, pictures in results:
            with ExitStack() as drafts:
                for path, data in zip(files[source], pictures, strict=True):
                    with writing(path):
                        drafts.enter_context(staged(path)).write_bytes(data)
            written += files[source]
            choices.append((source.relative, choice))
            progress(len(choices) / len(named), source.relative)
    if not written:
        raise MansardError(findings.faults[0])
    log_projections(choices)
    return Views(folder, written, findings.faults)
