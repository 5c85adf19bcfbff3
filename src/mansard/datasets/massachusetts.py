"""The layout of Massachusetts Buildings: `<split>/` beside `<split>_labels/`."""

import re
from pathlib import Path

from mansard.classes import BUILDINGS
from mansard.datasets.dataset import Dataset, Sample
from mansard.datasets.labels import decode_labels
from mansard.datasets.pairing import masks_for, rasters_by_stem
from mansard.errors import MansardError
from mansard.models.card import Source

SOURCE = Source(
    name="Massachusetts Buildings",
    terms="Volodymyr Mnih, 2013; MassGIS imagery, OpenStreetMap labels; no licence stated.",
)
SCENE_NAME = re.compile(r"\d{8}_15")
PUBLISHED_TEST_SCENES = 10
PARTIAL_COPY = (
    "This is a partial copy of Massachusetts Buildings: "
    "its scores are not comparable with published ones."
)


def read_massachusetts(root: Path) -> Dataset:
    if not root.is_dir():
        raise MansardError(f"{root} is not a folder. Give the dataset's folder.")
    names = sorted(path.name.removesuffix("_labels") for path in root.glob("*_labels"))
    images = {name: list(rasters_by_stem(root / name).values()) for name in names}
    images = {name: paths for name, paths in images.items() if paths}
    if not images:
        raise MansardError(
            f"{root} is not laid out as a dataset. Put images in train, val and test, and "
            "masks of the same names in train_labels, val_labels and test_labels."
        )
    masks = [mask for name in images for mask in masks_for(images[name], root / f"{name}_labels")]
    labels = iter(decode_labels(masks))
    splits = {name: [Sample(path, next(labels)) for path in images[name]] for name in images}

    if not all(SCENE_NAME.fullmatch(mask.stem) for mask in masks):
        own = Source(name=root.resolve().name, terms="No terms stated.")
        return Dataset(root, BUILDINGS, splits, own)
    is_whole = len(splits.get("test", ())) == PUBLISHED_TEST_SCENES
    return Dataset(root, BUILDINGS, splits, SOURCE, "" if is_whole else PARTIAL_COPY)
