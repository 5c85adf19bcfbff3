"""COCO: polygons and run-length masks, in one JSON file for each split."""

import itertools
import re
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from pydantic import AfterValidator, BaseModel, Field, StringConstraints, ValidationError

from mansard.classes import IGNORED
from mansard.datasets.dataset import Dataset, ReadIds, Sample, array_reader, own_source
from mansard.datasets.findings import Findings
from mansard.datasets.labelme import Coordinate
from mansard.datasets.listing import SPLITS, locate
from mansard.datasets.pairing import warn_unlabelled
from mansard.datasets.pictures import SUFFIXES, read_picture
from mansard.datasets.relabelling import drawn_classes
from mansard.datasets.rle import run_lengths, run_mask
from mansard.errors import MansardError
from mansard.imagery import photo
from mansard.imagery.burning import burn
from mansard.models.card import Source
from mansard.text import first_fault, read_text

MAX_BYTES = 2**30

Ring = Annotated[list[Coordinate], AfterValidator(lambda xy: np.reshape(xy, (-1, 2)))]
Key = int | str


class _Runs(BaseModel):
    counts: str | list[Annotated[int, Field(ge=0, le=photo.MAX_PIXELS)]]
    size: tuple[int, int]


class _Annotation(BaseModel):
    image_id: Key
    category_id: Key
    segmentation: list[Ring] | _Runs | None = None
    bbox: list[Coordinate] | None = None


class _Image(BaseModel):
    id: Key
    file_name: str = Field(max_length=4096)
    height: int | None = None
    width: int | None = None


class _Category(BaseModel):
    id: Key
    name: Annotated[str, StringConstraints(pattern=r"\S", max_length=200)]
    supercategory: str | None = None


class _Licence(BaseModel):
    name: str | None = None


class _Document(BaseModel):
    images: list[_Image] = Field(fail_fast=True)
    annotations: list[_Annotation] = Field(fail_fast=True)
    categories: list[_Category] = Field(fail_fast=True)
    licenses: list[_Licence] | Any = Field(default=None, union_mode="left_to_right")


class Region(NamedTuple):
    area: float
    class_id: int
    polygon: Any = None
    runs: NDArray[np.int64] | None = None


@dataclass(frozen=True)
class CocoLabel:
    path: Path
    shape: tuple[int, int]
    orientation: int
    regions: list[Region]

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path,)

    def open(self, resources: ExitStack) -> ReadIds:
        ids = np.zeros(self.shape, np.uint8)
        for are_polygons, group in itertools.groupby(self.regions, lambda r: r.runs is None):
            regions = list(group)
            if are_polygons:
                burn(ids, [(region.polygon, region.class_id) for region in regions])
            for region in regions:
                if region.runs is not None:
                    ids[run_mask(region.runs, self.shape)] = region.class_id
        return array_reader(photo.turned(ids, self.orientation))


def _parse(path: Path) -> tuple[Path, _Document]:
    try:
        document = _Document.model_validate_json(read_text(path, MAX_BYTES))
    except ValidationError as error:
        raise MansardError(
            f"{path} is not a COCO file ({first_fault(error)}). Export it again."
        ) from error
    if document.annotations and not any(a.segmentation for a in document.annotations):
        raise MansardError(f"{path} holds boxes only. Export it as COCO segmentation.")
    images, categories = (
        {str(i.id) for i in part} for part in (document.images, document.categories)
    )
    if (len(images), len(categories)) != (len(document.images), len(document.categories)):
        raise MansardError(f"{path} gives one id to two images or categories. Export it again.")
    for annotation in document.annotations:
        for what, key, known in (
            ("image", annotation.image_id, images),
            ("category", annotation.category_id, categories),
        ):
            if str(key) not in known:
                raise MansardError(f"{path} uses the {what} id {key}, and does not list it.")
    return path, document


def _class_names(document: _Document) -> list[str]:
    """Less the heading, never used itself, that Roboflow lists above the classes."""
    used = {str(annotation.category_id) for annotation in document.annotations}
    return [
        category.name
        for category in document.categories
        if str(category.id) in used
        or not any(o.supercategory == category.name != o.name for o in document.categories)
    ]


