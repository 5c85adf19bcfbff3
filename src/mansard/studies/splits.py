"""A study's datasets, each with the one train, val and test split that every run shares."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mansard.datasets.dataset import WHOLE, Dataset, Sample
from mansard.datasets.reading import read_dataset
from mansard.datasets.splitting import for_training, split_samples
from mansard.errors import MansardError
from mansard.imagery.staging import digest_of
from mansard.studies.definition import Data

SPLIT_SEED = 0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prepared:
    dataset: Dataset
    settings: Data
    digest: str

    @property
    def test(self) -> list[Sample]:
        return self.dataset.splits["test"]


def _beside(root: Path, name: str | None) -> str | Path | None:
    """A file under the root, or else a built-in name."""
    return root / name if name and (root / name).is_file() else name


def prepare(data: Data, root: Path) -> Prepared:
    path = root / Path(data.path).expanduser()
    if not path.exists():
        raise MansardError(f"{path} does not exist. Put the dataset there, or give --data FOLDER.")
    dataset = read_dataset(path, _beside(root, data.classes), data.gsd, _beside(root, data.area))
    splits = dict(dataset.splits)
    name = data.test or ("test" if "test" in splits else None if data.train else WHOLE)
    if name:
        splits["test"] = dataset.split(name)
        if name != "test":
            splits.pop(name, None)
    else:
        rest = splits.get("train") or [s for s in dataset.samples if s not in splits.get("val", ())]
        shares = {"train": 1 - data.holdout, "test": data.holdout}
        splits |= split_samples(dataset, rest, shares, SPLIT_SEED)
        log.info("%s has no test split, so %d images are held out.", path, len(splits["test"]))
    if data.train:
        splits["train"], splits["val"] = for_training(replace(dataset, splits=splits), SPLIT_SEED)
    if data.limit:
        drawn = np.random.default_rng(SPLIT_SEED).permutation(len(splits["test"]))[: data.limit]
        splits["test"] = [splits["test"][index] for index in sorted(drawn)]

    used = [s for key in ("train", "val", "test")[0 if data.train else 2 :] for s in splits[key]]
    files = dict.fromkeys(file for s in used for file in (s.picture.path, *s.label.files))
    readings = [(s.name, s.part, s.picture.gsd, s.lookup) for s in used]
    digest = digest_of(files, readings, len(splits["test"]), data.resample)
    return Prepared(replace(dataset, splits=splits), data, digest)
