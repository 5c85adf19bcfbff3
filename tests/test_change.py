import csv
import json

import numpy as np
import pytest
import shapely
from bs4 import BeautifulSoup
from labels import ground_boxes, write_polygons
from panoramas import SKY, VEGETATION, save_panorama, street
from pyproj import Transformer
from scenes import UTM, paint, read_layer, roofs, write

import mansard
from mansard import MansardError

TOWN = [(30 * r + 5, 30 * c + 5, 30 * r + 17, 30 * c + 15 + r) for r in range(5) for c in range(5)]


def kinds(result):
    layer = read_layer(result.path)
    return {kind: layer.polygons[layer.columns["change"] == kind] for kind in result.counts}


@pytest.mark.parametrize("shift", [0, 2, 4])
def test_planted_changes_are_found_in_a_misregistered_cadastre(tmp_path, shift):
    added, extension = (160, 5, 170, 17), (17, 5, 27, 15)
    top, left, bottom, right = TOWN[7]
    in_two = [(top, left, top + 6, right), (top + 6, left, bottom, right)]
    later = ground_boxes([*TOWN[2:7], *in_two, *TOWN[8:], added])
    later.append(shapely.union_all(ground_boxes([TOWN[0], extension])))
    to_degrees = Transformer.from_crs(UTM, 4326, always_xy=True).transform
    earlier = shapely.transform(
        ground_boxes(TOWN), lambda x, y: to_degrees(x + shift, y), interleaved=False
    )
    result = mansard.change(
        write_polygons(tmp_path / "cadastre.geojson", earlier, "EPSG:4326"),
        write_polygons(tmp_path / "now.gpkg", later),
        tmp_path / "changes.gpkg",
    )
    assert result.counts == {"new": 1, "demolished": 1, "altered": 1, "unchanged": 24}
    found = kinds(result)
    assert found["new"][0].hausdorff_distance(later[-2]) < 0.01
    assert found["altered"][0].hausdorff_distance(later[-1]) < 0.01
    assert found["demolished"][0].hausdorff_distance(ground_boxes(TOWN)[1]) == pytest.approx(
        shift, abs=0.01
    )
    assert f"{shift:.1f} m east" in result.report.read_text()


def test_nothing_is_said_of_ground_that_either_run_did_not_see(tmp_path, red_roofs):
    def mapped(name, houses, seen):
        raster = write(
            tmp_path / f"{name}.tif",
            paint(roofs((160, 160), houses)),
            valid=roofs((160, 160), [seen]),
        )
        return mansard.footprints(raster, tmp_path / f"{name}.gpkg", model=red_roofs).path

    # Each edge of no-data runs through a column of houses.
    before = mapped("before", TOWN, (0, 0, 160, 130))
    after = mapped("after", TOWN[:12] + TOWN[13:], (0, 40, 160, 160))
    result = mansard.change(before, after, tmp_path / "out")
    assert result.counts == {"new": 0, "demolished": 1, "altered": 0, "unchanged": 19}
    assert result.report == tmp_path / "out" / "report.html"
    with pytest.raises(MansardError, match="--overwrite"):
        mansard.change(before, after, tmp_path / "out")


def test_an_unsure_building_is_no_change_and_an_empty_field_can_be_built_on(tmp_path):
    field = write_polygons(tmp_path / "field.gpkg", [])
    built = write_polygons(
        tmp_path / "built.gpkg", ground_boxes(TOWN[:3]), confidence=[0.9, 0.95, 0.55]
    )
    assert mansard.change(field, built, tmp_path / "a.fgb").counts["new"] == 2
    assert mansard.change(built, field, tmp_path / "b.geojson").counts["demolished"] == 2


def test_layers_of_different_ground_are_refused(tmp_path):
    here = write_polygons(tmp_path / "here.gpkg", ground_boxes(TOWN))
    there = write_polygons(tmp_path / "there.gpkg", ground_boxes(TOWN), "EPSG:32634")
    with pytest.raises(MansardError, match="different ground"):
        mansard.change(here, there, tmp_path / "out.gpkg")


def test_viewpoints_pair_by_position_and_else_by_name(tmp_path, survey, command):
    greener = np.where(street(256) == SKY, VEGETATION, street(256))
    for path, ids, place in [
        ("2020/1.jpg", None, (50, 8)),
        ("2020/2.jpg", None, (50.01, 8)),
        ("2020/=yard.jpg", None, None),
        ("2024/2.jpg", greener, (50.00003, 8)),
        ("2024/1.jpg", None, (50.02, 8)),
        ("2024/=yard.jpeg", None, None),
    ]:
        save_panorama(tmp_path / path, ids, place)
    before, after = survey(tmp_path / "2020"), survey(tmp_path / "2024")
    assert command("change", before.path, after.path, "-o", tmp_path / "out").exit_code == 0
    with (tmp_path / "out" / "changes.csv").open() as stream:
        sky = {(r["before"], r["after"]): r for r in csv.DictReader(stream) if r["class"] == "sky"}
    assert sky.keys() == {("1.jpg", "2.jpg"), ("'=yard.jpg", "'=yard.jpeg")}
    assert float(sky["1.jpg", "2.jpg"]["change"]) == pytest.approx(-before.shares["sky"], abs=0.002)
    assert float(sky["1.jpg", "2.jpg"]["distance_m"]) == pytest.approx(3.3, abs=0.1)
    assert len(json.loads((tmp_path / "out" / "points.geojson").read_text())["features"]) == 1
    page = BeautifulSoup((tmp_path / "out" / "report.html").read_bytes(), "html.parser")
    assert "In one survey only" in page.text
    with pytest.raises(MansardError, match="holds a survey"):
        mansard.change(before.path, after.path, after.path, overwrite=True)
