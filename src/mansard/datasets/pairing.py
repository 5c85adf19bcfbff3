"""Matching images with their masks."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from pathlib import Path

from mansard.datasets.findings import Findings
from mansard.datasets.listing import Located

Pair = tuple[Located, Located]

# From the surest to the loosest: `a.jpg.png` and CamVid's `a_L.png` are masks of `a.jpg`.
_KEYS: tuple[Callable[[Located], Hashable], ...] = (
    lambda file: (file.split, file.place),
    lambda file: (file.split, file.place[-1]),
    lambda file: (file.split, file.place[-1] if file.is_mask else file.path.name),
    lambda file: (file.split, file.place[-1] + ("" if file.is_mask else "_L")),
    lambda file: file.place[-1],
)


def pair_files(files: list[Located]) -> tuple[list[Pair], list[Located]]:
    """Each image with its mask, and the files that are left over."""
    pairs: list[Pair] = []
    for key in _KEYS:
        alike: defaultdict[Hashable, list[Located]] = defaultdict(list)
        for file in files:
            alike[key(file)].append(file)
        files = []
        for group in alike.values():
            if len(group) == 2 and group[0].is_mask != group[1].is_mask:
                pairs.append((group[1], group[0]) if group[0].is_mask else (group[0], group[1]))
            else:
                files += group
    return sorted(pairs, key=lambda pair: str(pair[0].path)), files


def name_unpaired(pairs: list[Pair], left: list[Located], findings: Findings) -> None:
    """A folder in which nothing has a mask is unlabelled, like INRIA's test set, and no fault."""
    labelled = {image.path.parent for image, _ in pairs}
    namesakes: defaultdict[Hashable, list[Path]] = defaultdict(list)
    for file in left:
        namesakes[file.split, file.place, file.is_mask].append(file.path)
    unlabelled: defaultdict[Path, list[Path]] = defaultdict(list)
    for file in left:
        first, *others = namesakes[file.split, file.place, file.is_mask]
        if others:
            findings.faults.append(f"{first} and {others[0]} share a name. Remove one.")
        elif file.is_mask:
            findings.faults.append(f"{file.path} has no image of the same name. Add or remove it.")
        elif file.path.parent in labelled:
            findings.faults.append(f"{file.path} has no mask of the same name. Add or remove it.")
        else:
            unlabelled[file.path.parent].append(file.path)
    for paths in unlabelled.values():
        warn_unlabelled(paths, findings)


def warn_unlabelled(paths: list[Path], findings: Findings) -> None:
    if paths:
        others = ", ".join(path.name for path in paths[1:4])
        others += f" and {len(paths) - 4:,} more" if len(paths) > 4 else ""
        findings.warnings.append(
            f"Left out for having no labels: {paths[0]}{others and ', '}{others}."
        )
