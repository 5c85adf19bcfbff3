"""`footprints` on mosaics, areas, zones and the web, resumed, and on a cluster."""

import csv
import io
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import psutil
import pytest
import rasterio
import shapely
from bs4 import BeautifulSoup
from distributed import LocalCluster
from labels import ground_boxes, write_polygons
from panoramas import save_panorama
from rasterio.transform import from_origin
from scenes import HOUSE_AREAS, ORIGIN, paint, read_layer, read_mask, roofs, write

import mansard
from mansard import MansardError, workers
from mansard.aerial import blocks


def corner(top, left, size=1):
    return from_origin(ORIGIN[0] + left, ORIGIN[1] - top, size, size)


def areas(layer):
    return sorted(shapely.area(layer.polygons).round(2))


def test_tiles_are_one_mosaic_whatever_their_band_order_and_collars(tmp_path, find):
    image, folder = paint(roofs()), tmp_path / "tiles"
    write(folder / "a.tif", image[:, :64, :70])
    write(
        folder / "b.tif",
        image[::-1, :64, 70:],
        transform=corner(0, 70),
        names=("blue", "green", "red"),
    )
    collared = np.pad(image[:, 64:], ((0, 0), (20, 0), (0, 0)))
    write(folder / "deeper" / "c.tif", collared, transform=corner(44, 0), nodata=0)
    (folder / "._a.tif").write_text("litter")
    layer, mask = find(folder)
    assert areas(layer) == HOUSE_AREAS
    assert np.array_equal(mask, roofs())

    # A mask that was left among the tiles is not one of them.
    mansard.footprints(folder / "a.tif", tmp_path / "a.gpkg", mask=folder / "z.tif")
    assert areas(find(folder)[0]) == HOUSE_AREAS


def test_the_ground_between_distant_tiles_is_neither_read_nor_covered(tmp_path, red_roofs):
    near = write(tmp_path / "near.tif", paint(roofs()))
    far = write(tmp_path / "far.tif", paint(roofs()), transform=corner(30_000, 40_000))
    result = mansard.footprints([near, far], tmp_path / "out.gpkg", model=red_roofs)
    assert result.count == 8
    assert read_layer(result.path, "coverage").polygons[0].area == 2 * 130 * 150


def test_plain_tiles_of_two_sizes_leave_no_data_between_them(tmp_path, find):
    image = paint(roofs())
    fine = image[:, :64, 70:].repeat(2, 1).repeat(2, 2)
    tiles = [
        write(tmp_path / "a.tif", image[:, :, :70]),
        write(tmp_path / "b.tif", fine, transform=corner(0, 70, 0.5)),
    ]
    _, mask = find(tiles)
    seen = roofs(houses=[(0, 0, 130, 70), (0, 70, 64, 150)])
    assert np.array_equal(mask[::2, ::2] != 255, seen)
    assert (mask[::2, ::2] == roofs())[seen].mean() > 0.99


def test_tiles_in_two_crs_are_refused(tmp_path, find):
    one = write(tmp_path / "a.tif", paint(roofs()))
    other = write(tmp_path / "b.tif", paint(roofs()), crs="EPSG:32634")
    with pytest.raises(MansardError, match=r"b\.tif has another CRS"):
        find([one, other])


def test_an_area_limits_the_work_and_the_result(tmp_path, find, small_blocks, monkeypatch):
    raster = write(tmp_path / "town.tif", paint(np.tile(roofs(), (5, 5))))
    area = write_polygons(tmp_path / "area.gpkg", ground_boxes([(0, 0, 90, 75)]))
    seen, patch_of = [], blocks.patch_of
    monkeypatch.setattr(blocks, "patch_of", lambda *a: seen.append(a[0].box) or patch_of(*a))
    layer, mask = find(raster, area=area)
    assert areas(layer) == [480, 750]
    assert (mask != 255).sum() == 90 * 75
    assert len(seen) == 2
    elsewhere = write_polygons(tmp_path / "far.gpkg", ground_boxes([(5000, 0, 5090, 75)]))
    with pytest.raises(MansardError, match="no polygon that lies on"):
        find(raster, area=elsewhere)


