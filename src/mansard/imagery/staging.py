"""Outputs that appear under their final name whole, or not at all."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from mansard.errors import MansardError


def refuse_to_replace(path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    if not path.exists():
        return
    if any(source.exists() and path.samefile(source) for source in inputs):
        raise MansardError(f"{path} is an input. Give the output another name.")
    if path.is_dir():
        raise MansardError(f"{path} is a folder. Give the output another name.")
    if not overwrite:
        raise MansardError(f"{path} already exists. Add --overwrite to replace it.")


@contextmanager
def writing(path: Path, *errors: type[BaseException]) -> Iterator[None]:
    """Turn a full disk or a read-only folder into a refusal."""
    failures: tuple[type[BaseException], ...] = (OSError, *errors)
    try:
        yield
    except failures as error:
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())[-200:]
        raise MansardError(
            f"Cannot write {path}: {reason}. Check the free space, the permissions, and that "
            "no other program has it open."
        ) from error


@contextmanager
def exclusive(folder: Path, output: Path) -> Iterator[None]:
    """Hold a working folder against other runs. The system lets go if this one is killed."""
    lock = FileLock(folder / ".lock", timeout=0)
    with writing(output):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise MansardError(
                f"Another run is writing {output}. Wait for it, or choose another name."
            ) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def staged(path: Path, companions: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a path to write in place of `path`, and move it there if the block succeeds.

    Files written beside the yielded path move too, ahead of it; its parent's parent is
    scratch space. `companions` describe the old file (indexes, journals, statistics) and
    go with it.
    """
    with _drafting(path) as draft:
        yield draft / path.name
        with writing(path):
            _publish(draft, path, companions)


@contextmanager
def _drafting(path: Path) -> Iterator[Path]:
    """An empty folder, within a hidden one beside `path` that is removed afterwards."""
    work = path.with_name(f".{path.name}.partial")
    draft = work / "draft"
    with exclusive(work, path):
        try:
            with writing(path):
                shutil.rmtree(draft, ignore_errors=True)
                draft.mkdir()
            yield draft
        finally:
            shutil.rmtree(work, ignore_errors=True)
    # Windows cannot remove the lock file while it is held.
    if os.name == "nt":
        shutil.rmtree(work, ignore_errors=True)


def _publish(draft: Path, path: Path, companions: Iterable[Path]) -> None:
    files = sorted(draft.iterdir(), key=lambda file: file.name == path.name)
    for file in files:
        with file.open("r+b") as stream:
            os.fsync(stream.fileno())
    for companion in companions:
        companion.unlink(missing_ok=True)
    for file in files:
        file.replace(path.with_name(file.name))


def refuse_to_replace_folder(folder: Path, overwrite: bool, parts: Iterable[str]) -> None:
    """`parts` are the names in the folder that the command writes."""
    if folder.is_file():
        raise MansardError(f"{folder} is a file. Give the output a folder.")
    if not overwrite and (taken := [name for name in parts if (folder / name).exists()]):
        raise MansardError(f"{folder} already holds {taken[0]}. Add --overwrite to replace it.")


@contextmanager
def staged_folder(folder: Path, drop: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a folder whose entries replace those of `folder` if the block succeeds.

    Entries named in `drop` go too, and all others stay.
    """
    folder = folder.resolve()
    with _drafting(folder / folder.name if folder.exists() else folder) as draft:
        yield draft
        with writing(folder):
            if not folder.exists():
                draft.rename(folder)
                return
            # All the old leave before any new comes, so that a kill cannot mix the two.
            new = sorted(path.name for path in draft.iterdir())
            _move_all(
                [
                    (folder / n, draft.parent / f"old-{n}")
                    for n in {*new, *drop}
                    if (folder / n).exists()
                ]
                + [(draft / name, folder / name) for name in new]
            )


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    with ExitStack() as undo:
        for source, target in moves:
            source.rename(target)
            undo.callback(target.rename, source)
        undo.pop_all()


def digest_of(files: Iterable[Path], *values: object) -> str:
    """Of the files' contents, so that they can move, and of some values."""
    total = hashlib.sha256(repr(values).encode() if values else b"")
    for path in files:
        with path.open("rb") as stream:
            total.update(hashlib.file_digest(stream, "sha256").digest())
    return total.hexdigest()
