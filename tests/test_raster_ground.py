"""Pixel sizes, coordinate systems and transforms."""

import cv2
import numpy as np
import pytest
import shapely
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.features import rasterize
from rasterio.transform import from_origin
from rasterio.warp import calculate_default_transform, reproject
from scenes import HOUSE_AREAS, HOUSES, ORIGIN, UTM, iou, paint, roofs, write

import mansard
from mansard import MansardError
from mansard.imagery.raster import Raster
from mansard.models.folder import open_folder
from mansard.models.scene import Scene

TRUTH = roofs()
RGB = paint(TRUTH)
PLACE = from_origin(*ORIGIN, 1, 1)
FEET = "+proj=tmerc +lat_0=59 +lon_0=15 +ellps=GRS80 +units=us-ft"
CUSTOM = "+proj=laea +lat_0=58 +lon_0=13 +ellps=WGS84"


def built_ground(transform=PLACE):
    boxes = [shapely.box(left, top, right, bottom) for top, left, bottom, right in HOUSES]
    return shapely.affinity.affine_transform(shapely.union_all(boxes), transform.to_shapely())


def overlap(polygons, expected):
    found = shapely.union_all(polygons)
    return (found & expected).area / (found | expected).area


@pytest.mark.parametrize("size", [0.05, 0.3, 0.5, 2])
def test_pixels_are_resampled_to_the_model_and_the_mask_keeps_the_grid(tmp_path, find, size):
    truth = cv2.resize(TRUTH.view("uint8"), None, None, 1 / size, 1 / size, cv2.INTER_NEAREST_EXACT)
    layer, mask = find(write(tmp_path / "in.tif", paint(truth), size))
    assert iou(mask == 1, truth == 1) > 0.97
    assert sorted(layer.columns["area_m2"]) == pytest.approx(HOUSE_AREAS, rel=0.03)
    assert overlap(layer.polygons, built_ground()) > 0.97


def test_too_coarse_is_refused_with_both_figures(tmp_path, find):
    with pytest.raises(MansardError, match="pixels of 10 m, too coarse for a model of 1 m"):
        find(write(tmp_path / "in.tif", RGB, 10))


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", FEET, CUSTOM, "EPSG:4807"])
def test_any_crs_gives_square_pixels_true_areas_and_the_right_place(tmp_path, find, red_roofs, crs):
    bounds = (ORIGIN[0], ORIGIN[1] - 130, ORIGIN[0] + 150, ORIGIN[1])
    transform, width, height = calculate_default_transform(UTM, crs, 600, 520, *bounds)
    warped = np.zeros((3, height, width), "uint8")
    reproject(RGB, warped, PLACE, src_crs=UTM, dst_transform=transform, dst_crs=crs)
    path = write(tmp_path / "in.tif", warped, crs=crs, transform=transform, nodata=0)

    with Raster(path) as raster:
        assert Scene(raster, open_folder(red_roofs).card).shape == pytest.approx((130, 150), abs=6)
    layer, _ = find(path, min_area=400)
    assert sorted(layer.columns["area_m2"]) == pytest.approx(HOUSE_AREAS[1:], rel=0.03)
    layer, _ = find(path)
    assert CRS.from_user_input(layer.crs) == CRS.from_user_input(crs)
    assert (
        iou(rasterize(layer.polygons, (height, width), transform=transform) > 0, warped[0] > 128)
        > 0.95
    )


@pytest.mark.parametrize("turn", [Affine.rotation(30), Affine.scale(1, -1), Affine.scale(-1, 1)])
def test_rotated_and_mirrored_transforms(tmp_path, find, turn):
    layer, _ = find(write(tmp_path / "in.tif", RGB, transform=PLACE @ turn))
    assert overlap(layer.polygons, built_ground(PLACE @ turn)) > 0.9999
    assert sorted(layer.columns["area_m2"]) == pytest.approx(HOUSE_AREAS, rel=0.001)


def test_a_site_grid_is_measured_in_its_own_units(tmp_path, find):
    site = 'LOCAL_CS["site",UNIT["foot",0.3048],AXIS["X",EAST],AXIS["Y",NORTH]]'
    layer, _ = find(write(tmp_path / "in.tif", RGB, 1 / 0.3048, crs=site))
    assert sorted(layer.columns["area_m2"]) == pytest.approx(HOUSE_AREAS)


@pytest.mark.parametrize("name", ["in.png", "in.jpg", "in.tif"])
def test_no_georeference_asks_for_gsd_and_gives_pixel_coordinates(tmp_path, find, red_roofs, name):
    raster = write(tmp_path / name, RGB, crs=None, transform=None)
    with pytest.raises(MansardError, match=r"no georeference.*--gsd"):
        find(raster)
    layer, _ = find(raster, gsd=0.5)
    assert layer.crs is None
    assert overlap(layer.polygons, built_ground(Affine.identity())) > 0.97
    assert sorted(4 * layer.columns["area_m2"]) == pytest.approx(HOUSE_AREAS, rel=0.03)
    with pytest.raises(MansardError, match="GeoJSON holds longitude"):
        mansard.footprints(raster, tmp_path / "out.geojson", model=red_roofs, gsd=0.5)


def test_a_world_file_places_the_polygons_but_does_not_say_its_units(tmp_path, find):
    raster = write(tmp_path / "in.png", RGB, crs=None, transform=None)
    raster.with_suffix(".pgw").write_text(f"1\n0\n0\n-1\n{ORIGIN[0] + 0.5}\n{ORIGIN[1] - 0.5}\n")
    with pytest.raises(MansardError, match=r"no CRS.*--gsd"):
        find(raster)
    assert overlap(find(raster, gsd=1)[0].polygons, built_ground()) == 1


def test_a_crs_outranks_gsd(tmp_path, red_roofs):
    raster = write(tmp_path / "in.tif", RGB)
    result = mansard.footprints(raster, tmp_path / "out.gpkg", model=red_roofs, gsd=0.3)
    assert "1 m by its CRS" in result.reading
    assert result.area_m2 == pytest.approx(sum(HOUSE_AREAS), rel=0.001)


@pytest.mark.parametrize(
    ("profile", "cause"),
    [
        ({"crs": "EPSG:4326"}, "do not fit its CRS"),
        ({"transform": PLACE @ Affine.shear(20)}, "skewed by 20°"),
        ({"crs": "EPSG:4326", "transform": from_origin(0, 70, 0.2, 0.2)}, "vary in size"),
        ({"transform": None, "gcps": [GroundControlPoint(0, 0, *ORIGIN)]}, "control points"),
    ],
)
def test_a_georeference_that_cannot_be_trusted_is_refused(tmp_path, find, profile, cause):
    with pytest.raises(MansardError, match=cause):
        find(write(tmp_path / "in.tif", RGB, **profile))
