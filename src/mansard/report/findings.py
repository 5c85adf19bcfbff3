"""An evaluation in a few plain sentences."""

from collections.abc import Iterable, Iterator

from mansard.classes import ClassTable
from mansard.scoring.buildings import BuildingScores, building_ids
from mansard.scoring.confusion import Interval
from mansard.scoring.diagnosis import Diagnosis
from mansard.scoring.splits import Assessment, changes

NAMED = 3
LEAST_CHANGE = 0.005
LEAST_OF_A_SIZE = 20


def _listed(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def _range(interval: Interval | None, form: str = ".3f") -> str:
    return f" (95% interval {interval[0]:{form}} to {interval[1]:{form}})" if interval else ""


def _headline(name: str, found: Assessment, classes: ClassTable) -> str:
    scores = found.scores
    if found.buildings and len(classes) == 2:
        entry = scores.classes[classes[building_ids(classes)[0]].name]
        if entry.iou is not None and entry.recall is not None:
            return (
                f"{name} has a building IoU of {entry.iou:.3f}"
                f"{_range(entry.intervals.get('iou'))}. "
                f"It marks {entry.recall:.0%} of the roofed ground, and {entry.precision:.0%} of "
                "what it marks is roof."
            )
    return (
        f"{name} gets {scores.oa:.1%} of the labelled pixels right, with a mean IoU of "
        f"{scores.miou:.3f}{_range(scores.intervals.get('miou'))}."
    )


def _buildings(scores: BuildingScores) -> Iterator[str]:
    if scores.true and scores.predicted:
        yield (
            f"One by one, it finds {scores.found:,} of {scores.true:,} buildings "
            f"({scores.recall:.0%}), and {scores.precision:.0%} of its outlines match one."
        )
        sizes = {
            n: s.found / s.true for n, s in scores.by_size.items() if s.true >= LEAST_OF_A_SIZE
        }
        if len(sizes) > 1 and sizes[worst := min(sizes, key=sizes.__getitem__)] < 1:
            yield f"It does worst on buildings of {worst}, and finds {sizes[worst]:.0%} of those."


def _weaknesses(diagnosis: Diagnosis) -> Iterator[str]:
    if weak := diagnosis.bottlenecks[:NAMED]:
        verb = "classes are" if len(weak) > 1 else "class is"
        yield f"Its weakest {verb} {_listed(f'{w.name} (IoU {w.iou:.2f})' for w in weak)}."
    if confusions := diagnosis.confusions[:NAMED]:
        parts = (f"{c.share:.0%} of {c.truth} for {c.predicted}" for c in confusions)
        yield f"It takes {_listed(parts)}."


def _kind_of_error(diagnosis: Diagnosis) -> str:
    if diagnosis.kind == "boundary":
        return (
            f"{diagnosis.boundary_share:.0%} of its wrong pixels are only a misplaced boundary, "
            "so finer imagery or more exact labels should help more than more examples."
        )
    if diagnosis.kind == "region":
        return (
            f"{diagnosis.region_share:.0%} of its wrong pixels lie in whole regions of the wrong "
            "class, so more labels of what it confuses should help more than sharper outlines."
        )
    return "No labelled pixel is wrong."


def _comparison(name: str, first_name: str, first: Assessment, other: Assessment) -> str:
    mean, by_class = changes(first, other)
    ranked = sorted(by_class.items(), key=lambda item: -abs(item[1].iou))
    change = f"{mean.iou:+.3f}{_range(mean.interval, '+.3f')}"
    text = f"{name} changes the mean IoU by {change} from {first_name}."
    if mean.interval and mean.interval[0] <= 0 <= mean.interval[1]:
        text += " That is within noise."
    for verb, sign in (("gains", 1), ("loses", -1)):
        if moved := [f"{n} ({c.iou:+.3f})" for n, c in ranked if sign * c.iou >= LEAST_CHANGE]:
            text += f" It {verb} most on {_listed(moved[:NAMED])}."
    return text


def findings(assessments: dict[str, Assessment], classes: ClassTable) -> list[str]:
    (name, first), *others = assessments.items()
    sentences = [_headline(name, first, classes)]
    if first.buildings:
        sentences += _buildings(first.buildings)
    if len(classes) > 2 or not first.buildings:
        sentences += _weaknesses(first.diagnosis)
    sentences.append(_kind_of_error(first.diagnosis))
    sentences += [_comparison(other, name, first, found) for other, found in others]
    if first.resamples is None:
        sentences.append(
            "The images come from too few scenes, videos or panoramas "
            f"({first.groups}) to say how far these figures would move on others."
        )
    return sentences
