import json
import re
from pathlib import Path

import rasterio.features
import shapely
from labels import write_polygons
from scenes import read_layer

from mansard.aerial.synthetic import make_suburb

TUTORIAL = Path(__file__).parents[1] / "docs" / "fine-tuning.md"


def test_the_tutorials_commands_run_and_improve_the_model(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    Path("town").mkdir()
    suburb = make_suburb(blocks=(5, 3), seed=2)
    suburb.save(Path("town/ortho.tif"))
    with rasterio.open("town/ortho.tif") as raster:
        crs, (west, south, east, north) = raster.crs.to_wkt(), raster.bounds
        roofs = rasterio.features.shapes(suburb.buildings, suburb.buildings, 4, raster.transform)
    write_polygons(Path("town/buildings.gpkg"), [shapely.geometry.shape(r) for r, _ in roofs], crs)
    write_polygons(Path("training-area.gpkg"), [shapely.box(west, south, east - 150, north)], crs)
    write_polygons(Path("test-area.gpkg"), [shapely.box(east - 150, south, east, north)], crs)

    lines = re.findall(r"^mansard (.*)", TUTORIAL.read_text(encoding="utf-8"), re.MULTILINE)
    assert len(lines) == 5
    for line in lines:
        result = command(*line.replace("--minutes 5", "--steps 60").split())
        assert result.exit_code == 0, result.stderr

    before, after = (
        json.loads(Path(name, "scores.json").read_bytes()) for name in ("before", "after")
    )
    assert after["classes"]["building"]["iou"] > before["classes"]["building"]["iou"]
    assert len(read_layer("footprints.gpkg").polygons) > 0.8 * suburb.count
