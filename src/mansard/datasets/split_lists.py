"""Splits kept as lists of names, as in PASCAL VOC."""

from pathlib import Path, PureWindowsPath

from mansard.datasets.dataset import WHOLE, Sample
from mansard.datasets.findings import Findings
from mansard.datasets.listing import SPLITS
from mansard.text import read_text

LISTS = Path("ImageSets", "Segmentation")
MAX_BYTES = 256 * 2**20
# Lists of everything, under Mansard's name and CVAT's.
NOT_SPLITS = {WHOLE, "default"}


def lists_folder(root: Path) -> Path:
    """VOC's is two folders down in the download."""
    nested = (path for depth in ("*", "*/*") for path in root.glob(f"{depth}/{LISTS}"))
    return root / LISTS if (root / LISTS).is_dir() else next(nested, root / LISTS)


def list_paths(root: Path) -> dict[str, Path]:
    paths = sorted(lists_folder(root).glob("[!.]*.txt"))
    paths = paths or sorted(path for path in root.glob("*.txt") if path.stem.lower() in SPLITS)
    named = {SPLITS.get(path.stem.lower(), path.stem): path for path in paths}
    return {name: path for name, path in named.items() if name not in NOT_SPLITS}


def read_lists(root: Path) -> dict[str, list[str]]:
    return {
        name: [line.strip() for line in read_text(path, MAX_BYTES).splitlines() if line.strip()]
        for name, path in list_paths(root).items()
    }


def splits_of(
    root: Path, samples: list[Sample], findings: Findings, use_lists: bool
) -> dict[str, list[Sample]]:
    """Lists outrank folders."""
    splits = _listed_splits(root, samples, findings) if use_lists else {}
    if not splits:
        for sample in samples:
            if sample.split:
                splits.setdefault(sample.split, []).append(sample)
    if "trainval" in splits and "train" not in splits:
        held = set(splits.get("val", ()))
        splits["train"] = [sample for sample in splits["trainval"] if sample not in held]
    splits.pop("trainval", None)

    homes: dict[Sample, str] = {}
    for name in ("train", "val", "test"):
        for sample in splits.get(name, ()):
            if homes.setdefault(sample, name) != name:
                findings.faults.append(
                    f"{sample.picture.path} is listed in both {homes[sample]} and {name}. "
                    "Keep it in one, or split again with `mansard dataset split --overwrite`."
                )
    placed = {sample for split in splits.values() for sample in split}
    if splits and (spare := [sample for sample in samples if sample not in placed]):
        findings.warnings.append(
            f"{len(spare):,} labelled image(s) are in no split, such as {spare[0].picture.path}."
        )
    order = {"train": 0, "val": 1, "test": 2}
    return dict(sorted(splits.items(), key=lambda item: order.get(item[0], 3)))


def _listed_splits(
    root: Path, samples: list[Sample], findings: Findings
) -> dict[str, list[Sample]]:
    by_name = {sample.name: sample for sample in samples}
    paths, splits = list_paths(root), {}
    for split, lines in read_lists(root).items():
        # A line may also be an image's path, with its mask's after it.
        found = [
            by_name.get(line)
            or by_name.get(PureWindowsPath(line).stem)
            or by_name.get(PureWindowsPath(line.split()[0]).stem)
            for line in lines
        ]
        if any(found):
            splits[split] = list(dict.fromkeys(filter(None, found)))
        missing = [line for line, sample in zip(lines, found, strict=True) if sample is None]
        if missing:
            # A test list whose labels are all withheld is no fault.
            notes = findings.faults if any(found) or split != "test" else findings.warnings
            notes.append(
                f"{paths[split]} lists {len(missing):,} name(s) with no labelled image, "
                f"such as {missing[0][:200]!r}."
            )
    return splits
