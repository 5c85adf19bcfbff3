import json

import numpy as np
import pytest
from scenes import read_mask, write, write_dataset
from sklearn import metrics

import mansard
from mansard import MansardError
from mansard.classes import SegmentClass
from mansard.scoring.confusion import Confusion


def test_scores_equal_scikit_learns_with_ignored_pixels_and_an_absent_class():
    random = np.random.default_rng(0)
    truth = random.choice(np.uint8([0, 1, 3, 255]), (2, 40, 40))
    predicted = random.choice(np.uint8([0, 1, 3]), (2, 40, 40), p=[0.6, 0.3, 0.1])
    confusion = Confusion(tuple(SegmentClass(i, f"c{i}", (0, 0, 0)) for i in range(4)))
    for pair in zip(truth, predicted, strict=True):
        confusion.add(*pair)
    scores = confusion.scores()

    pair = truth[truth != 255], predicted[truth != 255]
    assert scores.oa == pytest.approx(metrics.accuracy_score(*pair))
    for rate, oracle in {
        "iou": metrics.jaccard_score,
        "precision": metrics.precision_score,
        "recall": metrics.recall_score,
        "f1": metrics.f1_score,
    }.items():
        by_class = [getattr(scores.classes[name], rate) for name in ("c0", "c1", "c3")]
        assert by_class == pytest.approx(oracle(*pair, average=None))
        assert getattr(scores, f"m{rate}") == pytest.approx(oracle(*pair, average="macro"))
        assert getattr(scores.classes["c2"], rate) is None


@pytest.mark.parametrize("building", [1, 255])
def test_a_perfect_model_scores_one_and_no_data_counts_nowhere(tmp_path, red_roofs, building):
    data = write_dataset(tmp_path / "town", building)
    (data / "test" / "._scene0.tiff").write_text("litter")
    scores = json.loads(mansard.evaluate(data, tmp_path / "out", model=red_roofs).path.read_text())
    assert scores["split"] == "test"
    assert scores["miou"] == scores["oa"] == scores["classes"]["building"]["iou"] == 1
    assert np.sum(scores["confusion"]) == 2 * 128 * 112
    with pytest.raises(MansardError, match="--overwrite"):
        mansard.evaluate(data, tmp_path / "out", model=red_roofs)


def test_saved_masks_score_as_the_model_does(tmp_path, dataset, red_roofs):
    label = dataset / "test_labels" / "scene0.tif"
    write(label, np.roll(read_mask(label), 3, axis=0)[None])
    for image in (dataset / "test").iterdir():
        mask = tmp_path / "masks" / f"{image.stem}.tif"
        mansard.footprints(image, tmp_path / f"{image.stem}.gpkg", mask=mask, model=red_roofs)
    by_model = mansard.evaluate(dataset, tmp_path / "a", model=red_roofs).scores
    assert mansard.evaluate(dataset, tmp_path / "b", predictions=mask.parent).scores == by_model
    assert 0.8 < by_model.miou < 0.99


@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
def test_one_bit_masks_have_white_buildings(tmp_path, dataset, red_roofs, photometric):
    for label in dataset.glob("*_labels/*"):
        bits = (read_mask(label) > 0) == (photometric == "minisblack")
        write(label, bits[None].astype("uint8"), nbits=1, photometric=photometric)
    assert mansard.evaluate(dataset, tmp_path / "out", model=red_roofs).scores.miou == 1


def test_colour_masks_are_read(tmp_path, dataset, red_roofs):
    for label in dataset.glob("*_labels/*"):
        write(label, read_mask(label) * np.uint8([1, 0, 0])[:, None, None])
    assert mansard.evaluate(dataset, tmp_path / "out", model=red_roofs).scores.miou == 1


@pytest.mark.parametrize(
    ("mask", "size", "cause"),
    [
        (None, 1, r"scene1\.tiff has no mask"),
        (np.zeros((1, 100, 128), "uint8"), 1, r"scene1\.tif is 128 × 100"),
        (np.zeros((1, 128, 128), "uint8"), 2, r"scene1\.tif lies on other ground"),
        (np.full((1, 128, 128), 7, "uint8"), 1, r"scene1\.tif holds the value 7"),
        (np.full((1, 128, 128), 1, "uint8"), 1, r"scene1\.tif holds the value 1"),
    ],
)
def test_a_fault_in_the_labels_is_named(tmp_path, dataset, red_roofs, mask, size, cause):
    label = dataset / "train_labels" / "scene1.tif"
    label.unlink()
    if mask is not None:
        write(label, mask, size)
    with pytest.raises(MansardError, match=cause):
        mansard.evaluate(dataset, tmp_path / "out", model=red_roofs)
