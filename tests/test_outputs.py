"""What `footprints` writes, and what it leaves when it cannot finish."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import rasterio
import shapely
from pyproj import Transformer
from scenes import HOUSE_AREAS, ORIGIN, UTM, paint, read_layer, roofs, write

import mansard
from mansard import MansardError
from mansard.aerial import layers

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


@pytest.fixture
def town(tmp_path):
    return write(tmp_path / "in" / "town.tif", paint(roofs()))


@pytest.mark.parametrize("suffix", [".gpkg", ".fgb", ".shp"])
def test_formats_keep_the_crs_and_the_columns(tmp_path, town, red_roofs, suffix, monkeypatch):
    monkeypatch.setattr(layers, "FLUSH_BYTES", 1)
    result = mansard.footprints(town, tmp_path / f"Häuser 屋{suffix}", model=red_roofs)
    polygons, columns, crs = read_layer(result.path)
    assert crs == UTM
    assert list(columns) == ["id", "class", "area_m2", "confidence"]
    assert sorted(columns["id"]) == [1, 2, 3, 4]
    assert set(columns["class"]) == {"building"}
    assert sorted(shapely.area(polygons)) == HOUSE_AREAS
    assert columns["area_m2"] == pytest.approx(shapely.area(polygons) / 0.9996**2, rel=1e-5)
    assert columns["confidence"] == pytest.approx(1 / (1 + np.exp(-4 * (220 - 128) / 64)), abs=1e-4)


def test_geojson_is_wgs84_with_longitude_first(tmp_path, town, red_roofs):
    path = mansard.footprints(town, tmp_path / "out.geojson", model=red_roofs).path
    collection = json.loads(path.read_text())
    ring = collection["features"][0]["geometry"]["coordinates"][0]
    corner = Transformer.from_crs(UTM, 4326, always_xy=True).transform(500_012, ORIGIN[1] - 10)
    assert "crs" not in collection
    assert np.abs(np.subtract(ring, corner)).sum(axis=1).min() < 1e-8


@pytest.mark.parametrize("suffix", [".geojson", ".fgb", ".shp"])
def test_no_buildings_is_an_empty_file_in_every_format(tmp_path, red_roofs, suffix):
    field = write(tmp_path / "field.tif", paint(roofs(houses=[])))
    result = mansard.footprints(field, tmp_path / f"out{suffix}", model=red_roofs)
    assert len(read_layer(result.path).polygons) == result.count == 0


def test_coverage_is_the_ground_seen_and_the_mask_is_on_the_grid(tmp_path, red_roofs):
    valid = roofs((300, 150), [(0, 0, 280, 100)])
    raster = write(tmp_path / "town.tif", paint(roofs((300, 150))), valid=valid)
    result = mansard.footprints(
        raster, tmp_path / "out.gpkg", mask=tmp_path / "mask.tif", model=red_roofs
    )
    (seen,), columns, _ = read_layer(result.path, "coverage")
    assert seen.equals(shapely.box(ORIGIN[0], ORIGIN[1] - 280, ORIGIN[0] + 100, ORIGIN[1]))
    facts = {name: values[0] for name, values in columns.items()}
    assert facts == {"source": "town.tif", "model": "red-roofs", "terms": "Nothing: Free."}
    with rasterio.open(result.mask) as mask, rasterio.open(raster) as source:
        assert (mask.crs, mask.transform, mask.nodata) == (source.crs, source.transform, 255)


def test_threshold_and_min_area(town, find):
    assert len(find(town, threshold=0.999)[0].polygons) == 0
    assert len(find(town, threshold=0.99)[0].polygons) == 4
    assert sorted(shapely.area(find(town, min_area=500)[0].polygons)) == HOUSE_AREAS[2:]


def test_an_output_is_replaced_only_when_asked_and_an_input_never(tmp_path, town, red_roofs):
    output, journal = tmp_path / "out.gpkg", tmp_path / "out.gpkg-wal"
    output.write_text("old")
    journal.write_text("old")
    with pytest.raises(MansardError, match="--overwrite"):
        mansard.footprints(town, output, model=red_roofs)
    with pytest.raises(MansardError, match="is an input"):
        mansard.footprints(town, output, mask=town, model=red_roofs, overwrite=True)
    assert output.read_text() == "old"
    assert mansard.footprints(town, output, model=red_roofs, overwrite=True).count == 4
    assert not journal.exists()


def test_two_runs_cannot_write_one_output(tmp_path, town, red_roofs):
    output = tmp_path / "out.gpkg"

    def start_another(done, status):
        with pytest.raises(MansardError, match="Another run"):
            mansard.footprints(town, output, model=red_roofs)

    mansard.footprints(town, output, model=red_roofs, progress=start_another)
    assert len(read_layer(output).polygons) == 4


def rerun_over_old_outputs(tmp_path, raster, model, name="out.gpkg", **options):
    folder = tmp_path / "out"
    folder.mkdir()
    for old in (name, "mask.tif"):
        (folder / old).write_text("old")
    words = [sys.executable, "-m", "mansard", "footprints", raster, "--model", model, "--overwrite"]
    words += ["-o", folder / name, "--mask", folder / "mask.tif", "--device", "cpu"]
    return folder, subprocess.Popen(words, stderr=subprocess.PIPE, text=True, **options)


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_an_interrupted_run_leaves_the_old_outputs(tmp_path, town, red_roofs, name):
    large = write(tmp_path / "large.tif", paint(np.tile(roofs(), (40, 40))), compress="lzw")
    folder, process = rerun_over_old_outputs(
        tmp_path,
        large,
        red_roofs,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    while process.poll() is None and not list(folder.glob(".*/*/mask.tif")):
        time.sleep(0.01)
    process.send_signal(signal.Signals[name])
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode != 0
    assert [path.read_text() for path in folder.glob("[!.]*")] == ["old", "old"]

    # Only a kill that cannot be caught leaves hidden drafts, and the next run clears them.
    assert bool(list(folder.glob(".*"))) == (name == "SIGKILL")
    mansard.footprints(
        town, folder / "out.gpkg", mask=folder / "mask.tif", model=red_roofs, overwrite=True
    )
    assert not list(folder.glob(".*"))


@posix_only
@pytest.mark.parametrize(
    ("name", "limit"), [("out.gpkg", 4_000), ("out.gpkg", 200_000), ("out.geojson", 2_000_000)]
)
def test_a_full_disk_is_a_refusal_and_leaves_the_old_outputs(tmp_path, red_roofs, name, limit):
    import resource

    raster = write(tmp_path / "in.tif", paint(np.tile(roofs((8, 8), [(0, 0, 3, 3)]), (90, 90))))
    folder, process = rerun_over_old_outputs(
        tmp_path,
        raster,
        red_roofs,
        name,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    messages = process.communicate(timeout=60)[1]
    assert process.returncode == 2, messages
    assert "Cannot write" in messages
    assert [path.read_text() for path in folder.iterdir()] == ["old", "old"]
