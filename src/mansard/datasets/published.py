"""Telling the published sets of images and masks apart, for their classes, scale and terms."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mansard.datasets.legend import WHITE
from mansard.datasets.masks import MaskFile


@dataclass(frozen=True)
class Published:
    name: str
    terms: str
    recognises: Callable[[MaskFile], object]
    """True of every one of its masks."""
    table: str | None = None
    gsd: float | None = None
    test_images: int | None = None
    """Where set, a copy with another number of them is known to be partial."""


def _named(pattern: str) -> Callable[[MaskFile], object]:
    return lambda mask: re.fullmatch(pattern, mask.path.name)


def _is_whu(mask: MaskFile) -> bool:
    one_bit = all(code[:2] in ((0, (0, 0, 0)), (1, WHITE)) for code in mask.codes.values())
    says_so = any(
        "whu" in re.split(r"[\W_]", folder.name.lower()) for folder in mask.path.parents[:3]
    )
    return mask.path.parent.name == "label" and (says_so or (one_bit and mask.shape == (512, 512)))


def _is_labelmefacade(mask: MaskFile) -> bool:
    channels = {channel for code in mask.codes.values() for channel in code.colour or (1,)}
    return "__" in mask.path.stem and mask.path.parent.name == "labels" and channels <= {0, 64, 128}


_INRIA_TOWNS = "austin|chicago|kitsap|tyrol-w|vienna"
SETS = (
    Published(
        "Massachusetts Buildings",
        "Volodymyr Mnih, 2013; MassGIS imagery, OpenStreetMap labels; no licence stated.",
        _named(r"\d{8}_15\.\w+"),
        gsd=1,
        test_images=10,
    ),
    Published(
        "INRIA Aerial Image Labeling",
        "Maggiori, Tarabalka, Charpiat and Alliez, 2017; public-domain imagery.",
        _named(rf"({_INRIA_TOWNS})\d+(_\d+)*\.\w+"),
        gsd=0.3,
    ),
    Published("WHU Buildings", "Ji, Wei and Lu, 2018; no licence stated.", _is_whu, gsd=0.3),
    Published(
        "Cityscapes",
        "Cordts and others, 2016; non-commercial.",
        _named(r".*_gtFine_labelIds\.png"),
        table="cityscapes",
    ),
    Published(
        "CamVid",
        "Brostow, Fauqueur and Cipolla, 2009; non-commercial.",
        _named(r"(0001TP|0006R0|0016E5|Seq05VD)_f?\d+(_L)?\.png"),
        table="camvid",
    ),
    Published(
        "LabelMeFacade",
        "Fröhlich, Rodner and Denzler, 2010; non-commercial research.",
        _is_labelmefacade,
        table="labelmefacade",
    ),
)


def recognise(masks: list[MaskFile]) -> Published | None:
    return next((known for known in SETS if all(map(known.recognises, masks))), None)


def usual_table(mask: Path) -> str | None:
    """The classes that a layout has by custom, which users' own sets in it often do not."""
    if mask.parent.name in ("trainannot", "valannot", "testannot"):
        return "camvid"
    return "voc" if re.fullmatch(r"20\d\d_\d{6}|\d{6}", mask.stem) and is_voc(mask) else None


def is_voc(mask: Path) -> bool:
    return mask.parent.name == "SegmentationClass"
