"""Regularised outlines, and buildings that touch."""

from itertools import pairwise

import numpy as np
import pytest
import shapely
from rasterio.features import rasterize
from scenes import ORIGIN, paint, write
from shapely import affinity

from mansard.aerial.regularising import regularise
from mansard.aerial.tracing import trace
from mansard.training.seams import SEAM, find_seams

ELL = shapely.box(0, 0, 36, 14) | shapely.box(0, 0, 14, 30)
COURT = shapely.box(0, 0, 40, 34) - shapely.box(12, 11, 28, 23)


def placed(shape, degrees=0, at=(60.3, 60.2)):
    turned = affinity.rotate(shape, degrees, "centroid")
    return affinity.translate(turned, at[0] - turned.centroid.x, at[1] - turned.centroid.y)


def redrawn(shape):
    (polygon,) = trace(rasterize([shape], (120, 120)) > 0, 0, 0)[1]
    return regularise(np.array([polygon]))[0][0]


def overlap(one, other):
    return (one & other).area / (one | other).area


def turns(ring):
    steps = np.diff(np.array(ring.coords) @ [1, 1j])
    return np.abs(np.angle(steps / np.roll(steps, 1), deg=True))


def assert_none_overlap(polygons):
    assert shapely.is_valid(polygons).all()
    one, other = shapely.STRtree(polygons).query(polygons, "intersects")
    assert shapely.touches(polygons[one[one < other]], polygons[other[one < other]]).all()


@pytest.mark.parametrize("degrees", [0, 4, 17, 33, 45, 71])
@pytest.mark.parametrize(
    ("shape", "corners"), [(shapely.box(0, 0, 18, 10), 4), (ELL, 6), (COURT, 8)]
)
def test_square_buildings_get_their_own_corners_at_right_angles(shape, corners, degrees):
    found = redrawn(true := placed(shape, degrees))
    angles = np.concatenate([turns(ring) for ring in shapely.get_rings(found)])
    assert angles == pytest.approx([90] * corners, abs=0.01)
    assert overlap(found, true) > 0.9


@pytest.mark.parametrize(
    "shape",
    [
        shapely.Point(0, 0).buffer(12),
        shapely.Point(0, 0).buffer(40),
        shapely.Polygon([(0, 0), (60, 0), (60, 15), (40, 35), (0, 35)]),
        shapely.Polygon([(0, 0), (70, 0), (70, 40), (0, 18)]),
        shapely.Polygon([(0, 0), (50, 0), (25, 43)]),
    ],
)
def test_curves_and_other_angles_are_kept(shape):
    found = redrawn(true := placed(shape, 20))
    assert found.hausdorff_distance(true) < 2.5
    assert overlap(found, true) > 0.93
    assert len(found.exterior.coords) <= min(3 * len(true.exterior.coords), 30)


def test_a_shed_survives(tmp_path, find):
    mask = np.zeros((64, 64), bool)
    mask[10:12, 10:13] = True
    assert shapely.area(find(write(tmp_path / "shed.tif", paint(mask)))[0].polygons) == [6]


@pytest.mark.parametrize("seed", range(3))
def test_any_mask_gives_valid_polygons_clear_of_each_other_and_of_no_data(
    tmp_path, find, blue_seams, small_blocks, seed
):
    random = np.random.default_rng(seed)
    coarse = random.random((2, 50, 75)).repeat(4, 1).repeat(4, 2)
    image = paint(coarse[0] + random.normal(0, 0.15, coarse[0].shape) > 0.6)
    image[2][coarse[1] > 0.8] = 220
    valid = np.add.outer(np.arange(200), np.arange(300)) > 90
    layer, mask = find(write(tmp_path / "noise.tif", image, valid=valid), blue_seams)
    assert_none_overlap(layer.polygons)
    assert shapely.area(layer.polygons).sum() == pytest.approx((mask == 1).sum(), rel=0.12)
    (seen,) = trace(valid, 0, 0)[1]
    ground = affinity.affine_transform(seen, [1, 0, 0, -1, *ORIGIN]).buffer(1e-3)
    assert shapely.contains(ground, layer.polygons).all()


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("degrees", [0, 25, 90])
def test_a_terrace_across_tiles_comes_apart_and_shares_its_walls(
    tmp_path, find, blue_seams, small_blocks, degrees, raw
):
    row = shapely.GeometryCollection([shapely.box(10 * n, 0, 10 * n + 10, 14) for n in range(6)])
    houses = list(placed(row, degrees, (128, 64)).geoms)
    image = paint(rasterize(houses, (140, 260)) > 0)
    walls = [(a.buffer(1) & b.buffer(1)) for a, b in pairwise(houses)]
    image[2][rasterize(walls, image.shape[1:]) > 0] = 220
    polygons = find(write(tmp_path / "row.tif", image), blue_seams, raw=raw)[0].polygons
    assert len(polygons) == 6
    assert_none_overlap(polygons)
    whole = shapely.union_all(polygons)
    assert (whole.geom_type, len(whole.interiors)) == ("Polygon", 0)
    for house in houses:
        true = affinity.affine_transform(house, [1, 0, 0, -1, *ORIGIN])
        assert max(overlap(true, polygon) for polygon in polygons) > 0.8
    if not raw:
        assert shapely.get_num_coordinates(polygons).tolist() == [5] * 6


def test_a_seam_that_stops_short_or_cuts_off_a_sliver_divides_nothing(tmp_path, find, blue_seams):
    mask = np.zeros((64, 64), bool)
    mask[10:30, 10:40] = True
    image = paint(mask)
    image[2, 10:22, 20:22] = image[2, 27, 37:40] = image[2, 27:30, 37] = 220
    assert shapely.area(find(write(tmp_path / "hall.tif", image), blue_seams)[0].polygons) == [600]


def test_each_house_of_a_pair_has_its_own_confidence(tmp_path, find, blue_seams):
    mask = np.zeros((64, 64), bool)
    mask[10:22, 10:34] = True
    image = paint(mask)
    image[0, 10:22, 22:34], image[2, 10:22, 21:23] = 140, 220
    layer, _ = find(write(tmp_path / "pair.tif", image), blue_seams)
    west_to_east = np.argsort(shapely.bounds(layer.polygons)[:, 0])
    assert layer.columns["confidence"][west_to_east] == pytest.approx([0.997, 0.679], abs=0.002)


def test_a_region_that_barely_passes_stays_in_the_mask_alone(tmp_path, find, blue_seams):
    image = paint(np.zeros((64, 64), bool))
    image[0, 5:15, 5:15], image[0, 30:40, 30:42] = 132, 145
    layer, mask = find(write(tmp_path / "faint.tif", image), blue_seams)
    assert (shapely.area(layer.polygons), mask.sum()) == ([120], 220)


def test_training_marks_seams_between_neighbours_and_draws_terraces():
    crop = np.zeros((96, 96, 4), np.uint8)
    crop[40:54, 44:52] = 200, 60, 50, 1
    random = np.random.default_rng(0)
    assert not find_seams(crop, crop[..., 3].copy(), 1, False, random).any()
    seams = find_seams(crop, crop[..., 3].copy(), 1, True, random) == SEAM
    assert (crop[..., 3] == 1).sum() > 1.2 * 112
    assert len(trace(crop[..., 3] == 1, 0, 0)[1]) == 1
    assert len(trace((crop[..., 3] == 1) & ~seams, 0, 0)[1]) > 1
