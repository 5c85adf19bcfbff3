"""Sizes, data types, bands, no-data and file formats."""

import numpy as np
import pytest
import rasterio.shutil
import shapely
from scenes import GRASS, HOUSE_AREAS, ROOF, iou, paint, read_layer, roofs, write

import mansard
from mansard import MansardError
from mansard.imagery import gdal
from mansard.runtimes import segmenting
from mansard.runtimes.openvino_cpu import OpenVinoPredictor

TRUTH = roofs()
RGB = paint(TRUTH)
FULL = np.full((1, *TRUTH.shape), 255, np.uint8)


@pytest.mark.parametrize("shape", [(1, 1), (5, 300), (63, 65), (300, 2100)])
def test_every_pixel_of_any_size_is_predicted(tmp_path, find, shape):
    truth = np.random.default_rng(0).random(shape) < 0.02
    layer, mask = find(write(tmp_path / "in.tif", paint(truth)), min_area=0, raw=True)
    assert np.array_equal(mask, truth)
    assert shapely.area(layer.polygons).sum() == truth.sum()


@pytest.mark.parametrize("size", [1, 0.5])
def test_a_building_across_windows_tiles_and_panels_is_one_polygon(
    tmp_path, find, monkeypatch, size
):
    monkeypatch.setattr(segmenting, "BLOCK_SCORES", 1)
    truth = roofs((300, 4200), [(240, 1900, 280, 4150)])
    layer, mask = find(write(tmp_path / "in.tif", paint(truth), size))
    assert iou(mask == 1, truth) > 0.999
    assert len(layer.polygons) == 1


def test_a_strip_400000_px_wide(tmp_path, find):
    houses = [(2, left, 9, left + 30) for left in range(2040, 400_000, 10_240)]
    truth = roofs((12, 400_000), houses)
    layer, mask = find(write(tmp_path / "in.tif", paint(truth), compress="deflate"), window=128)
    assert np.array_equal(mask, truth)
    assert len(layer.polygons) == len(houses)


@pytest.mark.parametrize("name", ["striped.tif", "scanlines.png"])
def test_strips_too_wide_for_the_cache_give_the_same_result(tmp_path, find, monkeypatch, name):
    truth = np.tile(TRUTH, (4, 8))
    valid = np.ones_like(truth)
    valid[:, 300:400] = False
    raster = write(tmp_path / name, paint(truth), valid=valid)
    monkeypatch.setattr(gdal, "CACHE_BYTES", 200_000)
    assert np.array_equal(find(raster)[1], np.where(valid, truth, 255))


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"),
    [
        ("uint16", 8, 0),
        ("uint16", 257, 0),
        ("int16", 20, -900),
        ("float32", 1 / 255, 0),
        ("float64", 9, 50),
    ],
)
def test_other_types_get_one_stretch_for_the_whole_raster(tmp_path, find, dtype, gain, offset):
    # Half is plain noisy ground, which a stretch for each window would turn into roofs.
    truth = np.hstack([TRUTH, np.zeros_like(TRUTH)])
    values = paint(truth) + np.random.default_rng(0).uniform(0, 20, (3, *truth.shape))
    _, mask = find(write(tmp_path / "in.tif", (values * gain + offset).astype(dtype)))
    assert np.array_equal(mask, truth)


def test_an_untagged_collar_does_not_spoil_the_stretch(tmp_path, find):
    values = RGB.astype("int16")
    values[:, 120:] = -9999
    assert np.array_equal(find(write(tmp_path / "in.tif", values))[1], TRUTH)


@pytest.mark.parametrize("size", [1, 0.5])
@pytest.mark.parametrize("name", ["in.tif", "in.png"])
def test_a_palette_is_read_as_its_colours(tmp_path, find, name, size):
    indexes = np.where(TRUTH, 0, 200).astype("uint8")
    indexes[120:] = 7
    palette = {0: ROOF, 7: ROOF, 200: GRASS}
    _, mask = find(write(tmp_path / name, indexes[None], size, palette=palette, nodata=7))
    assert iou(mask == 1, TRUTH) > 0.99
    assert np.array_equal(mask == 255, indexes == 7)


@pytest.mark.parametrize(
    ("bands", "profile", "options", "said"),
    [
        (RGB[:1], {}, {}, "band 1 as grey"),
        (RGB, {"photometric": "minisblack"}, {}, "bands 1,2,3"),
        (RGB[::-1], {"tags": ["blue", "green", "red"]}, {}, "bands 3,2,1"),
        (RGB[::-1], {"names": ["Blue", "Green", "Red"]}, {}, "bands 3,2,1"),
        (RGB[::-1], {}, {"bands": [3, 2, 1]}, "bands 3,2,1"),
        (np.vstack([RGB, FULL]), {}, {}, "bands 1,2,3"),
        (np.vstack([RGB, FULL * 0]), {"photometric": "rgb"}, {}, "bands 1,2,3"),
        (np.vstack([RGB, FULL * 0]), {"names": ["red", "green", "blue", "NIR"]}, {}, "1,2,3"),
        (np.vstack([RGB[1:], RGB[::-1], RGB]), {}, {"bands": [5, 4, 3]}, "bands 5,4,3"),
    ],
)
def test_bands_are_chosen_and_named(tmp_path, red_roofs, bands, profile, options, said):
    raster = write(tmp_path / "in.tif", bands, **profile)
    result = mansard.footprints(raster, tmp_path / "out.gpkg", model=red_roofs, **options)
    assert said in result.reading
    assert sorted(shapely.area(read_layer(result.path).polygons)) == HOUSE_AREAS


