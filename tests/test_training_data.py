"""Training and scoring on photos, and on sets that label different classes."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from labels import BLOCK, save, shape, write_labelme, write_pairs
from scenes import paint, roofs, write

import mansard
from mansard import MansardError
from mansard.datasets.reading import read_dataset
from mansard.datasets.relabelling import pooled
from mansard.models.card import Architecture, Card, Scale
from mansard.training.crops import Crops
from mansard.training.losses import segmentation_loss
from mansard.training.meanings import Meanings
from mansard.training.recipe import Recipe
from mansard.training.scenes import Scenes

RECIPE = """
network = "segformer"
backbone = "timm/resnet10t"
pretrained = false
width = 16
short_side = 64
window = 64
overlap = 16
crop = 64
batch = 4
steps = 60
learning_rate = 3e-3
dice_weight = 1
validations = 1
"""
COLOURS = {"wall": (200, 60, 50), "car": (40, 60, 220)}


def write_street(root, labelled, count):
    """Every photo has a wall and a car, and only those in `labelled` are drawn."""
    random = np.random.default_rng(count)
    for index in range(count):
        pixels, shapes = np.full((128, 160, 3), 110, np.uint8), []
        for name, left in zip(random.permutation(list(COLOURS)), (10, 90), strict=True):
            top = int(random.integers(60))
            pixels[top : top + 60, left : left + 60] = COLOURS[name]
            if name in labelled:
                shapes.append(shape(name, points=[(left, top), (left + 59, top + 59)]))
        save(root / f"IMG_{index}.jpg", pixels)
        write_labelme(root / f"IMG_{index}.json", shapes, image=False)
    return root


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    folder = tmp_path_factory.mktemp("street")
    (folder / "recipe.toml").write_text(RECIPE)
    sets = write_street(folder / "both", COLOURS, 4), write_street(folder / "walls", ["wall"], 20)
    return mansard.train(sets, folder / "model", recipe=folder / "recipe.toml", device="cpu")


def test_a_set_that_labels_fewer_classes_does_not_teach_that_the_others_are_background(
    street, tmp_path
):
    assert street.validation.classes["car"].iou > 0.5
    result = mansard.evaluate(
        write_street(tmp_path / "new", COLOURS, 3), tmp_path, model=street.model
    )
    assert result.split == "all"
    assert result.scores.classes["car"].recall > 0.9
    assert np.sum(result.scores.confusion) == 3 * 128 * 160


def test_scoring_the_set_that_was_trained_on_says_so(street, tmp_path):
    result = mansard.evaluate(street.model.with_name("walls"), tmp_path, model=street.model)
    assert "may have seen" in result.caveat
    assert result.scores.classes["background"].iou > 0.85


def test_a_model_of_photos_keeps_its_resize_rule_and_maps_no_raster(street, tmp_path):
    assert json.loads((street.model / "model.json").read_text())["scale"]["short_side"] == 64
    with pytest.raises(MansardError, match="trained on photos"):
        raster = write(tmp_path / "town.tif", paint(roofs()))
        mansard.footprints(raster, tmp_path / "a.gpkg", model=street.model)


def test_photos_and_aerial_imagery_do_not_train_together(street, dataset, tmp_path):
    with pytest.raises(MansardError, match="walls has no pixel size"):
        mansard.train([dataset, street.model.with_name("walls")], tmp_path / "model")


def test_a_class_that_the_data_lacks_is_a_miss_where_there_is_no_background(street, tmp_path):
    write_street(tmp_path / "new", ["wall"], 2)
    for path in (tmp_path / "new").glob("*.json"):
        write_labelme(path, [shape("wall", points=[(0, 0), (160, 128)])], image=False)
    (tmp_path / "new" / "classes.toml").write_text('ignore = ["background"]')
    scores = mansard.evaluate(tmp_path / "new", tmp_path, model=street.model).scores
    assert scores.miou == pytest.approx(60 * 60 / (128 * 160), abs=0.04)


def test_predictions_may_be_coded_as_the_labels_or_by_the_class_table(tmp_path):
    root = write_pairs(tmp_path / "set", {"a": BLOCK * 40 + 10})
    (root / "classes.txt").write_text("10 road\n50 tree\n")
    for name, mask in (("labels", BLOCK * 40 + 10), ("ids", BLOCK)):
        folder = save(tmp_path / name / "a.png", mask).parent
        assert mansard.evaluate(root, folder / "scores", predictions=folder).scores.miou == 1


@pytest.mark.parametrize("credit", [1, 0.7])
def test_a_vague_pixel_costs_only_what_goes_to_the_classes_it_rules_out(credit):
    meanings = torch.eye(256, 3)
    meanings[3] = torch.tensor([1, 0, credit])
    logits = torch.tensor([0.2, 0.3, 0.5]).log().reshape(1, 3, 1, 1)
    loss = segmentation_loss(logits, torch.tensor([[[3]]]), meanings, 0)
    assert loss.item() == pytest.approx(-np.log(0.2 + 0.5 * credit))


def test_a_set_with_no_background_may_have_painted_over_what_it_does_not_label(tmp_path):
    for name, classes in (("coarse", "sky\nroad"), ("fine", "road\nperson")):
        (write_pairs(tmp_path / name, {"a": BLOCK}) / "classes.txt").write_text(classes)
    coarse, fine = pooled([read_dataset(tmp_path / name) for name in ("coarse", "fine")])
    meanings = Meanings(coarse.samples + fine.samples, coarse.classes, 0.7)
    road = meanings.lookup(coarse.samples[0])[1]
    assert meanings.credit[road].tolist() == pytest.approx([0, 1, 0.7])
    assert meanings.drawn_as[road] == 1


def street_crops(folder, **settings):
    """Of photos in which a car is a speck beside a hedge."""
    for index in range(3):
        save(folder / f"{index}.jpg", np.full((256, 256, 3), 110 + index, np.uint8))
        corners = {"road": (0, 255), "hedge": (0, 30), "car": (200, 212)}
        shapes = [shape(name, points=[(a, a), (b, b)]) for name, (a, b) in corners.items()]
        write_labelme(folder / f"{index}.json", shapes, image=False)
    dataset = read_dataset(folder)
    classes = [replace(c, role="green" if c.name == "hedge" else None) for c in dataset.classes]
    card = Card(
        architecture=Architecture(name="quick"), classes=classes, scale=Scale(short_side=256)
    )
    crops = Crops(Scenes([dataset.samples], card, 2**30), Recipe(crop=64, **settings), card, 0)
    pixels, ids, _ = map(np.stack, zip(*(crops[index] for index in range(150)), strict=True))
    return pixels, {entry.name: ids == entry.id for entry in classes}


def test_rare_classes_can_be_shown_more_often(tmp_path):
    plain, favoured = (street_crops(tmp_path, rare_chance=chance)[1]["car"] for chance in (0, 1))
    assert favoured.sum() > 2 * plain.sum() > 0


def test_a_generated_lawn_lies_in_the_foreground_and_has_the_green_class(tmp_path):
    pixels, masks = street_crops(tmp_path, lawn_chance=1)
    assert masks["hedge"][:, -1].all()
    assert masks["hedge"][:, 0].mean() < 0.1
    assert (pixels[:, -1, :, 1] > pixels[:, -1, :, 2]).mean() > 0.99
