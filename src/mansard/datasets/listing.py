"""A dataset's files, and what the folders above each say of it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from mansard.errors import MansardError

MAX_FILES = 1_000_000
MAX_DEPTH = 12
LITTER = {"__MACOSX", "@eaDir"}

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_IMAGES = r"images?|imgs?|img_dir|jpegimages|leftimg8bit\w*|photos?|sat|rgb|701_stillsraw_full"
_MASKS = (
    r"masks?|labels?|gts?|ann|ann_dir|annot|annotations?|ground[_ ]?truth|segmentations?|"
    r"segmentationclass|gtfine\w*|map|targets?|labeledapproved_full"
)
_SPLIT = rf"(?P<split>{'|'.join(SPLITS)})(20\d\d)?"
_FOLDERS = [
    re.compile(form)
    for form in (
        rf"(?:{_SPLIT}[_ -]?)?(?:{_IMAGES}|(?P<mask>{_MASKS}))?",
        rf"(?:{_IMAGES}|(?P<mask>{_MASKS}))[_ -]{_SPLIT}",
    )
]
_MASK_ENDING = re.compile(r"(?i:[_.-](mask|label|gt|gtfine_labelids))$")


def list_files(root: Path) -> list[Path]:
    """Sorted, and without hidden files. Links are followed, but not round a loop."""

    def refuse(error: OSError) -> None:
        raise MansardError(f"Cannot read {error.filename}: {error.strerror}.") from error

    files: list[Path] = []
    for top, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(top)
        if len(here.parts) - len(root.parts) > MAX_DEPTH:
            raise MansardError(f"{here} is over {MAX_DEPTH} folders deep. Give a nearer folder.")
        files += (here / name for name in names if name[0] != ".")
        if len(files) > MAX_FILES:
            raise MansardError(f"{root} holds over {MAX_FILES:,} files. Give a part of it.")
        real = here.resolve()
        folders[:] = [
            name
            for name in folders
            if name[0] != "."
            and name not in LITTER
            and not real.is_relative_to((here / name).resolve())
        ]
    return sorted(files, key=str)


@dataclass(frozen=True)
class Located:
    path: Path
    split: str | None
    place: tuple[str, ...]
    """Its other folders, and then its stem, less any ending such as `_mask`."""
    is_mask: bool


def locate(path: Path, root: Path) -> Located:
    split, is_mask, place = None, False, []
    *folders, _ = path.parts[len(root.parts) :]
    for folder in folders:
        if match := next(filter(None, (form.fullmatch(folder.lower()) for form in _FOLDERS)), None):
            split = SPLITS[match["split"]] if match["split"] else split
            is_mask |= bool(match["mask"])
        else:
            is_mask |= folder.endswith("_labels")
            place.append(folder.removesuffix("_labels"))
    stem, ended = _MASK_ENDING.subn("", path.stem.removesuffix("_leftImg8bit"))
    return Located(path, split, (*place, stem), is_mask or bool(ended))
