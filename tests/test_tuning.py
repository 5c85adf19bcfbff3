"""Tuning only part of a network."""

import pytest
import torch
from scenes import write_dataset
from test_networks import build

import mansard
from mansard.models.folder import open_folder
from mansard.networks import dinov2
from mansard.runtimes.pytorch import network_of
from mansard.training import stepping
from mansard.training.recipe import Recipe

SMALL = """
network = "lean-unet"
backbone = "dinov2-s"
pretrained = false
frozen_blocks = 2
frozen_norms = 0.25
width = 16
window = 64
overlap = 16
crop = 64
batch = 4
steps = 8
learning_rate = 5e-3
validations = 1
"""


@pytest.fixture(scope="module", autouse=True)
def small_backbone():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(dinov2.SIZES, "dinov2-s", dinov2.VitSize(32, 3, 2))
        yield


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, small_backbone):
    folder = tmp_path_factory.mktemp("tuning")
    town = write_dataset(folder / "town")
    (folder / "recipe.toml").write_text(SMALL)
    return mansard.train(town, folder / "model", recipe=folder / "recipe.toml", device="cpu").model


def test_frozen_blocks_stay_as_they_were_and_the_rest_learns(tuned):
    torch.manual_seed(0)
    before = dinov2.Dinov2(dinov2.SIZES["dinov2-s"]).state_dict()
    after = network_of(open_folder(tuned)).backbone.state_dict()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert {name.split(".")[1] for name in changed if name.startswith("blocks")} == {"2"}
    assert not changed & {"embed.weight", "positions"}


def test_each_earlier_block_learns_more_slowly():
    network = build("lean-unet", backbone="dinov2-s")
    groups = stepping._parameter_groups(network, Recipe(backbone_rate=0.1, layer_decay=0.5))
    shares = {id(p): group["share"] for group in groups for p in group["params"]}
    layers = (
        network.backbone.embed,
        *(b.ffn.expand for b in network.backbone.blocks),
        network.top[0],
    )
    assert [shares[id(layer.weight)] for layer in layers] == [0.0125, 0.025, 0.05, 0.1, 1]


def test_batch_norms_stop_counting_for_the_end_of_the_run(tuned):
    state = network_of(open_folder(tuned)).state_dict()
    assert {int(state[name]) for name in state if name.endswith("num_batches_tracked")} == {6}


@pytest.mark.parametrize("setting", ["frozen_blocks = 2", "layer_decay = 0.9"])
def test_a_setting_for_blocks_is_refused_on_a_backbone_that_has_none(tmp_path, dataset, setting):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(f'backbone = "timm/test_resnet"\npretrained = false\nsteps = 1\n{setting}')
    with pytest.raises(mansard.MansardError, match="need a DINOv2"):
        mansard.train(dataset, tmp_path / "model", recipe=recipe, device="cpu")
