"""Splitting a dataset so that no place is in two splits, and rare classes are in all."""

import logging
import random
from collections import Counter
from dataclasses import replace

import numpy as np

from mansard.classes import IGNORED, background_of
from mansard.datasets.dataset import Dataset, Sample
from mansard.datasets.groups import group_samples
from mansard.errors import MansardError
from mansard.tiling import Box

VAL_FOR_TRAINING = 0.2
STRETCHES = 10
PROFILE_CELLS = 256
ALL_WORDS = 1000

log = logging.getLogger(__name__)


def _groups(dataset: Dataset, samples: list[Sample]) -> list[list[Sample]]:
    groups = group_samples(samples)
    if len(groups) > 1:
        return groups
    singles = group_samples(samples, ALL_WORDS)
    if len(singles) == 1:
        raise MansardError(
            f"{dataset.root} shows one place only, so it cannot be split. Label another image."
        )
    log.warning(
        "Warning: the names in %s are one series, as of one video or scene. It is split in "
        "unbroken stretches, so its scores will flatter a model.",
        dataset.root,
    )
    # Names such as tile_3_0_256 have several numbers, and the first may be the scene's.
    finer = next(g for n in range(1, ALL_WORDS) if len(g := group_samples(samples, n)) > 1)
    stretches = np.array_split(np.arange(len(finer)), min(len(finer), STRETCHES))
    return [[sample for index in stretch for sample in finer[index]] for stretch in stretches]


def split_samples(
    dataset: Dataset, samples: list[Sample], shares: dict[str, float], seed: int
) -> dict[str, list[Sample]]:
    """`shares` sum to 1. With too few groups, the splits that come first are served first."""
    groups = _groups(dataset, samples)
    random.Random(seed).shuffle(groups)
    classes = [frozenset().union(*(sample.present for sample in group)) for group in groups]
    homes: dict[int, str] = {}
    sizes = dict.fromkeys(shares, 0)
    held: dict[str, set[int]] = {name: set() for name in shares}

    def place(index: int, name: str) -> None:
        homes[index] = name
        sizes[name] += len(groups[index])
        held[name] |= classes[index]

    def overshoot(index: int, name: str) -> float:
        return max(sizes[name] + len(groups[index]) - shares[name] * len(samples), 0)

    counts = Counter(class_id for present in classes for class_id in present)
    for class_id in [*sorted(counts, key=lambda class_id: (counts[class_id], class_id)), None]:
        for name in shares:
            if class_id in held[name] or (class_id is None and sizes[name]):
                continue
            free = [i for i in range(len(groups)) if i not in homes]
            free = [i for i in free if class_id is None or class_id in classes[i]]
            if name == "train":
                free.sort(key=lambda index: -len(groups[index]))
            if free:
                # A group spent on classes that this split has already is lost to the others.
                def waste(index: int, name: str = name) -> int:
                    return sum(counts[c] <= len(shares) for c in classes[index] & held[name])

                place(min(free, key=lambda i: (waste(i), overshoot(i, name))), name)
    for index in sorted(set(range(len(groups))) - set(homes), key=lambda i: -len(groups[i])):
        place(
            index,
            min(shares, key=lambda name: (sizes[name] + len(groups[index]) / 2) / shares[name]),
        )

    # Where each group has a class of its own, train has taken them all.
    for name in (name for name in shares if not sizes[name]):
        if len(spare := [index for index in homes if homes[index] == "train"]) > 1:
            place(min(spare, key=lambda index: len(classes[index])), name)
            held["train"] = {c for i in homes if homes[i] == "train" for c in classes[i]}

    home = {sample: homes[index] for index, group in enumerate(groups) for sample in group}
    for name in shares:
        lacking = [
            dataset.classes[class_id].name for class_id in sorted(counts.keys() - held[name])
        ]
        if not sizes[name]:
            log.warning(
                "Warning: %s has too few separate places for a %s split.", dataset.root, name
            )
        elif lacking:
            log.warning(
                "Warning: too few places have %s for %s to get any.", ", ".join(lacking), name
            )
    return {name: [s for s in samples if home[s] == name] for name in shares if sizes[name]}


def _cut_in_two(dataset: Dataset, sample: Sample) -> tuple[Sample, Sample]:
    """Across the longer side, where the far strip holds its share of the labelled objects."""
    whole = sample.part or Box(0, 0, *sample.picture.shape)
    rough = Box(0, 0, *(min(length, PROFILE_CELLS) for length in whole.shape))
    with sample.open() as opened:
        ids = opened.ids(rough, (whole.shape[0] / rough.bottom, whole.shape[1] / rough.right))
    axis = int(whole.shape[1] > whole.shape[0])
    objects = (ids != IGNORED) & (ids != background_of(dataset.classes))
    totals = objects.sum(axis=1 - axis).cumsum()
    part = np.searchsorted(totals, (1 - VAL_FOR_TRAINING) * totals[-1]) / len(totals)
    cut = whole[axis] + round(float(np.clip(part, 0.1, 0.9)) * whole.shape[axis])
    near, far = (
        (whole._replace(right=cut), whole._replace(left=cut))
        if axis
        else (whole._replace(bottom=cut), whole._replace(top=cut))
    )
    return replace(sample, part=near), replace(sample, part=far)


def _split_scene(
    dataset: Dataset, blocks: list[Sample], seed: int
) -> tuple[list[Sample], list[Sample]]:
    """Whole blocks where there are enough to spare one, and otherwise a strip of each."""
    if count := int(len(blocks) * VAL_FOR_TRAINING):
        held = random.Random(seed).sample(blocks, count)
        return [block for block in blocks if block not in held], held
    near, far = zip(*(_cut_in_two(dataset, block) for block in blocks), strict=True)
    return list(near), list(far)


def for_training(dataset: Dataset, seed: int) -> tuple[list[Sample], list[Sample]]:
    """The train and val samples. Where there is no val, it comes out of train, never test."""
    held = {sample for name in ("val", "test") for sample in dataset.splits.get(name, ())}
    train = dataset.splits.get("train") or [s for s in dataset.samples if s not in held]
    if not train:
        dataset.split("train")
    if "val" in dataset.splits:
        return train, dataset.splits["val"]
    if len({sample.name for sample in train}) == 1 and train[0].picture.is_raster:
        log.info("%s is one scene, so a part of it is held out for validation.", dataset.root)
        return _split_scene(dataset, train, seed)
    shares = {"train": 1 - VAL_FOR_TRAINING, "val": VAL_FOR_TRAINING}
    splits = split_samples(dataset, train, shares, seed)
    log.info("%s has no val split, so %d images are held out.", dataset.root, len(splits["val"]))
    return splits["train"], splits["val"]
