"""Labelme's shapes, painted as Labelme paints them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

LINE_WIDTH = 10
POINT_RADIUS = 5
ROUGH_SIDE = 512
# The fewest points of each kind.
KINDS = {
    "polygon": 3,
    "oriented_rectangle": 4,
    "rectangle": 2,
    "circle": 2,
    "line": 2,
    "linestrip": 2,
    "point": 1,
    "points": 1,
    "mask": 2,
}


class Shape(NamedTuple):
    label: str
    kind: str
    points: NDArray[np.float64]
    """(N, 2), as x and y."""
    stencil: Image.Image | None = None


def paint(
    shapes: Sequence[Shape], inks: Sequence[int], size: tuple[int, int], zoom: float = 1
) -> Image.Image:
    """Later shapes cover earlier ones. `size` is the height and width before the zoom."""
    mode = "L" if max(inks, default=0) < 256 else "I"
    canvas = Image.new(mode, (math.ceil(size[1] * zoom), math.ceil(size[0] * zoom)))
    draw = ImageDraw.Draw(canvas)
    for shape, ink in zip(shapes, inks, strict=True):
        points = shape.points * zoom
        flat = points.ravel().tolist()
        if shape.kind == "rectangle":
            draw.rectangle([*points.min(0), *points.max(0)], ink, ink)
        elif shape.kind == "circle":
            radius = math.dist(points[0], points[1])
            draw.ellipse([*(points[0] - radius), *(points[0] + radius)], ink, ink)
        elif shape.kind in ("line", "linestrip"):
            draw.line(flat, ink, math.ceil(LINE_WIDTH * zoom))
        elif shape.kind in ("point", "points"):
            for point in points:
                reach = POINT_RADIUS * zoom
                draw.ellipse([*(point - reach), *(point + reach)], ink, ink)
        elif shape.stencil:
            width, height = (math.ceil(side * zoom) for side in shape.stencil.size)
            left, top = points.min(0).astype(int).tolist()
            canvas.paste(ink, (left, top), shape.stencil.resize((width, height)))
        else:
            draw.polygon(flat, ink, ink)
    return canvas


def hidden_shapes(shapes: Sequence[Shape], size: tuple[int, int]) -> list[tuple[int, int | None]]:
    """The index of each shape of which nothing shows, and of the shape that covers it."""
    numbers = range(1, len(shapes) + 1)
    # A rough painting is enough to clear most files.
    for zoom in dict.fromkeys((min(1, ROUGH_SIDE / max(size)), 1)):
        top = np.asarray(paint(shapes, numbers, size, zoom))
        hidden = np.flatnonzero(np.bincount(top.ravel(), minlength=len(shapes) + 1)[1:] == 0)
        if not hidden.size:
            return []

    def cover(shape: Shape) -> int | None:
        x, y = shape.points[0].astype(int)
        inside = 0 <= y < size[0] and 0 <= x < size[1]
        return int(top[y, x]) - 1 if inside and top[y, x] else None

    return [(index, cover(shapes[index])) for index in hidden.tolist()]
