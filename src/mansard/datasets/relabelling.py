"""Matching classes by name: within one dataset's rules, and among several datasets."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from mansard.classes import (
    IGNORED,
    ClassTable,
    background_of,
    class_table,
    ids_by_key,
    name_key,
    named_classes,
)
from mansard.datasets.dataset import Dataset
from mansard.datasets.rules import Rules
from mansard.errors import MansardError

IGNORE_KEY = name_key("__ignore__")


def drawn_classes(names: Iterable[str], source: Path) -> tuple[ClassTable, dict[str, int]]:
    """Background and then these in order, each in its commonest spelling; and each name's id."""
    counts = Counter(names)
    spellings = {"background": "background"}
    for name in sorted(counts, key=lambda name: (-counts[name], not name.islower(), name)):
        spellings.setdefault(name_key(name), " ".join(name.split()))
    keys = dict.fromkeys(["background", *map(name_key, counts)])
    keys.pop(IGNORE_KEY, None)
    if len(keys) > IGNORED:
        raise MansardError(f"{source} names {len(keys):,} classes, and the limit is {IGNORED}.")
    classes = named_classes(spellings[key] for key in keys)
    ids = ids_by_key(classes)
    return classes, {name: ids.get(name_key(name), IGNORED) for name in counts}


def recoded(dataset: Dataset, classes: ClassTable, ids: dict[int, int]) -> Dataset:
    """`ids` leads from the dataset's classes to these. A class that it lacks is ignored."""
    dataset = dataset.with_samples({sample: [sample.recoded(ids)] for sample in dataset.samples})
    legend = dataset.legend and replace(
        dataset.legend,
        classes=classes,
        values={code: ids.get(old, IGNORED) for code, old in dataset.legend.values.items()},
        colours={code: ids.get(old, IGNORED) for code, old in dataset.legend.colours.items()},
    )
    return replace(dataset, classes=classes, legend=legend)


def apply_rules(dataset: Dataset, rules: Rules) -> Dataset:
    own = {name_key(entry.name): entry for entry in dataset.classes}
    listed = {name_key(entry.name): entry for entry in rules.legend().classes}
    merges = {name_key(source): name_key(target) for source, target in rules.merge.items()}
    ignored = set(map(name_key, rules.ignored_names))
    # With a full table, a slip in a name shows as a class that the table lacks.
    for name in () if listed else (*rules.merge, *rules.ignored_names):
        if name_key(name) not in own:
            dataset.findings.warnings.append(f"{rules.origin} names {name!r}, which is no class.")

    # What the rules leave unsaid of a class comes from the dataset.
    entries = {
        key: (entry.name, entry.colour, entry.role) for key, entry in (listed or own).items()
    }
    for name, given in rules.classes.items():
        if known := own.get(key := name_key(name)):
            entries[key] = (name, given.colour or known.colour, given.role or known.role)
    for name in rules.merge.values():
        entries.setdefault(name_key(name), (name, named_classes([name])[0].colour, None))
    if "background" in own and "background" not in {*entries, *merges, *ignored}:
        others = [key for key, entry in entries.items() if entry[2] == "background"]
        if others:
            merges["background"] = others[0]
        else:
            entries = {"background": ("background", own["background"].colour, None), **entries}
    classes = class_table(e for key, e in entries.items() if key not in merges.keys() | ignored)

    new_ids, ids = ids_by_key(classes), {}
    for key, entry in own.items():
        if (target := merges.get(key, key)) in new_ids:
            ids[entry.id] = new_ids[target]
        elif target not in ignored and entry.id in dataset.present:
            sample = next(sample for sample in dataset.samples if entry.id in sample.present)
            dataset.findings.faults.append(
                f"{sample.label.files[0]} has the class {entry.name!r}, which {rules.origin} "
                "lacks. Correct the label, or list, merge or ignore that class in a class file."
            )
    return recoded(dataset, classes, ids)


def pooled(datasets: list[Dataset]) -> list[Dataset]:
    """The same datasets under one class table."""
    if len(datasets) == 1:
        return datasets
    entries = [entry for dataset in datasets for entry in dataset.classes]
    first = {name_key(entry.name): entry for entry in reversed(entries)}
    keys = dict.fromkeys(name_key(entry.name) for entry in entries)
    classes = class_table((first[key].name, first[key].colour, first[key].role) for key in keys)
    # The loss spends one spare id on each dataset's background.
    if len(classes) + len(datasets) > IGNORED:
        raise MansardError(f"Classes and datasets together must number at most {IGNORED}.")
    ids = ids_by_key(classes)
    return [_under(dataset, classes, ids) for dataset in datasets]


def _under(dataset: Dataset, classes: ClassTable, ids: dict[str, int]) -> Dataset:
    own = {entry.id: ids[name_key(entry.name)] for entry in dataset.classes}
    # A class that is never drawn was not looked for, unless the set is all empty ground.
    only_empty = dataset.present <= {background_of(dataset.classes)}
    labelled = {own[index] for index in (own if only_empty else dataset.present)}
    unlabelled = frozenset(range(len(classes))) - labelled - {background_of(classes)}
    dataset = recoded(dataset, classes, own)
    return dataset.with_samples({s: [replace(s, unlabelled=unlabelled)] for s in dataset.samples})
