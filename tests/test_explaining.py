import json

import numpy as np
import pytest
import torch
from labels import save, texture
from panoramas import NAMES
from PIL import Image
from safetensors.torch import save_file
from scenes import paint, roofs, write
from test_networks import build, unsettle

import mansard
from mansard import MansardError
from mansard.classes import named_classes
from mansard.explaining.maps import explain_image
from mansard.models.card import Architecture, Card, Scale
from mansard.models.folder import write_card
from mansard.networks.lgfe import Lgfe

SMALL = {"backbone": "timm/test_resnet", "width": 32}
QUERIES = SMALL | {"queries": 12, "pixel_layers": 1, "query_layers": 9, "heads": 4}
IMAGES = torch.randn(1, 3, 64, 96, generator=torch.Generator().manual_seed(0))
REGION = np.pad(np.ones((30, 40), bool), ((10, 24), (20, 36)))


@pytest.mark.parametrize(
    ("name", "options", "layer"),
    [("segformer", SMALL, "head"), ("mask2former", QUERIES, "pixel_decoder.mask_projection")],
)
def test_grad_cam_agrees_with_the_grad_cam_package(name, options, layer):
    package = pytest.importorskip("pytorch_grad_cam")
    network = unsettle(build(name, 3, **options))
    with package.GradCAMPlusPlus(network, [network.get_submodule(layer)]) as oracle:
        oracle(IMAGES, [lambda logits: logits[1][torch.from_numpy(REGION)].mean()])
        captured = oracle.activations_and_grads
        pair = captured.activations[0].numpy(), captured.gradients[0].numpy()
        expected = np.maximum(oracle.get_cam_image(IMAGES, None, None, *pair)[0], 0)
    found = explain_image(network, IMAGES, 1, (64, 96), REGION).cam
    assert expected.std() > 0
    np.testing.assert_allclose(found / found.max(), expected / expected.max(), atol=2e-3)


def test_attention_maps_are_the_weights_that_the_eighth_layer_applies():
    network = unsettle(build("mask2former", 3, **QUERIES))
    attention, calls = network.query_decoder.layers[7].cross_attention, []
    hook = attention.register_forward_hook(lambda _, given, made: calls.append(given))
    found = explain_image(network, IMAGES, 2, (64, 96)).attention
    hook.remove()
    likeliest = network.outputs(IMAGES).query_classes[-1][0].softmax(1)[:, 2].topk(5)[1].tolist()

    # Given one key's indicator for its values, the layer's own forward pass returns the weights.
    queries, keys, values, bias = (tensor.detach() for tensor in calls[0])
    attention.value = attention.output = torch.nn.Identity()
    indicators = torch.eye(keys.shape[1])[:, None, :, None].expand(-1, *values.shape)
    real = torch.stack([attention(queries, keys, one, bias)[0].mean(1) for one in indicators], 1)
    assert found.maps.shape == (5, 4, 6)
    assert bias.min() < 0
    np.testing.assert_allclose(found.maps.reshape(5, -1), real[found.queries], atol=1e-5)
    assert found.queries == likeliest


def test_lgfe_attribution_is_the_blocks_own_change():
    network = unsettle(build("segformer", 2, lgfe=2, **SMALL))
    found = explain_image(network, IMAGES, 1, (64, 96)).enhancements
    assert [(e.level, e.block) for e in found] == [(n, b) for n in range(1, 5) for b in (1, 2)]
    given, block = network.backbone(IMAGES)[1], network.lgfe[1][0]
    assert isinstance(block, Lgfe)
    assert found[2].relative_l2 == pytest.approx(
        float((block(given) - given).norm() / given.norm())
    )
    product = abs(found[2].gamma) * found[2].maps["local × gate"]
    np.testing.assert_allclose(found[2].maps["change"], product, atol=1e-5)


def write_model(folder, name, options):
    folder.mkdir()
    architecture = Architecture(name=name, options=options)
    card = Card(architecture=architecture, classes=named_classes(NAMES), scale=Scale(short_side=80))
    write_card(folder, card)
    save_file(unsettle(build(name, 4, **options)).state_dict(), folder / "weights.safetensors")
    return folder


def test_two_models_are_drawn_side_by_side_with_their_ious(tmp_path, command):
    plain = write_model(tmp_path / "$plain^{$", "segformer", SMALL)
    enhanced = write_model(tmp_path / "hg", "hg-mask2former", QUERIES)
    photo = save(tmp_path / "street.jpg", texture(shape=(80, 100)))
    truth = np.where(np.indices((80, 100))[0] < 30, 2, 0).astype("uint8")
    mask = save(tmp_path / "truth.png", truth)
    result = mansard.explain(
        photo, tmp_path / "out", model=[plain, enhanced], class_="Sky", truth=mask
    )
    assert [path.name for path in result.figures] == ["grad-cam.png", "attention.png", "lgfe-2.png"]
    assert all(min(Image.open(path).size) > 200 for path in result.figures)
    for view, record in zip(
        result.models, json.loads(result.path.read_text())["models"], strict=True
    ):
        sky = view.explanation.predicted == 2
        assert record["iou"] == (sky & (truth == 2)).sum() / (sky | (truth == 2)).sum()
        assert np.array_equal(view.explanation.region, truth == 2)
    refusal = command("explain", photo, "--model", plain, "--class", "lawn", "-o", tmp_path / "b")
    assert refusal.exit_code == 2
    assert "building, vegetation, sky, car" in refusal.stderr


def test_a_published_sets_mask_is_read_by_its_own_table(tmp_path):
    model = write_model(tmp_path / "plain", "segformer", SMALL)
    photo = save(tmp_path / "street.jpg", texture(shape=(80, 100)))
    camvid = np.uint8([0, 11, 5, 8]).repeat(20)[:, None].repeat(100, 1)
    mask = save(tmp_path / "Seq05VD_f00030.png", camvid)
    result = mansard.explain(photo, tmp_path / "out", model=model, class_="car", truth=mask)
    assert np.array_equal(result.models[0].explanation.region, camvid == 8)


def test_a_raster_is_explained_one_window_at_a_time(tmp_path):
    raster = write(tmp_path / "town.tif", paint(roofs((130, 900))))
    result = mansard.explain(
        raster, tmp_path / "out", model="buildings", class_="building", at=(890, 5)
    )
    assert json.loads(result.path.read_text())["part"] == {
        "top": 0,
        "left": 388,
        "bottom": 130,
        "right": 900,
    }
    with pytest.raises(MansardError, match="outside"):
        mansard.explain(raster, tmp_path / "b", model="buildings", class_="building", at=(5, 890))
