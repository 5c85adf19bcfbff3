"""Finding the photos among some paths, and naming them."""

import os
from collections import Counter
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mansard.datasets.listing import list_files
from mansard.errors import MansardError
from mansard.imagery import photo

SUFFIXES = photo.SUFFIXES | {".tif", ".tiff"}
SURVEY_MARK = "composition.csv"


class Named(NamedTuple):
    path: Path
    relative: str
    """Its path under the folder given, with forward slashes."""
    name: str
    """The same without its extension, unless two would then collide."""


def _within(folder: Path, others: list[Path]) -> list[Path]:
    """Less the folders `others` that lie inside it, and any survey's masks."""
    files, real = list_files(folder), folder.resolve()
    own = [file.with_name("masks") for file in files if file.name == SURVEY_MARK]
    own += [folder / other.relative_to(real) for other in others if real in other.parents]
    return [
        f for f in files if f.suffix.lower() in SUFFIXES and not any(map(f.is_relative_to, own))
    ]


def find_photos(paths: list[Path], output: Path, labels: Path | None = None) -> list[Named]:
    others = [path.resolve() for path in (output, labels) if path]
    found: dict[str, tuple[Path, str]] = {}
    for given in paths:
        if not given.exists():
            raise MansardError(f"{given} does not exist. Give a photo, or a folder of them.")
        base = given if given.is_dir() else given.parent
        for path in _within(given, others) if given.is_dir() else [given]:
            found.setdefault(os.path.abspath(path), (path, path.relative_to(base).as_posix()))  # noqa: PTH100
    if not found:
        raise MansardError(
            f"{paths[0]} holds no photo. These are read: {' '.join(sorted(SUFFIXES))}."
        )

    relatives = [relative for _, relative in found.values()]
    # Two of the paths given hold the same name, so their own names must tell them apart.
    if len({relative.casefold() for relative in relatives}) < len(relatives):
        common = os.path.commonpath([Path(path).parent for path in found])
        relatives = [Path(path).relative_to(common).as_posix() for path in found]
    stems = [str(PurePosixPath(relative).with_suffix("")) for relative in relatives]
    counts, taken, named = Counter(map(str.casefold, stems)), set(), []
    for (path, _), relative, stem in zip(found.values(), relatives, stems, strict=True):
        name = stem if counts[stem.casefold()] == 1 else relative
        while name.casefold() in taken:
            name += "+"
        taken.add(name.casefold())
        named.append(Named(path, relative, name))
    return named
