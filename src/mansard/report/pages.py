"""Offline HTML pages: one file each, with its pictures inside."""

import base64
from typing import Any

import cv2
import numpy as np
import shapely
from jinja2 import Environment, PackageLoader, StrictUndefined
from numpy.typing import NDArray

from mansard.classes import IGNORED, ClassTable, hex_colour
from mansard.imagery.photo import jpeg_bytes

TINT = 0.55
HATCH = 8

_TEMPLATES = Environment(
    loader=PackageLoader("mansard.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def _area(square_metres: float) -> str:
    if abs(square_metres) >= 1e6:
        return f"{square_metres / 1e6:,.2f} km²"
    return f"{square_metres:,.0f} m²"


_TEMPLATES.filters.update(hex=hex_colour, area=_area)


def render(template: str, **values: Any) -> bytes:
    # A file's name may hold bytes that are no text.
    return _TEMPLATES.get_template(template).render(values).encode(errors="replace")


def jpeg_uri(pixels: NDArray[np.uint8], quality: int = 80) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg_bytes(pixels, quality)).decode()


def svg_path(lines: Any) -> str:
    return "".join(
        "M" + " ".join(f"{value:.1f}" for value in shapely.get_coordinates(line).flat)
        for line in lines
        if not line.is_empty
    )


def tinted(
    pixels: NDArray[np.uint8], ids: NDArray[np.uint8], classes: ClassTable
) -> NDArray[np.uint8]:
    """The image under its classes' colours. Background is clear, and ignored is hatched."""
    colours, strengths = np.full((IGNORED + 1, 3), 255, np.uint8), np.zeros(IGNORED + 1, np.float32)
    for entry in classes:
        colours[entry.id] = entry.colour
        strengths[entry.id] = 0 if entry.role == "background" else TINT
    stripes = np.add.outer(*map(np.arange, ids.shape)) % HATCH < 2
    cover = strengths[ids] + np.float32(TINT) * (stripes & (ids == IGNORED))
    return np.asarray(cv2.blendLinear(colours[ids], pixels, cover, 1 - cover), np.uint8)
