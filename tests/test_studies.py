import csv
import shutil
import statistics

import numpy as np
import pytest
from bs4 import BeautifulSoup
from labels import save, write_pairs
from scenes import paint, roofs, write_dataset
from scipy import stats
from test_evaluation import blobs

import mansard
from mansard import MansardError
from mansard.studies import conducting
from mansard.studies.definition import load_study, study_names
from mansard.studies.runs import Outcome
from mansard.studies.runs import Tested as Scored

HEAD = """
recipe = "segformer"
seeds = [0, 1]
keep_models = false
profile = false

[settings]
backbone = "timm/test_resnet"
pretrained = false
width = 16
steps = 4
crop = 64
window = 128

[datasets.town]
path = "town"
"""
OWN_NETWORK = """
from torch import nn

def build(classes):
    return nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU(), nn.Conv2d(8, classes, 1))

def broken(classes):
    raise ZeroDivisionError("not today")
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """A small copy of each layout that the built-in studies name."""
    root, counts = tmp_path_factory.mktemp("data"), [("train", 1), ("val", 1), ("test", 1)]
    for name in ("massachusetts", "whu"):
        write_dataset(root / name, counts=counts)
    for number in range(1, 6):
        mask = roofs((200, 200))
        save(root / "inria" / "images" / f"austin{number}.jpg", paint(mask).transpose(1, 2, 0))
        save(root / "inria" / "gt" / f"austin{number}.png", mask * np.uint8(255))
    write_pairs(root / "heritage", {f"img_{n}": blobs(n, shape=(64, 64)) for n in range(6)})
    for split, town in (
        ("train", "aachen"),
        ("train", "bochum"),
        ("train", "erfurt"),
        ("val", "lindau"),
    ):
        stem = f"{split}/{town}/{town}_000000_000019"
        save(root / f"cityscapes/leftImg8bit/{stem}_leftImg8bit.png")
        save(
            root / f"cityscapes/gtFine/{stem}_gtFine_labelIds.png", blobs(0, (7, 11, 23), (40, 60))
        )
    return root


def rows(path):
    with path.open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


@pytest.mark.parametrize("name", study_names())
def test_every_papers_experiment_runs_at_a_tiny_scale(tmp_path, data, name):
    result = mansard.study(name, tmp_path, data=data, scale="tiny", device="cpu")
    assert not result.failed
    study, table = load_study(name, None, data), rows(tmp_path / "results.csv")
    assert len(table) == len(study.variants) * len(study.file.datasets)
    assert all(0 <= float(row["miou"]) <= 1 and int(row["parameters"]) for row in table)
    assert bool(rows(tmp_path / "interactions.csv")) == bool(study.file.factors)
    assert all(v.recipe.crop == 512 and v.recipe.steps >= 20_000 for v in study.variants)
    assert all(v.recipe.steps <= 1500 for v in load_study(name, "cpu", data).variants)


@pytest.fixture
def study_file(tmp_path, dataset):
    def write(text, head=HEAD):
        (tmp_path / "own.py").write_text(OWN_NETWORK)
        (tmp_path / "study.toml").write_text(head + text, encoding="utf-8")
        return tmp_path / "study.toml"

    return write


def test_the_statistics_are_paired_by_seed(tmp_path, study_file, monkeypatch):
    mious = {
        "base": [0.50, 0.60, 0.70],
        "=a_1": [0.52, 0.61, 0.73],
        "<b>": [0.55, 0.55, 0.72],
        "both": [0.51, 0.53, 0.70],
    }

    def run(trial, *_):
        value = mious[trial.variant.name][trial.seed]
        metrics = dict.fromkeys(("miou", "mdice", "macc", "oa"), value)
        return Outcome(
            {"town": Scored(metrics, {"roof": value})}, 10 + trial.seed, 1, [(10, value)]
        )

    monkeypatch.setattr(conducting, "run_trial", run)
    levels = zip(mious, [(0, 0), (1, 0), (0, 0.1), (1, 0.1)], strict=True)
    variants = "".join(f'[variants."{n}"]\nlgfe = {a}\ncdcc_weight = {b}\n' for n, (a, b) in levels)
    head = 'factors = ["lgfe", "cdcc_weight"]' + HEAD.replace("[0, 1]", "[0, 1, 2]")
    result = mansard.study(study_file(variants, head), tmp_path / "out")

    _, one, *_ = table = rows(tmp_path / "out" / "results.csv")
    expected = stats.ttest_rel(mious["=a_1"], mious["base"]).confidence_interval()
    assert [float(one[f"miou_change_{end}"]) for end in ("low", "high")] == pytest.approx(
        expected, abs=1e-7
    )
    assert float(one["miou_std"]) == pytest.approx(statistics.stdev(mious["=a_1"]))
    assert (one["variant"], one["best_step"], table[0]["miou_change"]) == ("'=a_1", "11", "")
    interaction = rows(tmp_path / "out" / "interactions.csv")[0]
    assert float(interaction["additive"]) == pytest.approx(0.6 + 0.02 + 0.02 / 3)
    assert float(interaction["residual"]) == pytest.approx(0.58 - 0.6 - 0.02 - 0.02 / 3)
    assert r"=a\_1 & 62.00 $\pm$ 10.54" in (tmp_path / "out" / "tables.tex").read_text()
    assert (
        "<b> changes mIoU by +0.67" in BeautifulSoup(result.report.read_bytes(), "html.parser").text
    )


def test_a_killed_study_resumes_and_a_failed_run_loses_no_other(tmp_path, study_file, command):
    path = study_file(
        '[variants.plain]\n[variants.broken]\nnetwork = "own.py:broken"\n[variants.lgfe]\nlgfe = 1'
    )
    statuses = []

    def interrupt(done, status):
        if done > 0.6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        mansard.study(path, tmp_path / "out", progress=interrupt)
    resumed = mansard.study(
        path, tmp_path / "out", progress=lambda _, status: statuses.append(status)
    )
    assert len(statuses) == 2 * 4
    assert resumed.failed == [
        f"broken on town, seed {n}: ZeroDivisionError: not today" for n in (0, 1)
    ]
    unbroken = command("study", path, "-o", tmp_path / "whole")
    assert unbroken.exit_code == 1
    scores = [
        [row["miou"] for row in rows(tmp_path / name / "runs.csv")] for name in ("out", "whole")
    ]
    assert scores[0] == scores[1]
    assert len(set(scores[0])) > 1

    with pytest.raises(MansardError, match="other settings or data"):
        mansard.study(study_file("[variants.plain]\nsteps = 5"), tmp_path / "out")


def test_rivals_enter_as_a_builder_or_as_predictions(tmp_path, dataset, study_file):
    shutil.copytree(dataset / "test_labels", tmp_path / "theirs")
    variants = '[variants.own]\nnetwork = "own.py:build"\nsteps = 40\nlearning_rate = 0.03\n'
    head = HEAD.replace("keep_models = false\n", "").replace("[0, 1]", "[0]")
    path = study_file(variants + '[variants.theirs]\npredictions = "theirs"', head)
    own, theirs = mansard.study(path, tmp_path / "out").tables[0].rows
    assert theirs.metrics["miou"].mean == 1
    assert theirs.changes["miou"].mean == pytest.approx(1 - own.metrics["miou"].mean)

    (tmp_path / "own.py").unlink()
    model = tmp_path / "out" / "runs" / "town" / "own" / "seed-0"
    assert mansard.evaluate(dataset, tmp_path / "scores", model=model).scores.miou > 0.8
    assert str(tmp_path) not in (model / "model.json").read_text()
    with pytest.raises(MansardError, match="ONNX file alone"):
        mansard.profile(model)


def test_a_dry_run_estimates_from_the_steps_and_writes_nothing(tmp_path, study_file):
    path = study_file("[variants.short]\n[variants.long]\nsteps = 4_000_000")
    short, long = mansard.study(path, tmp_path / "out", dry_run=True).estimates
    assert (short.runs, long.runs) == (2, 2)
    assert long.minutes_each > 100 * short.minutes_each > 0
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "variants"),
        ("[variants.a]\nstpes = 3", "variant 'a': stpes"),
        ('[variants.a]\npredictions = "x"\nsteps = 3', "only predictions"),
        ('[variants.a]\npredictions = "gone"', "gone does not exist"),
        ('[datasets.b]\npath = "gone"\n[variants.a]', "gone does not exist"),
    ],
)
def test_a_fault_in_a_study_is_named_before_it_starts(tmp_path, study_file, text, cause):
    with pytest.raises(MansardError, match=cause):
        mansard.study(study_file(text), tmp_path / "out")
    assert not (tmp_path / "out").exists()
