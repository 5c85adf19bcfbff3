import json
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import rasterio.features
import shapely
from labels import shape, write_polygons
from scenes import read_layer

from mansard.aerial.synthetic import make_suburb
from mansard.labelling import sam
from mansard.networks import published
from mansard.runtimes.loading import open_model
from mansard.runtimes.pytorch import network_of
from mansard.street import synthetic


def commands_of(page):
    text = (Path(__file__).parents[1] / "docs" / page).read_text(encoding="utf-8")
    return re.findall(r"^((?:mansard|labelme) .*)", text, re.MULTILINE)


def test_fine_tuning_on_a_town_improves_the_model(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    Path("town").mkdir()
    suburb = make_suburb(blocks=(5, 3), seed=2)
    suburb.image[:] = 255 - suburb.image  # a town unlike any that the bundled model knows
    suburb.save(Path("town/ortho.tif"))
    with rasterio.open("town/ortho.tif") as raster:
        crs, (west, south, east, north) = raster.crs.to_wkt(), raster.bounds
        roofs = rasterio.features.shapes(suburb.buildings, suburb.buildings, 4, raster.transform)
    write_polygons(Path("town/buildings.gpkg"), [shapely.geometry.shape(r) for r, _ in roofs], crs)
    write_polygons(Path("training-area.gpkg"), [shapely.box(west, south, east - 150, north)], crs)
    write_polygons(Path("test-area.gpkg"), [shapely.box(east - 150, south, east, north)], crs)

    lines = commands_of("fine-tuning.md")
    assert len(lines) == 4
    for line in lines:
        result = command(*line.replace("--minutes 5", "--steps 60").split()[1:])
        assert result.exit_code == 0, result.stderr

    before = json.loads(Path("compared/scores.json").read_bytes())
    (after,) = before["others"]
    assert after["classes"]["building"]["iou"] > before["classes"]["building"]["iou"]
    assert len(read_layer("footprints.gpkg").polygons) > 0.8 * suburb.count


def correct(folder):
    """What a user does in Labelme: rename the buildings of the first few views, and box a thing."""
    for row in (folder / "ranking.csv").read_text().splitlines()[1:6]:
        path = folder / row.split(",")[1]
        document = json.loads(path.read_text().replace("industrial building", "modern building"))
        document["shapes"].append(shape("facility", points=[[9, 9], [40, 40]]))
        path.write_text(json.dumps(document))


def test_panoramas_become_a_model_and_a_survey_in_the_users_classes(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    # The suite downloads nothing: DINOv2 comes from the bundled model, and SAM fills each box.
    backbone = network_of(open_model("street")).backbone.state_dict()
    monkeypatch.setattr(published, "published_weights", lambda *_: backbone)
    sight = SimpleNamespace(shape=(2048, 2048), find=lambda *_: np.ones((2048, 2048), bool))
    monkeypatch.setattr(sam, "Sam", lambda *_: SimpleNamespace(look_at=lambda _: sight))
    monkeypatch.setattr(synthetic, "STOPS", (30, 74))
    Path("photos").mkdir()
    synthetic.write_street(Path("photos"))

    lines = commands_of("your-own-model.md")
    assert len(lines) == 7
    for program, *words in map(str.split, lines):
        if program == "labelme":
            correct(Path(words[0]))
        else:
            result = command(*words, *(["--steps", 12] if words[0] == "train" else []))
            assert result.exit_code == 0, result.stderr

    (first, _) = json.loads(Path("site/points.geojson").read_bytes())["features"]
    assert first["properties"]["source"] != "model"
    assert (
        first["properties"]["modern building"] > 0.15 > first["properties"]["industrial building"]
    )