def _regions(annotation: _Annotation, class_id: int, shape: tuple[int, int]) -> list[Region]:
    drawn = annotation.segmentation
    if isinstance(drawn, _Runs):
        if drawn.size != shape:
            raise ValueError(f"it is {drawn.size[1]} × {drawn.size[0]} px")
        runs = run_lengths(drawn.counts, shape)
        return [Region(float(runs[1::2].sum()), class_id, runs=runs)]
    if polygons := [shapely.Polygon(ring) for ring in drawn or () if len(ring) >= 3]:
        area = float(shapely.area(polygons).sum())
        return [Region(area, class_id, polygon) for polygon in polygons]
    if not annotation.bbox or len(annotation.bbox) != 4:
        return []
    # Something is in the box, but not known where: beneath all else, it is not background.
    x, y, width, height = annotation.bbox
    return [Region(np.inf, IGNORED, shapely.box(x, y, x + width, y + height))]


class _Reader:
    """Turns one file's images into samples."""

    def __init__(
        self,
        root: Path,
        path: Path,
        document: _Document,
        ids: dict[str, int],
        images: dict[str, list[Path]],
    ) -> None:
        self._root, self._path, self._images = root, path, images
        self._ids = {str(c.id): ids.get(c.name, IGNORED) for c in document.categories}
        self._annotations: defaultdict[str, list[_Annotation]] = defaultdict(list)
        for annotation in document.annotations:
            self._annotations[str(annotation.image_id)].append(annotation)
        words = re.findall(r"[a-z]+", path.stem.lower())
        named = next((SPLITS[word] for word in words if word in SPLITS), None)
        self._split = named or locate(path, root).split

    def _find(self, name: str) -> Path:
        named = PureWindowsPath(name)
        found = self._images.get(named.name.casefold(), [])
        for is_closer in (
            lambda path: path.parts[-len(named.parts) :] == named.parts,
            lambda path: locate(path, self._root).split == self._split,
            lambda path: path.is_relative_to(self._path.parent),
        ):
            found = list(filter(is_closer, found)) or found
        if len(found) != 1:
            cause = f"could be {found[0]} or {found[1]}" if found else "is missing"
            raise MansardError(f"{self._path} lists the image {name!r}, which {cause}.")
        return found[0]

    def sample(self, image: _Image) -> Sample:
        picture = read_picture(self._find(image.file_name))
        shape = (image.height, image.width) if image.height and image.width else picture.shape
        orientation = picture.turn_for(shape, self._path)
        if shape[0] * shape[1] > photo.MAX_PIXELS:
            raise MansardError(f"{self._path} labels an image of over {photo.MAX_PIXELS:,} px.")
        try:
            regions = [
                region
                for annotation in self._annotations[str(image.id)]
                for region in _regions(annotation, self._ids[str(annotation.category_id)], shape)
            ]
        except ValueError as error:
            raise MansardError(
                f"{self._path} has a mask that does not fit {picture.path.name}: {error}."
            ) from error
        # COCO has no paint order. The smaller on top keeps a window on its facade.
        regions.sort(key=lambda region: -region.area)
        where = locate(picture.path, self._root)
        return Sample(
            (*where.place[:-1], picture.path.stem),
            self._split or where.split,
            picture,
            CocoLabel(self._path, shape, orientation, regions),
            frozenset({0, *(region.class_id for region in regions)}) - {IGNORED},
        )


def read_coco(root: Path, files: list[Path], documents: list[Path], findings: Findings) -> Dataset:
    # COCO's own download keeps its captions and keypoints in the same form.
    documents = [path for path in documents if path.name.startswith("instances")] or documents
    parsed = list(findings.map(_parse, documents))
    classes, ids = drawn_classes((name for _, d in parsed for name in _class_names(d)), root)
    images: defaultdict[str, list[Path]] = defaultdict(list)
    for path in files:
        if path.suffix.lower() in SUFFIXES:
            images[path.name.casefold()].append(path)

    samples: dict[Path, Sample] = {}
    licences = set()
    for path, document in parsed:
        for sample in findings.map(
            _Reader(root, path, document, ids, images).sample, document.images
        ):
            if (first := samples.setdefault(sample.picture.path, sample)) is not sample:
                findings.faults.append(
                    f"{sample.picture.path} is listed twice, in {first.label.files[0].name} and "
                    f"{path.name}. Keep one, or give one JSON file as the dataset."
                )
        if boxes := sum(not annotation.segmentation for annotation in document.annotations):
            findings.warnings.append(f"{path}: {boxes:,} box(es) have no outline, so are ignored.")
        if isinstance(document.licenses, list):
            licences |= {item.name for item in document.licenses if isinstance(item, _Licence)}
    warn_unlabelled([p for paths in images.values() for p in paths if p not in samples], findings)
    source = own_source(root)
    if terms := "; ".join(sorted(filter(None, licences))):
        source = Source(name=source.name, terms=f"{terms}.")
    return Dataset(root, "COCO", classes, list(samples.values()), source, findings=findings)
