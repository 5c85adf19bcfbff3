"""The networks of the street half, against transformers and against their equations."""

import math

import numpy as np
import pytest
import torch
import transformers
from labels import texture
from scipy.special import erf, expit
from test_networks import build, unsettle

import mansard
from mansard import MansardError
from mansard.classes import named_classes
from mansard.models.card import Architecture
from mansard.networks import published
from mansard.networks.dinov2 import Dinov2, VitSize
from mansard.networks.lgfe import Lgfe
from mansard.runtimes import openvino_cpu
from mansard.runtimes.conversion import converted
from mansard.runtimes.loading import load_predictor, open_model
from mansard.runtimes.openvino_cpu import OpenVinoPredictor
from mansard.runtimes.openvino_graph import join_weighted_rows
from mansard.runtimes.pytorch import TorchPredictor, network_of
from mansard.training.recipe import load_recipe
from mansard.training.starting import starting_network


def saved_mask2former(folder, window=4, **settings):
    torch.manual_seed(0)
    stages = [f"stage{level}" for level in (1, 2, 3, 4)]
    swin = transformers.SwinConfig(
        embed_dim=16,
        depths=[2, 2, 2, 2],
        num_heads=[1, 2, 4, 8],
        window_size=window,
        out_features=stages,
    )
    labels = dict(enumerate(["sky", "road", "tree"]))
    sizes = {"hidden_dim": 64, "feature_size": 64, "mask_feature_size": 64, "num_queries": 12}
    config = transformers.Mask2FormerConfig(
        backbone_config=swin,
        id2label=labels,
        encoder_layers=2,
        decoder_layers=5,
        **sizes,
        **settings,
    )
    theirs = unsettle(transformers.Mask2FormerForUniversalSegmentation(config))
    theirs.save_pretrained(folder)
    return theirs


@pytest.mark.parametrize(("window", "size"), [(4, (64, 96)), (7, (160, 128)), (12, (128, 128))])
def test_a_transformers_checkpoint_gives_the_same_classes_and_masks(tmp_path, window, size):
    theirs = saved_mask2former(tmp_path, window)
    ours, images = network_of(open_model(tmp_path)), torch.randn(2, 3, *size)
    with torch.no_grad():
        expected, found = theirs(images), ours.outputs(images)
        masks = torch.einsum("nqc,nchw->nqhw", found.query_embeddings[-1], found.features)
        scores = ours.coarse_scores(ours.outputs(images)).exp()
    assert 0.002 < (expected.masks_queries_logits > 0).float().mean() < 0.998
    torch.testing.assert_close(
        found.query_classes[-1], expected.class_queries_logits, atol=1e-4, rtol=0
    )
    torch.testing.assert_close(masks, expected.masks_queries_logits, atol=1e-4, rtol=0)
    probabilities = expected.class_queries_logits.softmax(2)[..., :-1]
    torch.testing.assert_close(
        scores, torch.einsum("nqk,nqhw->nkhw", probabilities, masks.sigmoid())
    )


def test_a_checkpoint_starts_hg_mask2former_with_the_same_masks_and_its_shared_classes(tmp_path):
    saved_mask2former(tmp_path)
    start = open_model(tmp_path)
    architecture = Architecture(name="hg-mask2former", options=start.card.architecture.options)
    card = start.card.model_copy(
        update={"architecture": architecture, "classes": named_classes(["Tree", "wall"])}
    )
    images = torch.randn(1, 3, 64, 64)
    new, old = (
        starting_network(card, start, False).eval().outputs(images),
        network_of(start).outputs(images),
    )
    torch.testing.assert_close(new.features, old.features)
    torch.testing.assert_close(
        new.query_classes[-1][..., [0, 2]], old.query_classes[-1][..., [2, 3]]
    )


def test_a_checkpoint_is_converted_once_and_runs_in_openvino_as_in_pytorch(tmp_path, caplog):
    saved_mask2former(tmp_path)
    model = open_model(tmp_path)
    window = texture(shape=(96, 96))[None].copy()
    with caplog.at_level("INFO", "mansard"):
        for _ in range(2):
            found = load_predictor(model, "cpu", 96)(window)
    assert caplog.text.count("Converting") == 1
    expected = TorchPredictor(network_of(model), model.card, "cpu")(window)
    np.testing.assert_allclose(found, expected, atol=1e-4)

    graph = openvino_cpu.CORE.read_model(converted(model, 96))
    join_weighted_rows(graph)
    assert sum("EmbeddingBag" in node.get_type_name() for node in graph.get_ops()) == 2
    with pytest.raises(MansardError, match="96 px only"):
        OpenVinoPredictor(converted(model, 96), model.card, 128)


