import itertools
import os
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from panoramas import NAMES
from scenes import read_layer, read_mask, write_dataset

import mansard
from mansard.classes import BUILDINGS, named_classes
from mansard.cli import cli
from mansard.models.card import Architecture, Card, Normalisation, Scale, Source
from mansard.models.folder import write_card
from mansard.runtimes import segmenting

os.environ["HF_HUB_OFFLINE"] = "1"
ASSETS = tempfile.TemporaryDirectory()
os.environ["HF_ASSETS_CACHE"] = ASSETS.name


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data is not beside the checkout")
    return folder


def write_pointwise(folder, kernel, classes, scale, window, seams=None):
    """A model whose scores are a sum of each pixel's own colours, so that results are exact."""
    output, node = (
        (", float[1, 1, H, W] seams", "seams = Conv(images, seam)") if seams else ("", "")
    )
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 18]>
        colours (float[1, 3, H, W] images) => (float[1, {len(classes)}, H, W] logits{output}) {{
            logits = Conv(images, kernel)
            {node}
        }}""")
    for name, rows in ({"kernel": kernel} | ({"seam": [seams]} if seams else {})).items():
        weights = np.array(rows, np.float32)[:, :, None, None]
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(model, folder / "model.onnx")
    card = Card(
        architecture=Architecture(name="pointwise", options={"seams": bool(seams)}),
        classes=classes,
        normalisation=Normalisation(mean=(128, 128, 128), std=(64, 64, 64)),
        scale=scale,
        window=window,
        overlap=16,
        training_data=(Source(name="Nothing", terms="Free."),),
    )
    write_card(folder, card)
    return folder


@pytest.fixture(scope="session")
def red_roofs(tmp_path_factory):
    """A pixel is a building if its red is over 128."""
    folder = tmp_path_factory.mktemp("models") / "red-roofs"
    folder.mkdir()
    return write_pointwise(folder, [[0, 0, 0], [4, 0, 0]], BUILDINGS, Scale(metres_per_pixel=1), 64)


@pytest.fixture(scope="session")
def blue_seams(tmp_path_factory):
    """As `red_roofs`, and a pixel is a seam if its blue is over 128."""
    folder, scale = tmp_path_factory.mktemp("blue-seams"), Scale(metres_per_pixel=1)
    return write_pointwise(folder, [[0, 0, 0], [4, 0, 0]], BUILDINGS, scale, 64, [0, 0, 4])


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(segmenting, "BLOCK_SCORES", 1)
    monkeypatch.setattr(segmenting, "TILE", (64, 128))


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


@pytest.fixture(scope="session")
def primaries(tmp_path_factory):
    """A model of photos: red is building, green is vegetation, blue is sky, and black is car."""
    kernel = np.vstack([4 * np.eye(3), -np.ones(3)])
    classes, scale = named_classes(NAMES), Scale(short_side=192)
    return write_pointwise(tmp_path_factory.mktemp("primaries"), kernel, classes, scale, 192)


@pytest.fixture
def survey(tmp_path, primaries):
    numbers = itertools.count()
    return lambda paths, **options: mansard.survey(
        paths, tmp_path / ".out" / str(next(numbers)), model=primaries, device="cpu", **options
    )
