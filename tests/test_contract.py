"""Every network learns a tiny set, saves, loads and exports."""

import numpy as np
import pytest
import torch
from scenes import write_dataset
from test_networks import build, unsettle

import mansard
from mansard import MansardError
from mansard.models.folder import open_folder
from mansard.networks import dinov2
from mansard.networks.attentions import ATTENTIONS
from mansard.networks.builders import BUILDERS
from mansard.networks.manet import DualAttention
from mansard.networks.segformer_head import SegformerHead
from mansard.runtimes.openvino_cpu import OpenVinoPredictor
from mansard.runtimes.pytorch import TorchPredictor, network_of
from mansard.studies.scales import scaled_down
from mansard.training.recipe import load_recipe

LONGER = {"steps": 40, "batch": 4, "learning_rate": 5e-3, "validations": 1, "backbone_rate": 1}
PLAIN = {"clip": 0, "zoom": 1, "colour_chance": 0, "frozen": False, "cache": 0}
OWN = {
    "c-asegformer": {"attention": "cbam", "seams": True, "terrace_chance": 0.5},
    "deeplabv3plus": {"lgfe": 2},
    "hg-mask2former": {"steps": 80, "learning_rate": 2e-3, "points": 256},
    "mask2former": {"steps": 80, "learning_rate": 2e-3, "points": 256},
    "segformer": {"lgfe": 3},
}


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("contract") / "town")


def write_recipe(path, settings):
    lines = (
        f"{key} = {str(value).lower() if isinstance(value, bool) else repr(value)}"
        for key, value in settings.items()
    )
    path.write_text("\n".join(lines))
    return path


@pytest.mark.parametrize("name", BUILDERS)
def test_it_learns_saves_loads_and_exports(tmp_path, town, name, monkeypatch):
    monkeypatch.setitem(dinov2.SIZES, "dinov2-s", dinov2.VitSize(32, 3, 2))
    settings = scaled_down(load_recipe(name), "tiny") | LONGER | PLAIN | OWN.get(name, {})
    recipe = write_recipe(tmp_path / "recipe.toml", settings)
    result = mansard.train(town, tmp_path / "model", recipe=recipe, device="cpu")
    assert result.validation.classes["building"].iou > 0.55

    model = open_folder(result.model)
    assert model.card.architecture.name == name
    window = np.random.default_rng(0).integers(256, size=(1, 64, 64, 3), dtype="uint8")
    exact = model.card.model_copy(update={"bfloat16": False})
    exported = OpenVinoPredictor(result.model / "model.onnx", exact, 64)(window)
    loaded = TorchPredictor(network_of(model), model.card, "cpu")(window)
    assert exported.shape == (1, model.card.planes, 64, 64)
    assert np.quantile(np.abs(exported - loaded), 0.99) < 1e-3


@pytest.mark.parametrize("attention", ATTENTIONS)
def test_each_attention_trains_in_dlef(attention):
    network = unsettle(build(backbone="timm/test_resnet", width=16, attention=attention)).train()
    network(torch.randn(2, 3, 64, 96)).square().mean().backward()
    own = list(network.dlef[0].attention.parameters())
    assert own
    assert all(parameter.grad is not None for parameter in own)
    assert any(parameter.grad.any() for parameter in own)


def test_deeplab_has_lgfe_only_on_the_levels_that_it_reads():
    network = build("deeplabv3plus", backbone="timm/resnet18", lgfe=1)
    assert [neck[0].local[0].in_channels for neck in network.lgfe] == [64, 512]


def test_manets_kernel_attention_is_attention_with_a_softplus_kernel():
    block, features = DualAttention(16), torch.randn(1, 16, 5, 6)
    block.gains.data = torch.tensor([1.0, 0.0])
    queries, keys = (
        torch.nn.functional.softplus(f(features))[0].flatten(1) for f in (block.query, block.key)
    )
    weights = queries.T @ keys
    expected = (weights / weights.sum(1, keepdim=True)) @ block.value(features)[0].flatten(1).T
    torch.testing.assert_close((block(features) - features)[0].flatten(1).T, expected)


def test_the_head_trains_on_the_function_that_was_published():
    head = unsettle(SegformerHead([4, 6, 8, 10], 12))
    levels = [torch.randn(2, width, 16 >> n, 24 >> n) for n, width in enumerate((4, 6, 8, 10))]
    gradients = []
    for head.training in (False, True):
        gradients.append(torch.autograd.grad(head(levels).square().sum(), list(head.parameters())))
    torch.testing.assert_close(*gradients, atol=1e-2, rtol=1e-4)


def test_a_batch_too_small_for_the_network_is_refused(tmp_path, town):
    recipe = write_recipe(
        tmp_path / "r.toml", scaled_down(load_recipe("pspnet"), "tiny") | {"batch": 1}
    )
    with pytest.raises(MansardError, match="Raise `batch`"):
        mansard.train(town, tmp_path / "model", recipe=recipe, device="cpu")
