import json
import shutil

import numpy as np
import pytest
import torch
from scenes import write_dataset
from test_networks import build, unsettle

import mansard
from mansard import MansardError
from mansard.classes import BUILDINGS
from mansard.models.card import Architecture, Card
from mansard.networks import dinov2
from mansard.runtimes.export import export_network
from mansard.runtimes.int8 import has_int8, measure_ranges
from mansard.runtimes.loading import load_predictor, open_model
from mansard.runtimes.openvino_cpu import OpenVinoPredictor
from mansard.runtimes.openvino_graph import read_graph
from mansard.training import finishing

pytestmark = pytest.mark.skipif(not has_int8(), reason="this processor runs models as floats")

RECIPE = """
network = "lean-unet"
backbone = "timm/test_resnet"
pretrained = false
int8 = true
width = 32
window = 64
overlap = 16
crop = 64
batch = 4
steps = 50
learning_rate = 5e-3
validations = 1
"""


def train(folder, output, **options):
    recipe = folder / "recipe.toml"
    return mansard.train(folder / "town", output, recipe=recipe, device="cpu", **options)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("int8")
    write_dataset(folder / "town")
    (folder / "recipe.toml").write_text(RECIPE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(finishing, "MAX_INT8_COST", 0.05)
        return train(folder, folder / "model")


def test_a_model_that_keeps_its_scores_runs_in_int8_and_its_card_has_those_scores(
    trained, tmp_path
):
    model = open_model(trained.model)
    assert "int8" in load_predictor(model, "cpu", 64).description
    town = trained.model.parent / "town"
    scores = mansard.evaluate(town, tmp_path, model=trained.model, split="val", device="cpu").scores
    assert scores.miou == model.card.validation["miou"] > 0.8


def test_one_that_would_lose_too_much_does_without_and_leaves_no_old_ranges(
    trained, tmp_path, monkeypatch
):
    monkeypatch.setattr(finishing, "MAX_INT8_COST", -1)
    again = shutil.copytree(trained.model, tmp_path / "model")
    train(trained.model.parent, again, resume=True)
    assert not json.loads((again / "model.json").read_text())["int8"]
    assert not (again / "int8.npz").exists()


@pytest.mark.parametrize("kept", [None, 0, 200])
def test_missing_or_damaged_ranges_are_refused(trained, tmp_path, kept):
    ranges = shutil.copytree(trained.model, tmp_path / "model") / "int8.npz"
    whole = ranges.read_bytes()
    ranges.unlink()
    if kept is not None:
        ranges.write_bytes(whole[:kept])
    with pytest.raises(MansardError, match=r"int8\.npz.*Copy the whole"):
        load_predictor(open_model(ranges.parent), "cpu", 64)


@pytest.mark.parametrize("bfloat16", [True, False], ids=["matrix products", "convolutions"])
def test_a_transformer_with_one_huge_channel_keeps_its_answers(tmp_path, monkeypatch, bfloat16):
    monkeypatch.setattr("mansard.runtimes.openvino_cpu.has_bfloat16", lambda: bfloat16)
    monkeypatch.setitem(dinov2.SIZES, "dinov2-s", dinov2.VitSize(32, 3, 2))
    options = {"backbone": "dinov2-s"}
    network = unsettle(build("lean-unet", **options))
    with torch.no_grad():
        network.classifier.weight *= 30
        for block in network.backbone.blocks:
            block.ffn_norm.weight[0] *= 40
            block.ffn.expand.weight[:, 0] /= 40
    architecture = Architecture(name="lean-unet", options=options)
    card = Card(architecture=architecture, classes=BUILDINGS, window=64, overlap=0)
    windows = np.random.default_rng(0).integers(256, size=(9, 64, 64, 3), dtype="uint8")
    export_network(network, card, tmp_path, windows[:1])
    ranges = measure_ranges(read_graph(tmp_path / "model.onnx", 64), card, windows[1:])
    assert sum(ends.shape[1] > 1 for ends in ranges.values()) == 4 * 3
    np.savez(tmp_path / "int8.npz", **ranges)

    exact, rounded = (
        OpenVinoPredictor(tmp_path / "model.onnx", card.model_copy(update={"int8": int8}), 64)(
            windows[:1]
        )[0, 1]
        for int8 in (False, True)
    )
    assert 0 < np.abs(rounded - exact).mean() < 0.1 * exact.std()
