import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scenes import ROOF, write, write_dataset
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.data import DataLoader

import mansard
from mansard import MansardError
from mansard.classes import BUILDINGS, SegmentClass
from mansard.datasets.reading import read_dataset
from mansard.models.folder import open_folder
from mansard.runtimes.openvino_cpu import OpenVinoPredictor
from mansard.runtimes.pytorch import TorchPredictor, network_of
from mansard.training import stepping
from mansard.training.crops import Crops
from mansard.training.losses import segmentation_loss
from mansard.training.recipe import Recipe, load_recipe, recipe_names
from mansard.training.run import Run
from mansard.training.scenes import Scenes
from mansard.training.starting import starting_network

TINY = """
width = 16
window = 64
overlap = 16
crop = 64
batch = 4
steps = 60
learning_rate = 3e-3
patch_chance = 0.5
plain_chance = 0.1
optics_chance = 0.3
"""
RESNET = 'backbone = "timm/resnet10t"\npretrained = false\ndlef = false\ndetail = 8\n'


@pytest.fixture(scope="module")
def setup(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    (folder / "tiny.toml").write_text(TINY)
    (folder / "resnet.toml").write_text(TINY + RESNET + "compact = true\n")
    write_dataset(folder / "town")
    return folder


def train(setup, output, recipe="tiny", **options):
    recipe = recipe and setup / f"{recipe}.toml"
    return mansard.train(setup / "town", output, recipe=recipe, device="cpu", **options)


@pytest.fixture(scope="module")
def trained(setup):
    return train(setup, setup / "model")


def test_it_learns_and_writes_a_model_that_scores_as_its_card_says(setup, trained, tmp_path):
    card = json.loads((trained.model / "model.json").read_text())
    scores = mansard.evaluate(setup / "town", tmp_path, model=trained.model, split="val").scores
    assert scores.classes["building"].iou > 0.7
    assert card["validation"]["miou"] == pytest.approx(scores.miou, abs=0.002)
    assert card["scale"]["metres_per_pixel"] == 1
    assert card["recipe"]["learning_rate"] == 3e-3

    board = EventAccumulator(str(Run(trained.model).logs)).Reload()
    assert [event.step for event in board.Scalars("train/loss")] == list(range(1, 61))
    assert max(board.Scalars("val/miou"), key=lambda event: event.value).step == trained.best_step


def test_the_onnx_file_matches_pytorch_at_another_size_and_names_no_path(trained):
    model = open_folder(trained.model)
    window = np.random.default_rng(0).integers(256, size=(1, 160, 160, 3), dtype="uint8")
    exact = model.card.model_copy(update={"bfloat16": False})
    exported = OpenVinoPredictor(trained.model / "model.onnx", exact, 160)(window)
    expected = TorchPredictor(network_of(model), model.card, "cpu")(window)
    np.testing.assert_allclose(exported, expected, atol=1e-4)
    assert b"site-packages" not in (trained.model / "model.onnx").read_bytes()


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(setup, trained, tmp_path):
    def interrupt(done, status):
        if done > 0.9:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(setup, tmp_path, progress=interrupt)
    assert 0 < Run(tmp_path).load()[0].step < 60
    assert not (tmp_path / "model.json").exists()
    with pytest.raises(MansardError, match="--resume"):
        train(setup, tmp_path)
    with pytest.raises(MansardError, match="other seed"):
        train(setup, tmp_path, resume=True, seed=1)

    train(setup, tmp_path, resume=True)
    resumed, unbroken = (Run(folder).load()[1]["network"] for folder in (tmp_path, trained.model))
    torch.testing.assert_close(resumed, unbroken, atol=0, rtol=0)


def test_minutes_end_a_run_and_a_compact_model_stores_its_weights_once(setup, tmp_path):
    result = train(setup, tmp_path, "resnet", minutes=1e-5)
    assert result.steps == 1
    weights = tmp_path / "weights.safetensors"
    assert (tmp_path / "model.onnx").stat().st_size < 0.1 * weights.stat().st_size
    assert load_file(weights)["classifier.weight"].dtype == torch.float16


def test_a_step_that_is_not_finite_changes_nothing_and_many_stop_the_run(
    setup, tmp_path, monkeypatch
):
    steps, normalise = iter(range(100)), stepping.normalise
    monkeypatch.setattr(
        stepping, "normalise", lambda *a: normalise(*a) * (1 if next(steps) in (0, 2) else np.nan)
    )
    with pytest.raises(MansardError, match="not finite 20 times"):
        train(setup, tmp_path, "resnet")
    tally, states = Run(tmp_path).load()
    assert (tally.step, tally.skipped) == (23, 21)
    assert all(tensor.isfinite().all() for tensor in states["network"].values())


def test_starting_from_a_model_keeps_its_network_and_matches_classes_by_name(trained):
    start = open_folder(trained.model)
    classes = (BUILDINGS[0], SegmentClass(1, "pool", (0, 0, 9)), SegmentClass(2, "Building", ROOF))
    network = starting_network(start.card.model_copy(update={"classes": classes}), start, False)
    images = torch.randn(1, 3, 64, 64)
    torch.testing.assert_close(network.eval()(images)[:, [0, 2]], network_of(start)(images))


def test_a_start_with_another_backbone_is_refused(setup, trained, tmp_path):
    with pytest.raises(MansardError, match="another backbone"):
        train(setup, tmp_path, "resnet", from_=trained.model)


def test_neither_a_model_nor_other_files_are_written_over(setup, trained):
    with pytest.raises(MansardError, match="--overwrite"):
        train(setup, trained.model)
    with pytest.raises(MansardError, match="other files"):
        train(setup, setup / "town", overwrite=True)


def test_labels_without_a_building_are_refused(setup, tmp_path):
    town = shutil.copytree(setup / "town", tmp_path / "town")
    for label in (town / "train_labels").iterdir():
        write(label, np.zeros((1, 128, 128), "uint8"))
    with pytest.raises(MansardError, match="no building pixel"):
        mansard.train(town, tmp_path / "model", recipe=setup / "tiny.toml")


def crops_of(setup, card, memory=2**30, **settings):
    scenes = Scenes([read_dataset(setup / "town").split("train")], card, memory)
    return Crops(scenes, Recipe(**settings), card, seed=0)


@pytest.mark.parametrize(
    "own",
    [
        {"crop": 64},
        {"crop": 192},
        {"crop": 96, "tilt": 40, "tumble_chance": 0.5, "mix_chance": 0.5},
    ],
)
def test_crops_keep_labels_on_their_pixels_and_ignore_no_data(setup, red_roofs, own):
    card = open_folder(red_roofs).card
    settings = own | {"zoom": 1.3, "quarter_turns": True, "patch_chance": 0.5}
    held, windowed = (crops_of(setup, card, memory, **settings) for memory in (2**30, 0))
    images, ids, _ = (np.stack(part) for part in zip(*(held[i] for i in range(20)), strict=True))
    assert np.array_equal(images[7], windowed[7][0])
    assert set(np.unique(ids)) == {0, 1, 255}
    assert ((images[..., 0] > 145) == (ids == 1))[ids != 255].mean() > 0.995
    assert np.median(images[ids == 255]) == 128


def test_spawned_workers_give_the_same_crops(setup, red_roofs):
    crops = crops_of(setup, open_folder(red_roofs).card, 0, crop=64, colour_chance=1)
    expected = crops[3][0]
    loader = DataLoader(crops, sampler=[3], num_workers=1, multiprocessing_context="spawn")
    assert np.array_equal(next(iter(loader))[0][0], expected)


def test_ignored_pixels_never_touch_the_loss():
    logits = torch.randn(2, 3, 8, 8, requires_grad=True)
    ids = torch.randint(3, (2, 8, 8), dtype=torch.uint8)
    ids[0], plain = 255, torch.eye(256, 3, dtype=torch.bool)
    expected = torch.nn.functional.cross_entropy(logits, ids.long(), ignore_index=255)
    torch.testing.assert_close(segmentation_loss(logits, ids, plain, 0), expected)
    segmentation_loss(logits, ids, plain, 1).backward()
    assert not logits.grad[0].any()
    assert logits.grad[1].all()
    assert segmentation_loss(logits, torch.full_like(ids, 255), plain, 1) == 0


def test_built_in_recipes_load_and_the_papers_is_the_default_of_each_key():
    recipes = {name: load_recipe(name) for name in recipe_names()}
    assert recipes["c-asegformer"] == Recipe(backbone="mit-b0", width=256)
    assert recipes["segformer"] == Recipe(network="segformer", backbone="mit-b0", width=256)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("stpes = 3", "stpes"),
        ("", "empty"),
        ("crop = 100", "multiple of 32"),
        ("overlap = 500", "overlap of 500"),
        ("learning_rate = 0,001", "line 1"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
)
def test_a_fault_in_a_recipe_is_named(tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(MansardError, match=rf"mine\.toml.*{cause}"):
        load_recipe(tmp_path / "mine.toml")
