"""The photos that a survey takes, and the files that it writes."""

import csv
import json
import os
import shutil

import numpy as np
import pillow_heif
import pytest
from labels import save, write_polygons
from panoramas import COLOURS, NAMES, SKY, save_panorama
from PIL import Image
from playwright.sync_api import sync_playwright
from rasterio.transform import from_origin
from scenes import write
from shapely import box

import mansard
from mansard import MansardError
from mansard.street import measuring

UPRIGHT = np.repeat(np.repeat(np.uint8([[2, 2, 0], [1, 3, 0]]), 96, 0), 96, 1)
# What to do to an upright photo, so that each EXIF orientation puts it back.
STORED = {1: None, 2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def only_mask(result):
    (path,) = (result.path / "masks").iterdir()
    return np.asarray(Image.open(path))


def assert_upright(result, expected=UPRIGHT):
    assert (only_mask(result) == expected).mean() > 0.98
    counts = np.bincount(expected.ravel(), minlength=4) / expected.size
    assert list(result.shares.values()) == pytest.approx(counts, abs=0.01)


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("name", ["a.JPG", "a.png", "a.tif"])
def test_every_orientation_gives_the_upright_result(tmp_path, survey, orientation, name):
    image, exif = Image.fromarray(COLOURS[UPRIGHT]), Image.Exif()
    exif[0x0112] = orientation
    stored = image if orientation == 1 else image.transpose(STORED[orientation])
    stored.save(tmp_path / name, exif=exif)
    assert_upright(survey(tmp_path))


@pytest.mark.parametrize(
    ("name", "mode"), [("a.jpg", "CMYK"), ("a.png", "RGBA"), ("a.png", "P"), ("a.webp", "RGB")]
)
def test_other_colour_modes_give_the_rgb_result(tmp_path, survey, name, mode):
    Image.fromarray(COLOURS[UPRIGHT]).convert(mode, palette=Image.Palette.ADAPTIVE).save(
        tmp_path / name
    )
    assert_upright(survey(tmp_path))


def test_heic_gives_the_upright_result(tmp_path, survey):
    exif = Image.Exif()
    exif[0x0112] = 6
    stored = Image.fromarray(np.rot90(COLOURS[UPRIGHT]))
    pillow_heif.from_bytes("RGB", stored.size, stored.tobytes()).save(
        tmp_path / "a.HEIC", exif=exif.tobytes(), quality=95
    )
    assert_upright(survey(tmp_path))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_16_bits_and_grey_give_the_8_bit_rgb_result(tmp_path, survey, name):
    colour = COLOURS[UPRIGHT].transpose(2, 0, 1) * np.uint16(257)
    assert_upright(survey(write(tmp_path / name, colour, photometric="rgb")))
    grey = COLOURS[UPRIGHT][..., 0]
    expected = only_mask(survey(save(tmp_path / "rgb" / name, np.dstack([grey] * 3))))
    assert len(np.unique(expected)) == 2
    for pixels in (grey, grey * np.uint16(257)):
        assert_upright(survey(save(tmp_path / "grey" / name, pixels)), expected)


def test_tables_and_points(tmp_path, survey):
    save_panorama(tmp_path / "in" / "=a.jpg", gps=(-33.5, -70.25), PoseHeadingDegrees=-90)
    save_panorama(tmp_path / "in" / "no fix.jpg", gps=(0, 0))
    save_panorama(tmp_path / "in" / "north.jpg", gps=(51.5, 0.125))
    save(tmp_path / "in" / "东" / "photo.png", COLOURS[UPRIGHT])
    result = survey(tmp_path / "in")

    rows = rows_of(result.path / "composition.csv")
    images = ["'=a.jpg", "no fix.jpg", "north.jpg", "东/photo.png"]
    assert [(row["image"], row["class"]) for row in rows] == [(i, n) for i in images for n in NAMES]
    assert sum(float(row["share"]) for row in rows) == pytest.approx(4, abs=1e-4)
    south, north = json.loads((result.path / "points.geojson").read_bytes())["features"]
    assert south["geometry"]["coordinates"] == [-70.25, -33.5]
    assert north["geometry"]["coordinates"] == [0.125, 51.5]
    assert (south["properties"]["heading"], north["properties"]["heading"]) == (270, None)
    assert south["properties"]["sky"] == float(rows[SKY]["share"])
    assert [row["latitude"] for row in rows_of(result.path / "viewpoints.csv")] == [
        "-33.5",
        "",
        "51.5",
        "",
    ]


def test_one_corrupt_photo_is_named_and_the_rest_finish_under_names_of_their_own(
    tmp_path, command, primaries
):
    names = ["x/a.jpg", "y/a.jpg", "b.jpg", "b.png", *(f"many/{n}.jpg" for n in range(30))]
    for name in names:
        save(tmp_path / name, COLOURS[UPRIGHT])
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "b.jpg").read_bytes()[:1500])
    for litter in ("._b.jpg", "Thumbs.db"):
        (tmp_path / litter).write_text("litter")
    words = ("survey", tmp_path, "-o", tmp_path / "site", "--model", primaries)
    result = command(*words)
    assert (result.exit_code, result.stderr.count("Skipped"), "cut.jpg" in result.stderr) == (
        1,
        1,
        True,
    )
    masks = {
        path.relative_to(tmp_path / "site/masks").as_posix()
        for path in tmp_path.glob("site/masks/**/*.png")
    }
    assert len(masks) == len(names)
    assert {"x/a.png", "y/a.png", "b.jpg.png", "b.png.png"} < masks
    assert command(*words).exit_code == 2
    assert f"{len(names)} viewpoints" in command(*words, "--overwrite").stdout


