"""`mansard dataset split`."""

from dataclasses import dataclass
from pathlib import Path

from mansard.api.arguments import AnyPath, as_name, as_path
from mansard.datasets.reading import read_dataset
from mansard.datasets.split_lists import lists_folder
from mansard.datasets.splitting import split_samples
from mansard.datasets.voc import write_lists
from mansard.errors import MansardError
from mansard.imagery.staging import staged_folder, writing

NAMES = ("train", "val", "test", "trainval")


@dataclass(frozen=True)
class Splitting:
    path: Path
    """The folder of lists."""
    splits: dict[str, list[str]]


def dataset_split(
    dataset: AnyPath,
    *,
    val: float = 0.15,
    test: float = 0.15,
    seed: int = 0,
    classes: AnyPath | None = None,
    gsd: float | None = None,
    area: AnyPath | None = None,
    overwrite: bool = False,
) -> Splitting:
    """List a dataset's images as train, val and test, in its `ImageSets/Segmentation` folder.

    `val` and `test` are the shares to aim for. No image is moved.
    """
    if not (val > 0 and test >= 0 and val + test < 1):
        raise MansardError("--val and --test are shares, such as 0.15, that leave some for train.")
    if as_path(dataset).is_file():
        raise MansardError(
            f"{dataset} is a file. Give the dataset's folder, which takes the lists."
        )
    data = read_dataset(
        as_path(dataset), as_name(classes), gsd, as_name(area), use_lists=not overwrite
    )
    if data.splits.keys() - {"train"} and not overwrite:
        raise MansardError(f"{data.root} is split already. Add --overwrite to split it again.")
    folder = lists_folder(data.root)
    if (folder / "train.txt").exists() and not overwrite:
        raise MansardError(f"{folder / 'train.txt'} already exists. Add --overwrite to replace it.")

    shares = {"train": 1 - val - test, "val": val} | ({"test": test} if test else {})
    splits = split_samples(data, list({s.name: s for s in data.samples}.values()), shares, seed)
    lists = {name: [sample.name for sample in samples] for name, samples in splits.items()}
    with staged_folder(folder, drop=[f"{name}.txt" for name in NAMES]) as draft, writing(folder):
        write_lists(draft, lists)
    return Splitting(folder, lists)
