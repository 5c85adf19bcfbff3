import numpy as np
import pytest
import shapely
from labels import contents, ground_boxes, read, write_polygons
from numpy.testing import assert_array_equal
from pyproj import Transformer
from scenes import HOUSES, UTM, paint, roofs, write

import mansard
from mansard import MansardError
from mansard.datasets.reading import read_dataset
from mansard.datasets.splitting import for_training

BLOCKS = [(0, 0, 130, 150), (800, 800, 900, 900)]
FAR_HOUSE = (820, 820, 850, 860)


@pytest.fixture
def city(tmp_path):
    """Two labelled blocks of a large raster, and a house between them that nobody drew."""
    houses = [*HOUSES, FAR_HOUSE]
    write(tmp_path / "city" / "a.tif", paint(roofs((1000, 1000), [*houses, (150, 160, 180, 190)])))
    write_polygons(tmp_path / "city" / "drawn.gpkg", ground_boxes(houses))
    return tmp_path / "city"


@pytest.mark.parametrize(
    ("name", "crs"), [("a.geojson", "EPSG:4326"), ("b.shp", "EPSG:3857"), ("c.gpkg", UTM)]
)
def test_labels_are_reprojected_onto_the_raster(tmp_path, name, crs):
    raster = write(tmp_path / "town.tif", paint(roofs()))
    project = Transformer.from_crs(UTM, crs, always_xy=True).transform
    polygons = shapely.transform(ground_boxes(HOUSES), project, interleaved=False)
    for given in (write_polygons(tmp_path / name, polygons, crs), raster, tmp_path):
        names, masks = read(given)
        assert names == ["background", "building"]
        assert_array_equal(masks["town"], roofs())


@pytest.mark.parametrize("boxes", [[(5000, 5000, 5020, 5020)], []])
def test_labels_that_miss_the_raster_are_an_error(tmp_path, boxes):
    write(tmp_path / "town.tif", paint(roofs()))
    write_polygons(tmp_path / "drawn.gpkg", ground_boxes(boxes))
    with pytest.raises(MansardError, match=r"drawn\.gpkg.*miss the raster"):
        read_dataset(tmp_path)


def test_a_column_gives_the_classes(tmp_path):
    write(tmp_path / "town.tif", paint(roofs()))
    kinds = np.array(["shed", "House", "house", "pool"], object)
    write_polygons(tmp_path / "drawn.gpkg", ground_boxes(HOUSES), kind=kinds)
    (tmp_path / "classes.toml").write_text('column = "kind"\n[merge]\nshed = "house"')
    names, masks = read(tmp_path)
    assert [names[masks["town"][box[:2]]] for box in HOUSES] == ["house"] * 3 + ["pool"]


def test_labels_on_a_few_blocks_ask_for_an_area(city):
    with pytest.raises(MansardError, match=r"drawn\.gpkg reach only .* --area"):
        read_dataset(city)
    assert read(city, area="all")[1]["a"].shape == (1000, 1000)


@pytest.mark.parametrize("where", ["option", "file", "layer"])
def test_only_the_labelled_area_counts(tmp_path, city, red_roofs, where):
    path = {"option": tmp_path / "x.gpkg", "file": city / "area.gpkg", "layer": city / "drawn.gpkg"}
    write_polygons(path[where], ground_boxes(BLOCKS), layer="area")
    area = path[where] if where == "option" else None
    scores = mansard.evaluate(city, tmp_path / "out", model=red_roofs, area=area).scores
    assert scores.miou == 1
    assert np.sum(scores.confusion) == 130 * 150 + 100 * 100


def test_one_scene_is_cut_for_validation_with_no_pixel_in_both(tmp_path):
    write(tmp_path / "town.tif", paint(roofs()).astype("uint16") * 8)
    write_polygons(tmp_path / "town.gpkg", ground_boxes(HOUSES))
    dataset = read_dataset(tmp_path)
    (train,), (val,) = for_training(dataset, seed=0)
    for near, far, whole in zip(*map(contents, (train, val, dataset.samples[0])), strict=True):
        assert_array_equal(np.concatenate([near, far], axis=1), whole)
    assert 0.1 < contents(val)[1].sum() / roofs().sum() < 0.3


def test_a_conversion_keeps_the_area_and_the_pixel_size(tmp_path, city, red_roofs):
    write_polygons(city / "area.gpkg", ground_boxes(BLOCKS))
    assert mansard.dataset_convert(city, tmp_path / "voc").images == 2
    scores = mansard.evaluate(tmp_path / "voc", tmp_path / "out", model=red_roofs).scores
    assert scores.miou > 0.99
    assert np.sum(scores.confusion) == 130 * 150 + 100 * 100