def test_two_folders_given_with_equal_names_stay_apart(tmp_path, survey):
    folders = [save_panorama(tmp_path / day / "a.jpg").parent for day in ("monday", "friday")]
    assert [point.image for point in survey(folders).viewpoints] == ["monday/a.jpg", "friday/a.jpg"]


def test_an_interrupted_run_goes_on_only_with_the_same_inputs_and_options(
    tmp_path, primaries, monkeypatch
):
    paths = [save(tmp_path / "in" / f"{n}.png", COLOURS[UPRIGHT]) for n in range(4)]
    measured, measure = [], measuring.Measurer.__call__
    monkeypatch.setattr(
        measuring.Measurer, "__call__", lambda *a: measured.append(a[1].name) or measure(*a)
    )

    def run(interrupt=False, **options):
        def progress(done, status):
            if interrupt and done == 1:
                raise KeyboardInterrupt

        measured.clear()
        return mansard.survey(
            tmp_path / "in", tmp_path / "out", model=primaries, progress=progress, **options
        )

    for options in ({"exclude": "car"}, {}):
        with pytest.raises(KeyboardInterrupt):
            run(interrupt=True, **options)
        assert len(measured) == 4
    assert not (tmp_path / "out" / "composition.csv").exists()
    save(paths[2], COLOURS[np.full_like(UPRIGHT, SKY)])
    assert run().viewpoints[2].sky_view == 1
    assert measured == ["2.png"]
    assert not list((tmp_path / "out").glob(".*"))


def test_a_users_masks_are_not_taken_for_the_output(tmp_path, primaries):
    save(tmp_path / "masks" / "mine.png")
    with pytest.raises(MansardError, match="is an input"):
        mansard.survey(tmp_path, tmp_path, model=primaries, overwrite=True)


@pytest.fixture
def walk(tmp_path):
    """Three photos going north along 15° E, the first all sky, and zones over two and none."""
    save_panorama(tmp_path / "walk" / "a &lt; b.jpg", np.full((64, 128), SKY), gps=(60, 15))
    for step in (1, 2):
        save_panorama(
            tmp_path / "walk" / f"{step}.jpg", gps=(60 + step / 1000, 15), PoseHeadingDegrees=90
        )
    zones = [box(499_900, 6_651_350, 500_100, 6_651_580), box(0, 0, 1, 1)]
    names = np.array(["<img src=x onerror=alert(1)>", "=far"], object)
    return tmp_path / "walk", write_polygons(tmp_path / "zones.gpkg", zones, name=names)


def test_zones_have_the_mean_of_their_viewpoints(walk, survey):
    photos, zones = walk
    result = survey(photos, zones=zones)
    inside, outside = result.zones
    assert (inside.viewpoints, outside.viewpoints) == (2, 0)
    assert inside.shares["sky"] == pytest.approx((1 + result.viewpoints[0].sky_view) / 2)
    assert rows_of(result.path / "zones.csv")[-1] == {
        "zone": "'=far",
        "class": "car",
        "share": "",
        "viewpoints": "0",
    }


def test_a_basemap_that_is_elsewhere_is_refused_before_any_work(walk, survey, tmp_path):
    with pytest.raises(MansardError, match=r"plan\.tif shows nothing"):
        survey(walk[0], basemap=write(tmp_path / "plan.tif", np.zeros((3, 9, 9), "uint8")))
    assert not (tmp_path / ".out").exists()


@pytest.mark.parametrize("kind", ["raster", "vector"])
def test_the_page_in_a_browser(walk, survey, tmp_path, kind):
    browser_path = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    )
    if not browser_path:
        pytest.skip("there is no Chromium")
    photos, zones = walk
    # Magenta south of the second photo, and yellow north of it.
    plan = np.full((3, 600, 600), 255, "uint8")
    plan[1, 300:], plan[2, :300] = 0, 0
    raster = write(tmp_path / "plan.tif", plan, transform=from_origin(499_700, 6_651_822, 1, 1))
    result = survey(photos, zones=zones, basemap=raster if kind == "raster" else zones)

    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=browser_path) as browser,
    ):
        page, events = browser.new_page(), []
        page.on("request", lambda request: events.append(request.url))
        for event in ("dialog", "pageerror", "console"):
            page.on(event, lambda happening: events.append(str(happening)))
        page.goto(result.report.as_uri())
        assert events == [result.report.as_uri()]
        assert (
            page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6
        )
        assert "<img src=x" in page.inner_text("#zones")
        assert "a &lt; b.jpg" in page.inner_text("#view-3")
        assert all(name in page.inner_text("#legend") for name in NAMES)

        page.locator("svg").screenshot(path=tmp_path / "map.png")
        middle, north, south = (point.bounding_box()["y"] for point in page.locator(".point").all())
        assert north < middle < south
        page.locator(".point").nth(1).click()
        assert page.url.endswith("#view-2")
        page.mouse.move(0, 0)
        assert page.locator("#view-1 .tinted").is_visible()
        page.check("#photos")
        assert page.locator("#view-1 .plain").is_visible()

    drawn = np.asarray(Image.open(tmp_path / "map.png").convert("RGB"), int)
    above, below = (drawn[len(drawn) // 2 + step, drawn.shape[1] // 2 - 70] for step in (-12, 12))
    expected = [(255, 255, 0), (255, 0, 255)] if kind == "raster" else [(217, 213, 205)] * 2
    np.testing.assert_allclose([above, below], expected, atol=12)
