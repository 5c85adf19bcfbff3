import itertools
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from scenes import read_layer, read_mask, write_dataset

import mansard
from mansard.classes import BUILDINGS
from mansard.cli import cli
from mansard.models.card import Architecture, Card, Normalisation, Scale, Source
from mansard.models.folder import write_card

os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data is not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def red_roofs(tmp_path_factory):
    """A model that calls a pixel a building if its red is over 128, so results are exact."""
    folder = tmp_path_factory.mktemp("models") / "red-roofs"
    folder.mkdir()
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 18]>
        red (float[1, 3, H, W] images) => (float[1, 2, H, W] logits) {
            logits = Conv(images, kernel)
        }""")
    kernel = np.array([[0, 0, 0], [4, 0, 0]], np.float32)[:, :, None, None]
    model.graph.initializer.append(onnx.numpy_helper.from_array(kernel, "kernel"))
    onnx.save(model, folder / "model.onnx")
    card = Card(
        architecture=Architecture(name="red-roofs"),
        classes=BUILDINGS,
        normalisation=Normalisation(mean=(128, 128, 128), std=(64, 64, 64)),
        scale=Scale(metres_per_pixel=1),
        window=64,
        overlap=16,
        training_data=(Source(name="Nothing", terms="Free."),),
    )
    write_card(folder, card)
    return folder


@pytest.fixture
def find(tmp_path, red_roofs):
    """Run `footprints`, and return its layer and its mask."""
    numbers = itertools.count()

    def run(raster, model=red_roofs, **options):
        stem = tmp_path / "out" / str(next(numbers))
        result = mansard.footprints(
            raster, f"{stem}.gpkg", mask=f"{stem}.tif", model=model, device="cpu", **options
        )
        return read_layer(result.path), read_mask(result.mask)

    return run


@pytest.fixture
def dataset(tmp_path):
    return write_dataset(tmp_path / "town")


@pytest.fixture
def command():
    return lambda *words: CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)
