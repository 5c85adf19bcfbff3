"""The geometry of views and of shares."""

import warnings

import numpy as np
import pytest
from labels import save, texture
from numpy.testing import assert_allclose
from panoramas import (
    BUILDING,
    CAR,
    COLOURS,
    SKY,
    STREET_SHARES,
    VEGETATION,
    angles,
    band,
    save_panorama,
    street,
)
from PIL import Image

import mansard
from mansard import MansardError
from mansard.street.blending import Blender, covering_views
from mansard.street.sphere import Sphere

SIDES = ("front", "right", "back", "left")
WHOLE = {"FullPanoWidthPixels": 8000, "FullPanoHeightPixels": 4000}


def shares(result, index=0):
    return list(result.viewpoints[index].shares.values())


def mask_of(result, name="a"):
    return np.asarray(Image.open(result.path / "masks" / f"{name}.png"))


def views_of(path, size=128):
    result = mansard.views(path, path.with_suffix(""), size=size)
    assert [file.name for file in result.files] == [f"{path.stem}_{side}.jpg" for side in SIDES]
    return np.stack([np.asarray(Image.open(file), int) for file in result.files])


def test_views_look_front_right_back_and_left_with_no_line_at_the_seam(tmp_path):
    bearing, elevation = angles()
    ids = np.where(
        elevation > np.degrees(np.arctan(0.5)), CAR, np.rint(bearing / 90).astype(int) % 4 % 3
    )
    views = views_of(save_panorama(tmp_path / "a.jpg", ids))
    assert_allclose(
        views[:, 70:, 8:-8],
        np.broadcast_to(COLOURS[[0, 1, 2, 0], None, None], (4, 58, 112, 3)),
        atol=12,
    )
    assert (views[:, :, 64].max(2) < 100).sum(1).tolist() == [32] * 4


def test_views_are_anti_aliased(tmp_path):
    stripes = np.zeros((2048, 4096, 3), np.uint8)
    stripes[:, ::3] = 255
    assert np.ptp(views_of(save(tmp_path / "a.png", stripes))) < 50


@pytest.mark.parametrize(("pitch", "roll"), [(20, 0), (0, -15), (-12, 25)])
def test_a_tilted_panorama_is_levelled(tmp_path, survey, pitch, roll):
    tilted = street(pitch=pitch, roll=roll)
    path = save_panorama(tmp_path / "a.jpg", tilted, PosePitchDegrees=pitch, PoseRollDegrees=roll)
    assert np.abs(views_of(path) - views_of(save_panorama(tmp_path / "b.jpg", street()))).mean() < 2
    result = survey(path)
    assert_allclose(shares(result), STREET_SHARES, atol=0.005)
    expected = np.where(angles(pitch=pitch, roll=roll)[1] < -45, 255, tilted)
    assert (mask_of(result) == expected).mean() > 0.99


def test_shares_are_solid_angles_and_the_nadir_is_left_out(tmp_path, survey):
    path = save_panorama(tmp_path / "a.jpg", street())
    result = survey(path)
    assert_allclose(shares(result), STREET_SHARES, atol=0.003)
    point = result.viewpoints[0]
    assert (point.green_view, point.sky_view) == tuple(shares(result)[1:3])
    assert point.sky_view_factor == pytest.approx(np.cos(np.radians(30)) ** 2, abs=0.005)
    assert (mask_of(result)[384:] == 255).all()
    assert shares(survey(path, nadir=90))[CAR] == pytest.approx(band(-90, -50) / 2, abs=0.003)
    assert shares(survey(path, nadir=0))[SKY] == pytest.approx(0.5, abs=0.003)


@pytest.mark.parametrize("shift", [100, 128, 511])
def test_rolling_a_panorama_only_rolls_the_result(tmp_path, survey, shift):
    plain = survey(save_panorama(tmp_path / "a.jpg", street()))
    assert (mask_of(plain)[175:250, [0, -1]] == BUILDING).all()
    rolled = survey(save_panorama(tmp_path / "b.jpg", np.roll(street(), shift, 1)))
    assert (mask_of(rolled, "b") == np.roll(mask_of(plain), shift, 1)).mean() > 0.997
    assert_allclose(shares(rolled), shares(plain), atol=0.002)


@pytest.mark.parametrize("field", [50, 63, 80, 90, 110])
@pytest.mark.parametrize("nadir", [45, 60, 90])
def test_views_cover_all_that_is_measured(field, nadir):
    views = covering_views(field, nadir)
    ids = Blender(views, 8, (180, 360)).classify([np.ones((1, 8, 8), "float32")] * len(views), 255)
    assert not ids[np.degrees(Sphere().latitudes(180)) > -nadir].any()


