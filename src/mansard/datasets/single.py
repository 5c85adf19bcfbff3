"""One image's mask, outside any dataset."""

from pathlib import Path

from mansard.classes import IGNORED, ClassTable
from mansard.datasets import coding
from mansard.datasets.dataset import Dataset, Sample, own_source
from mansard.datasets.findings import Findings
from mansard.datasets.folders import legend_of
from mansard.datasets.legend import Legend
from mansard.datasets.masks import MaskLabel, scan_mask
from mansard.datasets.pictures import Picture
from mansard.datasets.published import recognise
from mansard.datasets.relabelling import apply_rules
from mansard.datasets.rules import load_rules
from mansard.errors import MansardError


def read_pair(
    picture: Picture, path: Path, usual: ClassTable, classes: str | Path | None
) -> Dataset:
    """The mask is coded as its published set is, or as `classes` says, or else by `usual`'s ids."""
    mask, findings = scan_mask(path), Findings()
    rules = [load_rules(classes)] if classes else []
    legend = legend_of([mask], recognise([mask]), rules, Legend.of("the model", usual))
    (ids,) = coding.decode([mask], legend, findings)
    label = MaskLabel(path, ids, mask.turn_for(picture))
    sample = Sample((path.stem,), None, picture, label, frozenset(ids.values()) - {IGNORED})
    dataset = Dataset(path, "mask", legend.classes, [sample], own_source(path), findings=findings)
    for given in rules:
        dataset = apply_rules(dataset, given)
    if findings.faults:
        raise MansardError(findings.faults[0])
    return dataset
