"""Labelme 3 to 7: one JSON file for each image."""

import base64
import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, NamedTuple

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field, StringConstraints, ValidationError

from mansard.classes import IGNORED, name_key
from mansard.datasets.dataset import Dataset, ReadIds, Sample, array_reader, own_source
from mansard.datasets.findings import Findings
from mansard.datasets.listing import locate
from mansard.datasets.pairing import warn_unlabelled
from mansard.datasets.pictures import SUFFIXES, Picture, read_picture
from mansard.datasets.relabelling import drawn_classes
from mansard.datasets.shapes import KINDS, Shape, hidden_shapes, paint
from mansard.errors import MansardError
from mansard.imagery import photo
from mansard.text import first_fault, read_text

MAX_BYTES = 256 * 2**20
MAX_SHAPES = 50_000
MAX_POINTS = 100_000
MAX_COORDINATE = 200_000
MODEL_LABELLED = "These labels are a model's, and nobody has corrected them."

Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]


class _Shape(BaseModel):
    label: Annotated[str, StringConstraints(pattern=r"\S", max_length=200)]
    points: list[tuple[Coordinate, Coordinate]] = Field(max_length=MAX_POINTS, fail_fast=True)
    shape_type: str | None = None
    mask: str | None = None


class _Document(BaseModel):
    shapes: list[_Shape] = Field(max_length=MAX_SHAPES, fail_fast=True)
    path: str | None = Field(default=None, alias="imagePath", max_length=4096)
    data: str | None = Field(default=None, alias="imageData")
    height: int | None = Field(default=None, alias="imageHeight")
    width: int | None = Field(default=None, alias="imageWidth")
    flags: Any = None
    prelabel: Any = None

    @property
    def is_untouched(self) -> bool:
        """Whether `label` wrote this, and nobody has since changed a shape or ticked a flag."""
        if not isinstance(self.prelabel, dict) or (
            isinstance(self.flags, dict) and any(self.flags.values())
        ):
            return False
        now = fingerprint((shape.label, shape.shape_type, shape.points) for shape in self.shapes)
        return bool(self.prelabel.get("fingerprint") == now)


def fingerprint(shapes: Iterable[tuple[str, str | None, Any]]) -> str:
    """Of labels, types and points."""
    plain = [
        (label, kind, np.ravel(points).astype(float).tolist()) for label, kind, points in shapes
    ]
    return hashlib.sha256(ascii(plain).encode()).hexdigest()[:24]


class Drawing(NamedTuple):
    path: Path
    picture: Picture
    shapes: list[Shape]
    orientation: int
    warnings: list[str]
    is_untouched: bool


@dataclass(frozen=True)
class DrawnLabel:
    drawing: Drawing
    ids: tuple[int, ...]

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.drawing.path,)

    def open(self, resources: ExitStack) -> ReadIds:
        _, picture, shapes, orientation = self.drawing[:4]
        painted = paint(shapes, self.ids, photo.turned_shape(picture.shape, orientation))
        return array_reader(photo.turned(np.asarray(painted), orientation))


def parse_document(path: Path) -> _Document:
    try:
        return _Document.model_validate_json(read_text(path, MAX_BYTES))
    except ValidationError as error:
        raise MansardError(
            f"{path} is not a Labelme file ({first_fault(error)}). Save it again, or remove it."
        ) from error


def _decoded(text: str, path: Path) -> bytes:
    try:
        return base64.b64decode(text)
    except ValueError as error:
        raise MansardError(f"{path} holds a damaged image. Save it again in Labelme.") from error


def _embedded_image(path: Path) -> bytes:
    return _decoded(parse_document(path).data or "", path)


def _picture(path: Path, document: _Document, images: dict[str, list[Path]]) -> Picture:
    # Labelme shows the embedded image, as it is stored, even when the file is there too.
    if document.data:
        shape = photo.read_header(path, _decoded(document.data, path)).stored_shape
        return Picture(path, shape, embedded=partial(_embedded_image, path))

    named = PureWindowsPath(document.path or "")
    # A path from another computer leads nowhere, but the image has usually come along.
    namesakes = [*images.get(named.stem.casefold(), ()), *images.get(path.stem.casefold(), ())]
    relative = [] if named.anchor else [path.parent.joinpath(*named.parts)]
    beside = [image for image in namesakes if image.parent == path.parent]
    elsewhere = namesakes[:1] if len(set(namesakes)) == 1 else []
    for candidate in (*relative, *beside, *elsewhere):
        if candidate.suffix.lower() in SUFFIXES and os.path.isfile(candidate):  # noqa: PTH113
            picture = read_picture(candidate)
            if picture.shape[0] * picture.shape[1] > photo.MAX_PIXELS:
                raise MansardError(f"{path} labels an image of over {photo.MAX_PIXELS:,} px.")
            return picture
    raise MansardError(f"{path} has no image: {document.path!r} is missing. Put it beside it.")


