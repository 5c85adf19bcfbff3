"""Which samples show the same place, as far as their names tell."""

import re
from collections import defaultdict

from mansard.datasets.dataset import Sample

_ROBOFLOW = re.compile(r"(_(jpe?g|png|tiff?))*\.rf\.\w+$")
_VIEW = re.compile(r"[_ -](front|right|back|left|up|down|top|bottom)$")
_VOC = re.compile(r"20\d\d_\d{6}")
_PARTS = "frame|tile|patch|crop|chip|view|scaled|row|col|yaw"
_PART = re.compile(rf"({_PARTS})\d*")
_COUNTER = re.compile(r"([fcrxy]?\d+)+")
# The number after one of these is part of the name: IMG_0413 and IMG_0414 are two photos.
_SUBJECT = re.compile(
    r"img|image|dsc[nf]?|dji|pxl|photo|pic|picture|pano|panorama|gs|sample|scene|video|clip|seq"
)


def _words(sample: Sample) -> tuple[list[str], int]:
    """A name's words, and how many of them say which panorama, video or scene it is of."""
    stem, is_view = _VIEW.subn("", _ROBOFLOW.sub("", sample.place[-1].casefold()))
    words = re.split(r"[_ .-]+", stem)
    if is_view or _VOC.fullmatch(stem):
        return [*sample.place[:-1], *words], len(sample.place) - 1 + len(words)
    kept = next((i for i, word in enumerate(words) if _PART.fullmatch(word)), None)
    if kept is None:
        kept = len(words)
        while kept and _COUNTER.fullmatch(words[kept - 1]):
            kept -= 1
        is_named = _SUBJECT.fullmatch(words[kept - 1]) if kept else len(words) > 1
        kept += bool(is_named and kept < len(words))
    # A bare number says nothing, so then its folder is the video or the scene.
    folders = sample.place[:-1] if not kept or _SUBJECT.fullmatch(words[0]) else ()
    return [*folders, *words], len(folders) + kept


def _natural(words: list[str]) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), word) for word in words]


def group_samples(samples: list[Sample], finer: int = 0) -> list[list[Sample]]:
    """A panorama's views, a video's frames and a scene's tiles together, in natural order.

    `finer` more words of each name are told apart, though never a panorama's views.
    """
    groups: defaultdict[tuple[str, ...], list[Sample]] = defaultdict(list)
    for sample in samples:
        words, kept = _words(sample)
        groups[tuple(_natural(words[: kept + finer]))].append(sample)
    return [groups[key] for key in sorted(groups)]