def test_zones_a_report_probabilities_and_another_crs(tmp_path, red_roofs):
    raster = write(tmp_path / "town.tif", paint(roofs((600, 150))))
    halves = ground_boxes([(0, 0, 130, 75), (0, 75, 130, 300)])
    zones = write_polygons(tmp_path / "wards.gpkg", halves, name=["=west", "<b>east</b>"])
    extras = {"mask": "m.tif", "probability": "p.tif", "report": "r.html"}
    result = mansard.footprints(
        raster,
        tmp_path / "out.gpkg",
        model=red_roofs,
        zones=zones,
        crs="EPSG:3857",
        **{option: tmp_path / name for option, name in extras.items()},
    )
    layer = read_layer(result.path)
    assert layer.crs == "EPSG:3857"
    assert shapely.area(layer.polygons).sum() == pytest.approx(4 * result.area_m2, rel=0.01)
    with (tmp_path / "out_zones.csv").open() as stream:
        west, east = csv.DictReader(stream)
    assert (west["zone"], int(west["count"]) + int(east["count"])) == ("'=west", 4)
    assert float(west["area_m2"]) == pytest.approx(480 + 750, rel=1e-3)
    assert float(east["seen_m2"]) == pytest.approx(130 * 75, rel=1e-3)

    page = BeautifulSoup(result.report.read_bytes(), "html.parser")
    assert "<b>east</b>" in page.find(id="zones").text
    assert page.select_one(".overlays path")["d"].count("M") == 4
    assert np.array_equal(read_mask(result.probability) > 0.5, read_mask(result.mask) == 1)
    with rasterio.open(result.mask) as mask:
        assert mask.overviews(1) == [4]
        assert mask.colormap(1)[1][:3] == (230, 80, 50)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves one COG by ranges on loopback, and notes how many bytes it sent."""
    noise = np.random.default_rng(0).integers(30, size=(3, 1300, 1500), dtype="uint8")
    path = write(
        tmp_path / "cog.tif", paint(np.tile(roofs(), (10, 10))) + noise, driver="COG", blocksize=128
    )
    data, sent = path.read_bytes(), []

    class Ranges(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.answer(io.BytesIO())

        def do_GET(self):
            self.answer(self.wfile)

        def answer(self, body):
            if not self.path.startswith("/town.tif"):
                return self.send_error(404)
            asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
            start, end = map(int, asked.groups()) if asked else (0, len(data))
            part = data[start : end + 1]
            self.send_response(206 if asked else 200)
            self.send_header("Content-Length", str(len(part)))
            self.send_header("Content-Range", f"bytes {start}-{start + len(part) - 1}/{len(data)}")
            self.end_headers()
            sent.append(len(part) * (body is self.wfile))
            return body.write(part)

        def log_message(self, *message):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as httpd:
        threading.Thread(target=httpd.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}", lambda: sum(sent) / len(data)
        httpd.shutdown()


def test_a_cog_is_read_by_ranges_and_its_signature_stays_out_of_the_output(
    tmp_path, server, red_roofs
):
    address, part_sent = server
    area = write_polygons(tmp_path / "area.gpkg", ground_boxes([(0, 0, 130, 150)]))
    url, output = f"{address}/town.tif?signature=secret", tmp_path / "out.gpkg"
    result = mansard.footprints(url, output, model=red_roofs, area=area, report=tmp_path / "r.html")
    assert areas(read_layer(output)) == HOUSE_AREAS
    assert 0 < part_sent() < 0.25
    assert b"secret" not in output.read_bytes() + result.report.read_bytes()
    with pytest.raises(MansardError, match=r"Cannot read gone\.tif") as refusal:
        mansard.footprints(f"{address}/gone.tif?signature=secret", tmp_path / "b.gpkg")
    assert "secret" not in str(refusal.value)


@pytest.fixture
def city(tmp_path):
    image = paint(np.tile(roofs(), (8, 7)))
    image[2, :, ::75] = image[2, :, 74::75] = 220
    return write(tmp_path / "city.tif", image, tiled=True)


def contents(result):
    layer = read_layer(result.path)
    columns = {name: values.tolist() for name, values in layer.columns.items()}
    return shapely.to_wkb(layer.polygons).tolist(), columns, read_mask(result.mask).tobytes()


def test_an_interrupted_run_resumes_unless_an_option_has_changed(
    tmp_path, city, blue_seams, small_blocks, monkeypatch
):
    def run(name, **options):
        outputs = {"output": tmp_path / f"{name}.gpkg", "mask": tmp_path / f"{name}.tif"}
        return mansard.footprints(city, **outputs, model=blue_seams, **options)

    def interrupt(done, status):
        if done > 0.7:
            raise KeyboardInterrupt

    tiles, patch_of = [], blocks.patch_of
    monkeypatch.setattr(blocks, "patch_of", lambda *a: tiles.append(1) or patch_of(*a))
    whole, every = run("whole"), len(tiles)
    for name, options in (("same", {}), ("other", {"threshold": 0.6})):
        with pytest.raises(KeyboardInterrupt):
            run(name, progress=interrupt)
        tiles.clear()
        assert contents(run(name, **options))[0] == contents(whole)[0]
        assert len(tiles) == every if options else 0 < len(tiles) < every / 2
    assert not list(tmp_path.glob(".*"))


def test_two_workers_give_the_local_result_even_if_one_is_killed(
    tmp_path, city, blue_seams, primaries, monkeypatch
):
    # Blocks are cut here and tiles on the workers, so only the blocks can be made small.
    monkeypatch.setattr("mansard.api.footprints.blocks_of", lambda scene, card: _strips(scene))
    tall = write(tmp_path / "tall.tif", np.tile(rasterio.open(city).read()[..., :300], (1, 8, 1)))

    def run(name, **options):
        outputs = {"output": tmp_path / f"{name}.gpkg", "mask": tmp_path / f"{name}.tif"}
        return contents(mansard.footprints(tall, **outputs, model=blue_seams, **options))

    local = run("local")
    assert len(local[0]) > 500
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as cluster:
        address, killed = cluster.scheduler_address, []
        assert run("shared", scheduler=address) == local

        photos = [save_panorama(tmp_path / "site" / f"{n}.jpg") for n in range(3)]
        (tmp_path / "site" / "bad.jpg").write_text("no photo")
        here, there = (
            mansard.survey(photos[0].parent, tmp_path / f"s{n}", model=primaries, scheduler=where)
            for n, where in enumerate((None, address))
        )
        assert (there.viewpoints, there.skipped) == (here.viewpoints, here.skipped)

        def kill_one(done, status):
            if done > 0.2 and not killed:
                killed.append(psutil.Process(cluster.workers[0].pid).kill())

        assert run("hurt", scheduler=address, progress=kill_one) == local
        assert killed

    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.3)
    with pytest.raises(MansardError, match="No Dask scheduler answers"):
        run("late", scheduler=address)


def _strips(scene):
    return blocks.Box(0, 0, *scene.image.shape).split(512, 2048)
