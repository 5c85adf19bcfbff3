import math

import numpy as np
import pytest
import torch
import transformers

import mansard
from mansard import MansardError
from mansard.models.card import Architecture
from mansard.networks.builders import build_network
from mansard.networks.triplet_attention import Gate, TripletAttention
from mansard.runtimes.loading import open_model
from mansard.runtimes.pytorch import network_of
from mansard.training.starting import starting_network


def build(name="c-asegformer", classes=2, **options):
    return build_network(Architecture(name=name, options=options), classes)


def unsettle(network):
    """Fresh networks have zero biases and plain norms, which would hide a wrong mapping."""
    torch.manual_seed(0)
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point():
            noise = torch.rand_like(tensor) if "running_var" in name else torch.randn_like(tensor)
            tensor += noise * (0.3 if tensor.ndim == 1 else 0.02)
    return network.eval()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"hidden_sizes": [64, 128, 320, 512], "depths": [1, 2, 3, 1], "decoder_hidden_size": 96},
    ],
)
def test_a_transformers_checkpoint_loads_and_gives_the_same_scores(tmp_path, settings):
    config = transformers.SegformerConfig(num_labels=3, **settings)
    theirs = unsettle(transformers.SegformerForSemanticSegmentation(config))
    theirs.save_pretrained(tmp_path)
    ours = network_of(open_model(tmp_path))
    images = torch.randn(2, 3, 100, 132)
    with torch.no_grad():
        expected = theirs(images).logits
        assert expected.std() > 0.1
        torch.testing.assert_close(ours.outputs(images).scores, expected, atol=1e-4, rtol=0)


def test_an_imagenet_mit_starts_the_backbone_of_c_asegformer(tmp_path):
    theirs = unsettle(transformers.SegformerForImageClassification(transformers.SegformerConfig()))
    theirs.save_pretrained(tmp_path)
    encoder = open_model(tmp_path)
    card = encoder.card.model_copy(update={"architecture": Architecture(name="c-asegformer")})
    ours = starting_network(card, encoder, pretrained=False).eval()
    images = torch.randn(1, 3, 64, 64)
    with torch.no_grad():
        expected = theirs.segformer(images).last_hidden_state
        torch.testing.assert_close(ours.backbone(images)[-1], expected, atol=1e-4, rtol=0)


def test_another_kind_of_checkpoint_is_refused(tmp_path):
    transformers.ResNetConfig().save_pretrained(tmp_path)
    with pytest.raises(MansardError, match="it is a resnet"):
        open_model(tmp_path)


def test_sizes_are_the_papers():
    result = mansard.profile("c-asegformer", warmup=0, runs=1, device="cpu")
    assert result.parameters == pytest.approx(5.56e6, rel=0.1)
    assert result.macs == pytest.approx(11.47e9, rel=0.1)
    assert result.folded_macs < 0.55 * result.macs
    for plain in (build("segformer"), build(dlef=False, mdc=False)):
        assert sum(parameter.numel() for parameter in plain.parameters()) == 3_714_658


@pytest.mark.parametrize(
    ("name", "millions"), [("b1", 13.2), ("b2", 24.2), ("b3", 44.1), ("b4", 60.8), ("b5", 81.4)]
)
def test_larger_encoders_have_their_published_sizes(name, millions):
    backbone = build(backbone=f"mit-{name}").backbone
    assert sum(p.numel() for p in backbone.parameters()) / 1e6 == pytest.approx(millions, abs=0.1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dlef": False},
        {"mdc": False},
        {"dlef": False, "mdc": False},
        {"backbone": "timm/resnet18.a1_in1k", "width": 32, "detail": 8},
    ],
)
def test_every_variant_trains_all_its_weights_and_folds_exactly(options):
    network = unsettle(build(classes=3, **options))
    images = torch.randn(1, 3, 64, 96)
    network.train()(images).square().mean().backward()
    assert all(parameter.grad is not None for parameter in network.parameters())
    with torch.no_grad():
        expected = network.eval()(images)
        assert expected.shape == (1, 3, 64, 96)
        torch.testing.assert_close(network.folded()(images), expected, atol=1e-4, rtol=1e-4)


def test_the_angle_starts_at_zero_learns_and_turns_the_kernel():
    gate = Gate(axis=2, rotating=True)
    torch.testing.assert_close(gate.kernel(), gate.conv.weight)
    (gate(torch.randn(2, 8, 9, 10)) * torch.randn(2, 8, 1, 10)).sum().backward()
    assert gate.angle.grad.abs() > 0
    gate.angle.data.fill_(math.pi / 2)
    torch.testing.assert_close(gate.kernel(), gate.conv.weight.rot90(1, (2, 3)))


def test_attention_is_the_mean_of_three_z_pooled_gates():
    attention = TripletAttention().eval()
    for gate in attention.children():
        gate.conv.weight.data.zero_()[0, :, 3, 3] = torch.tensor([1.0, -2.0])
    x = np.random.default_rng(0).normal(size=(1, 4, 5, 6)).astype("float32")
    gates = [
        1 / (1 + np.exp(2 * x.mean(axis, keepdims=True) - x.max(axis, keepdims=True)))
        for axis in (1, 2, 3)
    ]
    found = attention(torch.from_numpy(x)).detach()
    np.testing.assert_allclose(found, x * sum(gates) / 3, atol=1e-4)


@pytest.mark.parametrize("name", ["mit-b9", "timm/no-such-network", "timm/hf-hub:someone/thing"])
def test_an_unknown_backbone_is_refused(name):
    with pytest.raises(MansardError, match="Unknown backbone"):
        build(backbone=name)