def test_four_views_count_pixels(tmp_path, survey):
    path = save_panorama(tmp_path / "a.jpg", street())
    counted = np.bincount(views_of(path, 256).argmax(3).ravel(), minlength=4) / (4 * 256**2)
    result = survey(path, four_views=True)
    assert_allclose(shares(result), counted, atol=0.003)
    assert (mask_of(result)[:120] == 255).all()
    assert result.viewpoints[0].sky_view_factor is None


def test_an_excluded_class_counts_nowhere(tmp_path, survey):
    result = survey(save_panorama(tmp_path / "a.jpg", street()), exclude=["Sky", "transient"])
    assert_allclose(
        shares(result), [*STREET_SHARES[:2] / STREET_SHARES[:2].sum(), 0, 0], atol=0.003
    )
    assert set(np.unique(mask_of(result))) == {BUILDING, VEGETATION, 255}
    with pytest.raises(MansardError, match="classes are building, vegetation"):
        survey(tmp_path, exclude="people")


@pytest.mark.parametrize("left", [0, 6000])
def test_a_partial_panorama_with_stale_sizes_counts_only_what_was_photographed(
    tmp_path, survey, left
):
    part = np.roll(street(), -left * 1024 // 8000, 1)[128:320, :512]
    crop = {"CroppedAreaImageWidthPixels": 4000, "CroppedAreaImageHeightPixels": 1500}
    place = {"CroppedAreaLeftPixels": left, "CroppedAreaTopPixels": 1000}
    result = survey(save_panorama(tmp_path / "a.jpg", part, **WHOLE, **crop, **place))
    seen = band(-22.5, 45)
    assert shares(result)[SKY] == pytest.approx(band(30, 45) / seen, abs=0.005)
    assert shares(result)[BUILDING] == pytest.approx(
        band(0, 30) * (0.5 if left else 0.25) / seen, abs=0.005
    )
    assert (mask_of(result) == part).mean() > 0.99
    assert result.viewpoints[0].sky_view_factor is None


def test_tags_that_do_not_fit_a_cropped_file_are_refused(tmp_path, survey):
    crop = {"CroppedAreaImageWidthPixels": 8000, "CroppedAreaImageHeightPixels": 4000}
    path = save_panorama(
        tmp_path / "a.jpg", street()[:, :600], ProjectionType="equirectangular", **WHOLE, **crop
    )
    with pytest.raises(MansardError, match=r"a\.jpg.*--projection"):
        survey(path)


def test_the_projection_is_printed_and_can_be_overridden(tmp_path, survey, command, primaries):
    noise = np.random.default_rng(0).integers(0, 60, (256, 512, 3))
    ramp = (noise + np.linspace(0, 190, 512)[:, None]).astype("uint8")
    save(tmp_path / "in" / "flat.png", ramp)
    path = save_panorama(tmp_path / "in" / "round.jpg", street())
    printed = command("survey", path.parent, "-o", tmp_path / "out", "--model", primaries).stderr
    assert "flat (2:1, but its sides do not meet): flat.png" in printed
    assert "equirectangular (2:1, with no GPano tags): round.jpg" in printed
    assert shares(survey(path, projection="flat"))[SKY] == pytest.approx(1 / 3, abs=0.005)
    assert (
        survey(path.with_name("flat.png"), projection="equirectangular")
        .viewpoints[0]
        .sky_view_factor
    )


@pytest.mark.parametrize("size", [(15_520, 7_760), (33_000, 1_100)])
def test_huge_panoramas_work_with_no_warning(tmp_path, survey, size):
    image = Image.new("RGB", size, tuple(COLOURS[VEGETATION]))
    image.paste(tuple(COLOURS[SKY]), (0, 0, size[0], size[1] // 2))
    image.save(tmp_path / "a.jpg")
    with warnings.catch_warnings(action="error"):
        result = survey(tmp_path / "a.jpg", projection="equirectangular")
        mansard.views(tmp_path / "a.jpg", tmp_path / "views", projection="equirectangular")
    assert shares(result)[SKY] == pytest.approx(
        1 / band(-45, 90) if size[1] > 2000 else 0.5, abs=0.01
    )
    assert mask_of(result).shape[1] == 4096


def test_views_skip_an_ordinary_photo_and_replace_nothing(tmp_path, command):
    save_panorama(tmp_path / "north" / "a.jpg")
    save(tmp_path / "b.jpg", texture())
    words = ("views", tmp_path, "-o", tmp_path / "views", "--size", 32)
    first = command(*words)
    assert (first.exit_code, "b.jpg is flat" in first.stderr) == (1, True)
    assert (tmp_path / "views" / "north" / "a_left.jpg").exists()
    assert "--overwrite" in command(*words).stderr
    assert "4 views" in command(*words, "--overwrite").stdout
