"""Telling which layout a folder or a file is in."""

import re
from pathlib import Path

from mansard.datasets import layers, pictures
from mansard.datasets.coco import read_coco
from mansard.datasets.dataset import Dataset
from mansard.datasets.findings import Findings
from mansard.datasets.folders import has_masks, read_folders
from mansard.datasets.labelme import read_labelme
from mansard.datasets.listing import list_files
from mansard.datasets.rules import OWN_FILE, Rules
from mansard.datasets.vectors import read_vectors
from mansard.errors import MansardError

PEEK_BYTES = 2**16
# Keys that tell JSON files apart without parsing them.
_JSON_KINDS = {
    "vector": rb'"FeatureCollection"',
    "labelme": rb'"(shapes|imagePath|imageData)"',
    "coco": rb'"(categories|category_id|file_name)"',
}


def files_of(path: Path) -> list[Path]:
    """A folder's files, less a conversion of it that was saved inside it."""
    if not path.is_dir():
        return _files_around(path)
    files = list_files(path)
    copies = [
        file.parent
        for file in files
        if file.name == OWN_FILE and file.parent != path and (file.parent / "JPEGImages").is_dir()
    ]
    rest = [file for file in files if not any(map(file.is_relative_to, copies))]
    return rest if any(f.suffix.lower() in {".json", *pictures.SUFFIXES} for f in rest) else files


def _files_around(path: Path) -> list[Path]:
    """A COCO file's images may lie in folders beside it, or beside its `annotations` folder."""
    if _json_kind(path) != "coco":
        return sorted(file for file in path.parent.glob("[!.]*") if file.is_file())
    return list_files(path.parent.parent if path.parent.name == "annotations" else path.parent)


def _json_kind(path: Path) -> str | None:
    if path.suffix.lower() != ".json":
        return None
    try:
        with path.open("rb") as stream:
            ends = stream.read(PEEK_BYTES)
            stream.seek(max(path.stat().st_size - PEEK_BYTES, stream.tell()))
            # Without its zeros, UTF-16 shows the same keys.
            ends = (ends + stream.read()).replace(b"\0", b"")
    except OSError as error:
        raise MansardError(f"Cannot read {path}: {error.strerror}.") from error
    return next((kind for kind, keys in _JSON_KINDS.items() if re.search(keys, ends)), None)


def read_layout(
    path: Path,
    root: Path,
    files: list[Path],
    rules: list[Rules],
    area: str | Path | None,
    findings: Findings,
) -> tuple[Dataset, str | Path | None]:
    """The dataset, and the labelled area: the one given, or one that lies beside its polygons."""
    kinds = {file: _json_kind(file) for file in files if file.suffix.lower() == ".json"}
    rasters = [file for file in files if file.suffix.lower() in pictures.SUFFIXES]
    vectors = [f for f in files if f.suffix.lower() in layers.SUFFIXES or kinds.get(f) == "vector"]
    if path.is_file() and path.suffix.lower() == ".json" and path not in vectors:
        read = read_coco if kinds.get(path) == "coco" else read_labelme
        return read(root, files, [path], findings), area

    if path.is_dir():
        # Masks beside Labelme files are usually an old export of them.
        if "labelme" not in kinds.values() and has_masks(root, files):
            return read_folders(root, files, rules, findings), area
        # A file named for an image is Labelme's, even when it is too damaged to show that.
        stems = {raster.stem for raster in rasters}
        drawn = [
            f for f, kind in kinds.items() if kind == "labelme" or (not kind and f.stem in stems)
        ]
        coco = [file for file, kind in kinds.items() if kind == "coco"]
        if coco and len(coco) >= len(drawn):
            return read_coco(root, files, coco, findings), area
        if drawn:
            return read_labelme(root, files, drawn, findings), area

    areas = [file for file in vectors if _is_area(file, area)]
    vectors = [file for file in vectors if file not in areas or _holds_both(file)]
    if path in rasters:
        rasters, vectors = [path], [file for file in vectors if file.stem == path.stem] or vectors
    elif path.is_file():
        vectors = [path]
    if not (rasters and vectors):
        if kinds and path.is_dir():
            # Its refusal says what is wrong with the file.
            return read_coco(root, files, list(kinds)[:1], findings), area
        raise MansardError(
            f"{path} is not laid out as a dataset: it has no images with masks, Labelme or COCO "
            "files, or polygons. docs/datasets.md shows the layouts."
        )
    if area is None:
        area = next(iter([*filter(_holds_both, vectors), *areas]), None)
    return read_vectors(root, rasters, vectors, rules, area is not None, findings), area


def _is_area(path: Path, given: str | Path | None) -> bool:
    if given is not None and Path(given).resolve() == path.resolve():
        return True
    return re.split(r"[_ -]", path.stem.lower())[-1] in layers.AREA_NAMES


def _holds_both(path: Path) -> bool:
    """Whether a GeoPackage has a labelled area in a layer beside its labels."""
    names = layers.layer_names(path) if path.suffix.lower() == ".gpkg" else []
    return len(names) > 1 and any(name.lower() in layers.AREA_NAMES for name in names)