def test_a_checkpoint_of_another_design_is_refused(tmp_path):
    saved_mask2former(tmp_path, pre_norm=True)
    with pytest.raises(MansardError, match="pre_norm"):
        open_model(tmp_path)


def test_dinov2_gives_transformers_layers(tmp_path):
    config = transformers.Dinov2Config(
        hidden_size=32, num_hidden_layers=6, num_attention_heads=2, image_size=518
    )
    theirs = unsettle(transformers.Dinov2Model(config))
    theirs.save_pretrained(tmp_path)
    ours = Dinov2(VitSize(32, 6, 2)).eval()
    weights = published.published_weights(str(tmp_path), published.DINOV2)
    assert not ours.load_state_dict(weights, strict=False).missing_keys
    images = torch.randn(2, 3, 64, 96)
    shrunk = torch.nn.functional.interpolate(images, (56, 84), mode="bilinear")
    layers = theirs(shrunk, output_hidden_states=True).hidden_states[2::2]
    expected = torch.cat([theirs.layernorm(layer[:, 1:]) for layer in layers], 2)
    torch.testing.assert_close(ours(images)[0].flatten(2).mT, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("recipe", "count"), [("mask2former", 106_889_544), ("hg-mask2former", 108_483_276)]
)
def test_sizes_are_the_papers(recipe, count):
    """The counts are transformers', whose Swin ends in a norm of 2,048 that nothing reads."""
    architecture = load_recipe(recipe).architecture
    network = build(architecture.name, 15, **architecture.options)
    assert sum(parameter.numel() for parameter in network.parameters()) == count - 2048


def test_a_mask2former_can_be_profiled():
    result = mansard.profile("hg-mask2former-cpu", size=64, warmup=0, runs=1, device="cpu")
    assert result.macs == result.folded_macs > 0


def test_lgfe_starts_as_the_identity_and_follows_equations_3_to_6():
    block, x = Lgfe(2), np.random.default_rng(0).normal(size=(2, 3, 4))
    assert torch.equal(block(torch.tensor(x[None]).float()), torch.tensor(x[None]).float())
    unsettle(block).gamma.data.fill_(0.7)
    w = {name: tensor.double().numpy() for name, tensor in block.state_dict().items()}

    def gelu(v):
        return v * (1 + erf(v / math.sqrt(2))) / 2

    def group_norm(v, name):
        unit = (v - v.mean((1, 2), keepdims=True)) / np.sqrt(v.var((1, 2), keepdims=True) + 1e-5)
        return unit * w[f"{name}.weight"][:, None, None] + w[f"{name}.bias"][:, None, None]

    patches = np.lib.stride_tricks.sliding_window_view(
        np.pad(x, [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2)
    )
    hidden = gelu(
        group_norm(np.einsum("chwij,cij->chw", patches, w["local.0.weight"][:, 0]), "local.1")
    )
    local = group_norm(np.einsum("oc,chw->ohw", w["local.3.weight"][..., 0, 0], hidden), "local.4")
    squeezed = gelu(w["gate.1.weight"][..., 0, 0] @ x.mean((1, 2)))
    gate = expit(w["gate.3.weight"][..., 0, 0] @ squeezed)
    assert len(squeezed) == 16
    found = block(torch.tensor(x[None]).float())[0].detach()
    np.testing.assert_allclose(found, x + 0.7 * local * gate[:, None, None], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (
            "hg-mask2former",
            {"backbone": "timm/resnet10t", "width": 32, "query_layers": 3, "lgfe": 2},
        ),
        ("mask2former", {"backbone": "swin-t", "width": 32, "pixel_layers": 1, "query_layers": 3}),
        ("segformer", {"lgfe": 3, "width": 16}),
        ("c-asegformer", {"backbone": "dinov2-s", "width": 16}),
        ("quick", {"lgfe": 1}),
    ],
)
def test_any_network_takes_lgfe_and_other_backbones(name, options):
    network = unsettle(build(name, 3, **options))
    scores = network.train()(torch.randn(2, 3, 64, 96))
    assert scores.shape == (2, 3, 64, 96)
    scores.square().mean().backward()
    assert all(parameter.grad is not None for parameter in network.parameters())
    depth = sum(isinstance(module, Lgfe) for module in network.modules()) // len(network.widths)
    assert depth == options.get("lgfe", 0)