@pytest.mark.parametrize("count", [2, 4, 8])
def test_untagged_bands_are_refused_with_the_way_to_choose(tmp_path, find, count):
    raster = write(tmp_path / "in.tif", np.ones((count, 40, 40), "uint16"))
    with pytest.raises(MansardError, match=rf"in\.tif has {count} bands.*--bands"):
        find(raster)
    with pytest.raises(MansardError, match="does not fit"):
        find(raster, bands=[1, 2, 9])


def with_no_data(kind, valid):
    """Bands and a profile in which the invalid pixels look like roofs."""
    alpha = FULL * valid
    # GDAL resamples floats without their alpha, so one cell along its edge is a mixture.
    well_inside = np.roll(~valid, (6, 6), (0, 1)) & ~valid
    return {
        "value": (np.where(valid, RGB, 255).astype("uint8"), {"nodata": 255}),
        "float value": (np.where(valid, RGB, 3e38).astype("float32"), {"nodata": 3e38}),
        "nan": (np.where(valid, RGB, np.nan).astype("float32"), {}),
        "tagged nan": (np.where(valid, RGB, np.nan), {"nodata": np.nan}),
        "alpha": (np.vstack([paint(TRUTH | ~valid), alpha]), {}),
        "float alpha": (
            np.vstack([paint(TRUTH | well_inside), alpha]).astype("float32"),
            {"tags": ["red", "green", "blue", "alpha"]},
        ),
        "mask": (paint(TRUTH | ~valid), {"valid": valid}),
    }[kind]


@pytest.mark.parametrize("size", [1, 0.3, 1.5])
@pytest.mark.parametrize(
    "kind", ["value", "float value", "nan", "tagged nan", "alpha", "float alpha", "mask"]
)
def test_nothing_is_found_in_no_data(tmp_path, find, kind, size):
    valid = np.ones_like(TRUTH)
    valid[41:, 71:] = False
    bands, profile = with_no_data(kind, valid)
    layer, mask = find(write(tmp_path / "in.tif", bands, size, **profile), min_area=0, raw=True)
    assert np.array_equal(mask == 255, ~valid)
    assert iou(mask == 1, TRUTH & valid) > 0.95
    assert shapely.area(layer.polygons).sum() == pytest.approx((mask == 1).sum() * size**2)


def test_scattered_nan_does_not_erase_fine_imagery(tmp_path, find):
    truth = np.kron(TRUTH, np.ones((4, 4), bool))
    valid = np.random.default_rng(0).random(truth.shape) > 0.2
    values = np.where(valid, paint(truth), np.nan).astype("float32")
    assert iou(find(write(tmp_path / "in.tif", values, 0.25))[1] == 1, truth & valid) > 0.97


def test_one_band_at_the_no_data_value_is_still_data(tmp_path, find):
    bands = RGB.copy()
    bands[2] = 0
    assert np.array_equal(find(write(tmp_path / "in.tif", bands, nodata=0))[1], TRUTH)


def test_windows_of_no_data_never_reach_the_network(tmp_path, find, monkeypatch):
    calls, predict = [], OpenVinoPredictor.__call__
    monkeypatch.setattr(OpenVinoPredictor, "__call__", lambda *a: calls.append(1) or predict(*a))
    valid = roofs((400, 400), [(0, 0, 20, 20)])
    find(write(tmp_path / "in.tif", paint(valid), valid=valid))
    assert len(calls) == 1


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("nodata", [0, None])
def test_nothing_to_find_gives_an_empty_layer_with_the_columns(tmp_path, find, dtype, nodata):
    layer, mask = find(write(tmp_path / "in.tif", np.zeros((3, 70, 70), dtype), nodata=nodata))
    assert len(layer.polygons) == 0
    assert list(layer.columns) == ["id", "class", "area_m2", "confidence"]
    assert (mask == (0 if nodata is None else 255)).all()


@pytest.mark.parametrize(
    ("name", "driver"),
    [("a.vrt", "VRT"), ("a.tif", "COG"), ("a.jp2", "JP2OpenJPEG"), ("a.jpg", "JPEG")],
)
def test_formats_are_read_as_gdal_reads_them(tmp_path, find, name, driver):
    rasterio.shutil.copy(write(tmp_path / "in.tif", RGB), tmp_path / name, driver=driver)
    assert iou(find(tmp_path / name)[1] == 1, TRUTH) > 0.98


@pytest.mark.parametrize("name", ["in.tif", "in.png", "in.jpg", "in.jp2"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.7])
def test_a_truncated_file_is_refused(tmp_path, find, name, kept):
    noise = np.random.default_rng(0).integers(256, size=(3, 300, 300), dtype="uint8")
    raster = write(tmp_path / name, noise)
    raster.write_bytes(raster.read_bytes()[: int(raster.stat().st_size * kept)])
    with pytest.raises(MansardError, match=name):
        find(raster)
    assert not list(tmp_path.glob("out/*"))


def test_a_vrt_that_has_lost_its_tile_is_refused(tmp_path, find):
    tile = write(tmp_path / "tile.tif", RGB)
    rasterio.shutil.copy(tile, tmp_path / "mosaic.vrt", driver="VRT")
    tile.unlink()
    with pytest.raises(MansardError, match=r"tile\.tif"):
        find(tmp_path / "mosaic.vrt")


def test_a_size_past_the_limit_is_refused(tmp_path, find):
    band = '<VRTRasterBand dataType="Byte" band="1"/>'
    raster = tmp_path / "huge.vrt"
    raster.write_text(f'<VRTDataset rasterXSize="9000000" rasterYSize="9">{band}</VRTDataset>')
    with pytest.raises(MansardError, match="4,000,000 px a side"):
        find(raster)