def _shape(path: Path, number: int, given: _Shape) -> Shape:
    kind = given.shape_type or "polygon"
    if kind not in KINDS:
        raise MansardError(
            f"{path}: shape {number} has the unknown type {kind[:40]!r}. Draw it as a polygon."
        )
    stencil = None
    if kind == "mask":
        with photo.opened(path, _decoded(given.mask or "", path)) as image:
            stencil = Image.fromarray(np.asarray(image.convert("L")) > 0)
    return Shape(given.label, kind, np.reshape(given.points, (-1, 2)), stencil)


def read_drawing(path: Path, images: dict[str, list[Path]]) -> Drawing:
    """`images` are the dataset's, by their stems in lower case."""
    document = parse_document(path)
    picture = _picture(path, document, images)
    orientation = photo.UPRIGHT
    if document.height and document.width and not document.data:
        orientation = picture.turn_for((document.height, document.width), path)

    numbered, warnings = [], []
    for number, given in enumerate(document.shapes, 1):
        shape = _shape(path, number, given)
        if len(shape.points) >= KINDS[shape.kind]:
            numbered.append((number, shape))
        else:
            warnings.append(f"{path}: shape {number} ({shape.label}) has too few points to draw.")
    shapes = [shape for _, shape in numbered]
    for index, cover in hidden_shapes(shapes, photo.turned_shape(picture.shape, orientation)):
        what = f"{path}: shape {numbered[index][0]} ({shapes[index].label})"
        if cover is None:
            warnings.append(f"{what} is hidden, or lies outside the image.")
        elif name_key(shapes[cover].label) != name_key(shapes[index].label):
            warnings.append(
                f"{what} is hidden under shape {numbered[cover][0]} ({shapes[cover].label}). "
                "Move it below that one in Labelme's list."
            )
    return Drawing(path, picture, shapes, orientation, warnings, document.is_untouched)


def read_labelme(
    root: Path, files: list[Path], documents: list[Path], findings: Findings
) -> Dataset:
    images: defaultdict[str, list[Path]] = defaultdict(list)
    for path in files:
        if path.suffix.lower() in SUFFIXES and not locate(path, root).is_mask:
            images[path.stem.casefold()].append(path)
    drawings = list(findings.map(partial(read_drawing, images=images), documents))
    stems = {p.stem.casefold() for p in (*documents, *(d.picture.path for d in drawings))}
    corrected, caveat = [drawing for drawing in drawings if not drawing.is_untouched], ""
    if drawings and not corrected:
        caveat = MODEL_LABELLED
        findings.warnings.append(f"{root}: {caveat}")
    elif len(corrected) < len(drawings):
        findings.warnings.append(
            f"{root}: {len(drawings) - len(corrected):,} uncorrected pre-label(s) are "
            "left out. Tick `checked` in Labelme on any that is right as it is."
        )
        drawings = corrected
    labels = [shape.label for drawing in drawings for shape in drawing.shapes]
    classes, ids = drawn_classes(sorted(labels, key=name_key), root)

    samples = []
    for drawing in drawings:
        findings.warnings += drawing.warnings
        inks = tuple(ids[shape.label] for shape in drawing.shapes)
        where = locate(drawing.path, root)
        place, present = (*where.place[:-1], drawing.path.stem), frozenset({0, *inks}) - {IGNORED}
        samples.append(
            Sample(place, where.split, drawing.picture, DrawnLabel(drawing, inks), present)
        )
    warn_unlabelled(
        [path for stem in images if stem not in stems for path in images[stem]], findings
    )
    return Dataset(
        root, "Labelme", classes, samples, own_source(root), caveat=caveat, findings=findings
    )
