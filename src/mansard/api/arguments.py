"""The forms in which the public functions take their arguments."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import overload

from mansard.errors import MansardError
from mansard.imagery.sources import is_url

AnyPath = str | PathLike[str]


def as_path(path: AnyPath) -> Path:
    return Path(path).expanduser()


def optional_path(path: AnyPath | None) -> Path | None:
    return None if path is None else as_path(path)


def as_list(paths: AnyPath | Sequence[AnyPath] | None) -> list[AnyPath]:
    return [paths] if isinstance(paths, str | PathLike) else list(paths or ())


def as_paths(paths: AnyPath | Sequence[AnyPath]) -> list[Path]:
    if not (listed := as_list(paths)):
        raise MansardError("No input was given. Give at least one path.")
    return [as_path(path) for path in listed]


def as_rasters(rasters: AnyPath | Sequence[AnyPath]) -> list[str | Path]:
    """Web addresses stay text."""
    pairs = zip(as_list(rasters), as_paths(rasters), strict=True)
    return [str(given) if is_url(given) else path for given, path in pairs]


@overload
def as_name(name: AnyPath) -> str | Path: ...
@overload
def as_name(name: None) -> None: ...
def as_name(name: AnyPath | None) -> str | Path | None:
    """A model, recipe or table: text may be a built-in name, and a path object never is."""
    if name is None:
        return None
    return name if isinstance(name, str) and not name.startswith("~") else as_path(name)
