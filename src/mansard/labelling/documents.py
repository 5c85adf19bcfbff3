"""The Labelme files that `label` writes, and the images beside them."""

import itertools
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mansard.datasets import labelme
from mansard.datasets.pictures import Picture
from mansard.datasets.shapes import Shape
from mansard.imagery import photo
from mansard.imagery.staging import staged, writing
from mansard.text import read_text

VERSION = "5.5.0"
Document = dict[str, Any]


def read_document(path: Path) -> tuple[Document, bool]:
    """All that the file holds, and whether it is a pre-label that nobody has touched."""
    untouched = labelme.parse_document(path).is_untouched
    return json.loads(read_text(path, labelme.MAX_BYTES)), untouched


def prelabel(shapes: list[Shape], size: tuple[int, int], image: str, model: str) -> Document:
    drawn = [
        {
            "label": label,
            "points": points.tolist(),
            "group_id": None,
            "shape_type": kind,
            "flags": {},
        }
        for label, kind, points, _ in shapes
    ]
    mark = labelme.fingerprint((shape.label, shape.kind, shape.points.tolist()) for shape in shapes)
    return {
        "version": VERSION,
        "flags": {"checked": False},
        "shapes": drawn,
        "imagePath": image,
        "imageData": None,
        "imageHeight": size[0],
        "imageWidth": size[1],
        "prelabel": {"model": model, "fingerprint": mark},
    }


def write_document(path: Path, document: Document, keep_old: bool = False) -> None:
    with staged(path) as draft, writing(path):
        # Escaped to ASCII, which old releases of Labelme read alike in every locale.
        draft.write_text(json.dumps(document, indent=2), encoding="ascii")
        if keep_old and path.exists():
            copies = (path.with_name(f"{path.name}.{n}.bak") for n in itertools.count(1))
            shutil.copyfile(path, next(copy for copy in copies if not copy.exists()))


def image_beside(path: Path, picture: Picture, pixels: NDArray[np.uint8]) -> str:
    """Put a copy that Labelme can show beside the file `path`, and return its name."""
    source = picture.path
    if source.suffix.lower() in (".jpg", ".jpeg", ".png") and not picture.is_raster:
        with photo.opened(source) as image:
            as_it_is = image.mode in ("RGB", "L")
    else:
        as_it_is = False
    if as_it_is and source.parent.resolve() == path.parent.resolve():
        return source.name
    data = source.read_bytes() if as_it_is else photo.jpeg_bytes(pixels)
    suffix = source.suffix if as_it_is else ".jpg"
    # An image of that name which is not this one is the user's, and stays.
    endings = itertools.chain([suffix], (f".{n}{suffix}" for n in itertools.count(1)))
    copies = (path.with_name(path.stem + ending) for ending in endings)
    copy = next(copy for copy in copies if not copy.exists() or copy.read_bytes() == data)
    if not copy.exists():
        with staged(copy) as draft, writing(copy):
            draft.write_bytes(data)
    return copy.name
