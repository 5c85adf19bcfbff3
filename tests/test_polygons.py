import cv2
import numpy as np
import pytest
import shapely
from rasterio.features import rasterize

from mansard.aerial.joining import Joiner
from mansard.aerial.regions import Regions, find_regions
from mansard.aerial.tracing import trace
from mansard.runtimes.segmenting import Tile
from mansard.tiling import Box


def noise(seed, shape=(41, 53)):
    random = np.random.default_rng(seed)
    return random.random(shape) < random.uniform(0.2, 0.85)


@pytest.mark.parametrize("seed", range(30))
def test_outlines_are_valid_and_exact_even_where_pixels_touch_by_corners(seed):
    mask = noise(seed)
    labels, polygons = trace(mask, 0, 0)
    assert shapely.is_valid(polygons).all()
    drawn = rasterize(zip(polygons, range(1, len(polygons) + 1), strict=True), mask.shape)
    assert np.array_equal(drawn, labels)
    assert shapely.area(polygons).sum() == mask.sum()


def test_a_courtyard_is_a_hole_and_a_house_within_it_is_its_own_polygon():
    mask = np.zeros((20, 20), bool)
    mask[2:18, 2:18] = True
    mask[5:15, 5:15] = False
    mask[8:11, 8:11] = True
    _, (block, house) = trace(mask, 100, 200)
    assert block.equals(shapely.box(202, 102, 218, 118) - shapely.box(205, 105, 215, 115))
    assert house.equals(shapely.box(208, 108, 211, 111))
    assert len(house.exterior.coords) == 5


@pytest.mark.parametrize("seed", range(12))
def test_tiles_join_into_the_polygons_of_the_whole_mask(seed):
    mask = noise(seed)
    confidence = np.random.default_rng(seed).random(mask.shape, np.float32)
    joiner, found = Joiner(mask.shape), []
    for block in Box(0, 0, *mask.shape).split(24, 22):
        for box in block.split(8, 11):
            tile = Tile(box, mask[box.slices].astype("uint8"), confidence[box.slices])
            inner, rim = find_regions(tile, 1)
            found += [inner, joiner.add(box, rim)]
    polygons, means = Regions.of(found).polygons, Regions.of(found).confidence

    count, labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    assert len(polygons) == count - 1
    assert shapely.is_valid(polygons).all()
    for polygon, mean in zip(polygons, means, strict=True):
        inside = rasterize([polygon], mask.shape) > 0
        assert np.array_equal(inside, labels == labels[inside][0])
        assert mean == pytest.approx(confidence[inside].mean(), abs=1e-5)
