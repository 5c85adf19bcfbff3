"""`mansard label`."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mansard.api.arguments import AnyPath, as_name, as_path, as_paths
from mansard.datasets.findings import Findings
from mansard.datasets.rules import OWN_FILE, Rules, load_rules
from mansard.datasets.voc import class_file
from mansard.errors import MansardError, require_train_extra
from mansard.imagery.ground import check_gsd
from mansard.imagery.staging import staged, writing
from mansard.labelling.prelabelling import Options, Prelabeller
from mansard.labelling.ranking import rank
from mansard.runtimes.loading import Device, choose_device, load_predictor, open_model
from mansard.street.photos import find_photos
from mansard.text import write_csv
from mansard.workers import Progress, no_progress

RANKING, NAMES = "ranking.csv", "labels.txt"


@dataclass(frozen=True)
class Labelling:
    path: Path
    states: dict[Path, str]
    """For each Labelme file: `pre-labelled`, `kept`, `corrected` or `outlined`."""
    ranking: list[Path]
    """The files that nobody has corrected yet, with the most useful first."""
    skipped: list[str]


def label(
    paths: AnyPath | Sequence[AnyPath],
    output: AnyPath,
    *,
    model: AnyPath = "street",
    classes: AnyPath | None = None,
    sam: bool = False,
    snap: bool = True,
    sam_model: AnyPath = "facebook/sam-vit-base",
    gsd: float | None = None,
    device: Device = "auto",
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Labelling:
    """Write a Labelme file for each image, and rank them by what correcting each would teach.

    With `sam`, boxes and points that the user drew become polygons, and, with `snap`, new
    pre-labels are moved to the image's edges. `overwrite` replaces untouched pre-labels only.
    """
    check_gsd(gsd)
    folder, findings = as_path(output), Findings()
    named = find_photos(as_paths(paths), folder)
    rules = None if classes is None else load_rules(as_name(classes))
    opened, chosen, look_at = open_model(as_name(model)), choose_device(device), None
    if sam:
        require_train_extra("--sam")
        from mansard.labelling.sam import Sam

        look_at = Sam(str(as_name(sam_model)), chosen).look_at
    predictor = load_predictor(opened, chosen, opened.card.window)
    prelabel = Prelabeller(opened, predictor, rules, Options(folder, gsd, overwrite, look_at, snap))

    outcomes = []
    with closing(findings.map(prelabel, named, predictor.streams)) as results:
        for outcome in results:
            outcomes.append(outcome)
            progress(len(outcomes) / len(named), outcome.path.name)
    if not outcomes:
        raise MansardError(findings.faults[0])

    done = [outcome.state in ("corrected", "outlined") for outcome in outcomes]
    order = [
        (outcomes[i].path, gain) for i, gain in rank(np.stack([o.lessons for o in outcomes]), done)
    ]
    with staged(folder / RANKING) as draft, writing(folder):
        rows = (
            (n, path.relative_to(folder).as_posix(), round(gain, 4))
            for n, (path, gain) in enumerate(order, 1)
        )
        write_csv(draft, ("rank", "file", "gain"), rows)
    if rules and rules.classes:
        _write_classes(folder, rules)
    states: dict[Path, str] = {outcome.path: outcome.state for outcome in outcomes}
    return Labelling(folder, states, [path for path, _ in order], findings.faults)


def _write_classes(folder: Path, rules: Rules) -> None:
    """Labelme's list of names, and the table that `train` will read. The user may edit both."""
    table = rules.legend().classes
    texts = {NAMES: "".join(f"{entry.name}\n" for entry in table), OWN_FILE: class_file(table)}
    for name, text in texts.items():
        if not (folder / name).exists():
            with staged(folder / name) as draft, writing(folder):
                draft.write_text(text, encoding="utf-8")
