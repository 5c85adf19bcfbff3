"""The forms in which the public functions take their arguments."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import overload

from mansard.errors import MansardError

AnyPath = str | PathLike[str]


def as_path(path: AnyPath) -> Path:
    return Path(path).expanduser()


def as_paths(paths: AnyPath | Sequence[AnyPath]) -> list[Path]:
    listed = [paths] if isinstance(paths, str | PathLike) else paths
    if not listed:
        raise MansardError("No input was given. Give at least one path.")
    return [as_path(path) for path in listed]


@overload
def as_name(name: AnyPath) -> str | Path: ...
@overload
def as_name(name: None) -> None: ...
def as_name(name: AnyPath | None) -> str | Path | None:
    """A model, recipe or table: text may be a built-in name, and a path object never is."""
    if name is None:
        return None
    return name if isinstance(name, str) and not name.startswith("~") else as_path(name)
