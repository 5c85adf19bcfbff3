"""The model folder, and the bundled model on generated and real scenes."""

import json
import re
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from scenes import iou, write

from mansard import MansardError
from mansard.aerial.synthetic import make_suburb
from mansard.datasets.reading import read_dataset
from mansard.datasets.splitting import for_training
from mansard.runtimes.loading import load_predictor, open_model
from mansard.runtimes.pytorch import TorchPredictor, network_of
from mansard.scoring.splits import validate


@pytest.fixture(scope="module")
def suburb():
    return make_suburb(blocks=(7, 4), seed=1)


def test_the_demo_finds_the_buildings_and_says_that_they_are_synthetic(tmp_path, command):
    printed = command("demo", "-o", tmp_path).stdout
    counts = re.search(r"synthetic\. It has (\d+) buildings, and Mansard outlined (\d+)", printed)
    assert int(counts[2]) == pytest.approx(int(counts[1]), rel=0.1)
    pictures = [cv2.imread(path) for path in re.findall(r"Picture: (.*)", printed)]
    assert [picture.std() > 20 for picture in pictures] == [True, True]


def test_the_same_ground_cropped_differently_gives_nearly_the_same_mask(tmp_path, find, suburb):
    bands = suburb.image.transpose(2, 0, 1)
    _, whole = find(write(tmp_path / "a.tif", bands, 0.5), "buildings")
    _, cropped = find(write(tmp_path / "b.tif", bands[:, 7:, 13:], 0.5), "buildings")
    assert iou(whole == 1, suburb.buildings == 1) > 0.65
    assert iou(whole[7:, 13:] == 1, cropped == 1) > 0.85


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (25, 45, 60), (120, 140, 70)])
def test_plain_ground_stays_empty(tmp_path, find, colour):
    noise = np.random.default_rng(0).normal(0, 3, (3, 300, 300))
    bands = (np.reshape(colour, (3, 1, 1)) + noise).clip(0, 255).astype("uint8")
    assert not find(write(tmp_path / "a.tif", bands), "buildings")[1].any()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_pytorch_and_the_shipped_runtime_agree(suburb, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    model = open_model("buildings")
    window = np.ascontiguousarray(suburb.image[None, :512:2, :512:2])
    shipped = load_predictor(model, "cpu", 256)(window).argmax(1)
    reference = TorchPredictor(network_of(model), model.card, device)(window).argmax(1)
    assert shipped.mean() > 0.03
    assert (shipped == reference).mean() > 0.997


INTERRUPTED_LATER = """
import gc, signal, sys
from mansard.runtimes.loading import load_predictor, open_model

signal.signal(signal.SIGINT, lambda *_: print("caught"))
first, second = (load_predictor(open_model(sys.argv[1]), "cpu", 64) for _ in range(2))
del first, second
gc.collect()
signal.raise_signal(signal.SIGINT)
"""


def test_ctrl_c_is_still_caught_after_two_models_are_dropped(red_roofs):
    words = [sys.executable, "-c", INTERRUPTED_LATER, red_roofs]
    assert subprocess.check_output(words, text=True) == "caught\n"


def test_the_bundled_model_scores_as_its_card_says(tmp_path, shared_data):
    for path in (shared_data / "inria").glob("*/austin*"):
        (tmp_path / path.parent.name).mkdir(exist_ok=True)
        shutil.copy(path, tmp_path / path.parent.name)
    datasets = map(read_dataset, (shared_data / "massachusetts", tmp_path))
    val = [sample for dataset in datasets for sample in for_training(dataset, 0)[1]]
    model = open_model("buildings")
    card, predictor = model.card, load_predictor(model, "cpu", model.card.window)
    scores = validate(val, card.classes, predictor, card).scores
    assert scores.miou == pytest.approx(card.validation["miou"], abs=0.003)
    assert "not comparable" in card.validation["caveat"]
    assert "Mnih" in card.terms


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("atlanta_pan_uint16", {}),
        ("boston_tiny_nodata255", {}),
        ("vegas_rgb", {}),
        ("rotterdam_4band_float64", {"bands": [3, 2, 1]}),
    ],
)
def test_real_files_have_buildings_and_open_ground(shared_data, find, name, options):
    _, mask = find(shared_data / "geotiffs" / f"{name}.tif", "buildings", **options)
    assert 0 < (mask == 1).mean() < 0.5


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2}, "Upgrade Mansard"),
        ({"classes": []}, "2 to 255 classes"),
        ({"scale": {"metres_per_pixel": -1}}, "metres_per_pixel"),
        ({"window": 0}, "window"),
    ],
)
def test_a_card_that_cannot_be_used_is_refused(tmp_path, red_roofs, change, cause):
    card = shutil.copytree(red_roofs, tmp_path / "model") / "model.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | change))
    with pytest.raises(MansardError, match=cause):
        open_model(card.parent)


def test_a_truncated_network_is_refused(tmp_path, red_roofs):
    network = shutil.copytree(red_roofs, tmp_path / "model") / "model.onnx"
    network.write_bytes(network.read_bytes()[:40])
    with pytest.raises(MansardError, match=r"model\.onnx"):
        load_predictor(open_model(network.parent), "cpu", 64)
