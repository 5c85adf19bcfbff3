"""Boundary scores against their oracles, the diagnosis of planted faults, and the page."""

import csv
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import shapely
from bs4 import BeautifulSoup
from labels import ground_boxes, save, write_pairs, write_polygons
from medpy.metric import binary
from panoramas import COLOURS, NAMES
from pyproj import Transformer
from rasterio.transform import from_origin
from rasterio.warp import calculate_default_transform, reproject
from scenes import HOUSES, ORIGIN, UTM, paint, roofs, write, write_dataset
from scipy import ndimage, stats
from sklearn import metrics

import mansard
from mansard import MansardError
from mansard.datasets.reading import read_dataset
from mansard.models import folder as folders
from mansard.scoring import images, predicting, spool
from mansard.scoring.intervals import student_t
from mansard.scoring.predicting import by_files
from mansard.scoring.splits import assess
from mansard.tiling import Box


def blobs(seed, ids=(0, 1, 2, 3), shape=(96, 128)):
    noise = np.random.default_rng(seed).random((len(ids), 5, 6))
    planes = [cv2.resize(plane, shape[::-1], interpolation=cv2.INTER_CUBIC) for plane in noise]
    return np.uint8(ids)[np.argmax(planes, axis=0)]


def evaluate(folder, truths, *predictions, names="abcde", **options):
    """Each mask is a scene of its own, unless it comes with a name."""
    keys = list(truths) if isinstance(truths, dict) else [f"img_{i}" for i in range(len(truths))]
    masks = truths.values() if isinstance(truths, dict) else truths
    write_pairs(folder / "data", dict(zip(keys, masks, strict=True)))
    (folder / "data" / "classes.txt").write_text("\n".join(names))
    tools = [folder / f"tool{number}" for number in range(len(predictions))]
    for tool, guesses in zip(tools, predictions, strict=True):
        for key, mask in zip(keys, guesses, strict=True):
            save(tool / f"{key}.png", mask)
    return mansard.evaluate(folder / "data", folder / "out", predictions=tools, **options)


def check_against_oracles(scores, truths, guesses):
    counted = [truth != 255 for truth in truths]
    pair = [
        np.concatenate([m[c] for m, c in zip(ms, counted, strict=True)]) for ms in (truths, guesses)
    ]
    assert scores.miou == pytest.approx(metrics.jaccard_score(*pair, average="macro"))
    assert scores.mdice == pytest.approx(metrics.f1_score(*pair, average="macro"))
    assert scores.oa == pytest.approx(metrics.accuracy_score(*pair))
    means = []
    for index, entry in enumerate(scores.classes.values()):
        masks = [
            (t == index, (g == index) & (t != 255)) for t, g in zip(truths, guesses, strict=True)
        ]
        distances = [binary.hd95(g, t) for t, g in masks if t.any() and g.any()]
        assert entry.hd95 == (pytest.approx(np.mean(distances)) if distances else None)
        assert entry.hd95_unmatched == sum(t.any() != g.any() for t, g in masks)
        means += [np.mean(distances)] if distances else []
    assert scores.mhd95 == pytest.approx(np.mean(means))


@pytest.mark.parametrize("block", [2048, 23])
def test_scores_equal_medpys_whole_or_in_blocks(tmp_path, monkeypatch, block):
    monkeypatch.setattr(images, "BLOCK", block)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1000 * block)
    truths = [blobs(0, (0, 1, 2, 255)), blobs(1, (0, 1, 3)), blobs(2, (1, 2))]
    speckled = np.random.default_rng(0).choice(np.uint8([1, 2]), truths[0].shape)
    guesses = [blobs(3, (0, 1, 2)), blobs(4, (0, 2, 3)), speckled]
    scores = evaluate(tmp_path, truths, guesses).scores
    check_against_oracles(scores, truths, guesses)
    assert scores.classes["e"].iou is None

    def strip(mask):
        return mask & ~ndimage.binary_erosion(mask, np.ones((3, 3)), iterations=3)

    for index, name in enumerate("abcd"):
        true = np.array([strip(truth == index) for truth in truths])
        guessed = np.array(
            [strip((g == index) & (t != 255)) for t, g in zip(truths, guesses, strict=True)]
        )
        expected = (true & guessed).sum() / (true | guessed).sum()
        assert scores.classes[name].boundary_iou == pytest.approx(expected)


def test_scores_equal_the_oracles_on_real_masks(shared_data):
    data = read_dataset(shared_data / "camvid")

    def ids(sample):
        with sample.open() as opened:
            return opened.ids(Box(0, 0, *opened.image.shape))

    samples, later = data.splits["test"][::80], data.splits["test"][1::80]
    # The next frame's labels stand in for a prediction, with its void as sky.
    twins = [replace(sample, lookup=sample.lookup.replace(b"\xff", b"\0")) for sample in later]
    scores = assess(samples, data.classes, by_files(samples, data.classes, twins)).scores
    check_against_oracles(scores, list(map(ids, samples)), list(map(ids, twins)))


def test_two_swapped_classes_are_a_region_error_between_that_pair(tmp_path):
    truths = [blobs(seed) for seed in range(3)]
    result = evaluate(tmp_path, truths, [np.uint8([0, 2, 1, 3])[truth] for truth in truths])
    diagnosis = result.diagnosis
    assert {(c.truth, c.predicted, c.kind) for c in diagnosis.confusions} == {
        ("b", "c", "region"),
        ("c", "b", "region"),
    }
    assert diagnosis.region_share > 0.8
    assert diagnosis.tiers == {"high": ["a", "d"], "medium": [], "low": ["b", "c"]}
    worst = np.argmax([np.isin(truth, (1, 2)).sum() for truth in truths])
    first = diagnosis.bottlenecks[0]
    assert (first.name, first.mistaken_for) == ("b", "c")
    assert (first.samples[0].image, first.samples[0].mistaken_for) == (f"img_{worst}", "c")
    assert "100% of b for c" in result.report.read_text()


def test_a_shift_of_two_pixels_is_a_boundary_error(tmp_path):
    wide = [blobs(seed, shape=(96, 130)) for seed in range(3)]
    result = evaluate(tmp_path, [mask[:, 2:] for mask in wide], [mask[:, :-2] for mask in wide])
    assert result.diagnosis.boundary_share > 0.9
    assert result.diagnosis.kind == "boundary"
    assert result.scores.mhd95 == pytest.approx(2, abs=0.3)


def test_intervals_are_over_groups_and_need_enough_of_them(tmp_path):
    truths = [blobs(seed) for seed in range(8)]
    guesses = [np.roll(truth, 1 + 2 * index, 1) for index, truth in enumerate(truths)]
    apart = evaluate(tmp_path / "apart", truths, guesses).scores
    low, high = apart.intervals["miou"]
    assert low < apart.miou < high
    assert 0.05 < high - low < 0.4
    assert "iou" in apart.classes["a"].intervals
    frames = {f"walk_frame{index}": truth for index, truth in enumerate(truths)}
    together = evaluate(tmp_path / "video", frames, guesses)
    assert together.scores.miou == apart.miou
    assert together.scores.intervals == together.scores.classes["a"].intervals == {}


@pytest.mark.parametrize("freedom", [2, 4, 9, 100])
def test_students_t_is_scipys(freedom):
    assert student_t(freedom) == pytest.approx(
        stats.t.ppf(0.975, freedom), rel=0.01 if freedom < 4 else 1e-3
    )


def test_a_second_tool_shows_what_each_class_gained_and_lost(tmp_path):
    truths = [blobs(seed) for seed in range(6)]
    first, second = ([np.uint8(ids)[t] for t in truths] for ids in ([0, 0, 2, 3], [0, 1, 2, 2]))
    result = evaluate(tmp_path, truths, first, second)
    changes = json.loads(result.path.read_text())["others"][0]["changes"]["classes"]
    assert (changes["b"]["iou"], changes["d"]["iou"]) == (1, -1)
    assert changes["a"]["interval"][0] > 0 > changes["c"]["interval"][1]
    assert "It gains most on b (+1.000)" in result.report.read_text()


def test_names_stay_text_in_the_page_and_the_table(tmp_path):
    names, truth = ["=1+1", "<script>x</script>"], blobs(0, (0, 1))
    result = evaluate(tmp_path, {"<img src=x>": truth}, [1 - truth], names=names)
    page = BeautifulSoup(result.report.read_bytes(), "html.parser")
    assert names[1] in page.text
    assert "<img src=x>" in page.text
    assert not page.find("script")
    assert all(image["src"].startswith("data:") for image in page("img"))
    with (tmp_path / "out" / "classes.csv").open() as stream:
        assert [row["class"] for row in csv.DictReader(stream)] == ["'=1+1", names[1]]


TERRACE = [(100, 10, 112, 20), (100, 20, 112, 30), (100, 30, 112, 40)]
SHED = (5, 60, 10, 65)


@pytest.fixture
def cadastre(tmp_path):
    houses = [*HOUSES, *TERRACE, SHED]
    write(tmp_path / "town" / "town.tif", paint(roofs(houses=houses)))
    write_polygons(tmp_path / "town" / "town.gpkg", ground_boxes(houses))
    return tmp_path / "town"


def test_buildings_are_matched_one_by_one_from_polygons_in_another_crs(tmp_path, cadastre):
    halved, invented = (50, 50, 80, 74), (60, 120, 70, 130)
    drawn = ground_boxes([HOUSES[0], HOUSES[0], halved, *HOUSES[2:], *TERRACE, invented])
    project = Transformer.from_crs(UTM, 4326, always_xy=True).transform
    path = tmp_path / "theirs.geojson"
    write_polygons(path, shapely.transform(drawn, project, interleaved=False), "EPSG:4326")
    found = mansard.evaluate(cadastre, tmp_path / "out", predictions=path).buildings
    assert (found.true, found.found, found.predicted) == (8, 6, 9)
    assert found.f1 == pytest.approx(12 / 17)
    assert [size.recall for size in found.by_size.values()] == [0, 1, 1, 0]


def test_a_mask_in_another_crs_is_scored_and_merges_the_terrace(tmp_path, cadastre):
    mask = np.pad(roofs(houses=[*HOUSES, *TERRACE, SHED]), 5).astype("uint8")
    x, y = ORIGIN
    grid, width, height = calculate_default_transform(
        UTM, "EPSG:3857", 640, 560, x - 5, y - 135, x + 155, y + 5
    )
    warped, _ = reproject(
        mask,
        np.zeros((height, width), "uint8"),
        from_origin(x - 5, y + 5, 1, 1),
        src_crs=UTM,
        dst_transform=grid,
        dst_crs="EPSG:3857",
    )
    path = write(tmp_path / "theirs.tif", warped[None], crs="EPSG:3857", transform=grid)
    result = mansard.evaluate(cadastre, tmp_path / "out", predictions=path)
    assert result.scores.miou == 1
    assert (result.buildings.found, result.buildings.predicted) == (5, 6)


def test_a_scene_scored_from_disk_in_blocks_scores_as_in_memory(tmp_path, red_roofs, monkeypatch):
    data = write_dataset(tmp_path / "town", counts=[("test", 1)])
    write(data / "test_labels" / "scene0.tif", roofs((128, 128))[None] * np.uint8(255))
    whole = mansard.evaluate(data, tmp_path / "a", model=red_roofs)
    monkeypatch.setattr(images, "BLOCK", 37)
    monkeypatch.setattr(predicting, "MAX_HELD_PIXELS", 0)
    monkeypatch.setattr("mansard.scoring.buildings.CHUNK_PIXELS", 30)
    streamed = mansard.evaluate(data, tmp_path / "b", model=red_roofs)
    assert 0 < whole.scores.miou < 0.9
    for part in ("scores", "buildings", "diagnosis"):
        assert getattr(streamed, part) == getattr(whole, part)


def labelled_street(root, seeds):
    """The lowest rows of the sky are labelled as building, so the model sees too much sky."""
    for seed in seeds:
        horizon, extra = np.random.default_rng(seed).integers((60, 4), (130, 16))
        ids = np.where(np.indices((192, 192))[0] < horizon, 2, 0).astype("uint8")
        save(root / "images" / f"img_{seed}.png", COLOURS[ids])
        ids[horizon - extra : horizon] = 0
        save(root / "masks" / f"img_{seed}.png", ids)
    (root / "classes.txt").write_text("\n".join(NAMES))
    return root


def composition(survey):
    with (survey.path / "composition.csv").open() as stream:
        return {row["class"]: row for row in csv.DictReader(stream)}


def test_a_calibrated_model_gives_intervals_that_hold_on_other_photos(
    tmp_path, primaries, monkeypatch
):
    val, test = (
        labelled_street(tmp_path / "park", range(12)),
        labelled_street(tmp_path / "t", range(20, 40)),
    )
    own = tmp_path / "own"
    mansard.evaluate(val, tmp_path / "a", model=primaries, calibrate=own)
    sky = folders.open_folder(own).card.share_errors.classes["sky"]
    assert sky.bias == pytest.approx(9.5 / 192, abs=0.012)
    record = json.loads(mansard.evaluate(test, tmp_path / "b", model=own).path.read_text())
    assert record["share_coverage"]["sky"] >= 0.9

    photo = test / "images" / "img_20.png"
    rows = composition(mansard.survey(photo, tmp_path / "c", model=own))
    low, share, high = (float(rows["sky"][key]) for key in ("share_low", "share", "share_high"))
    assert share - 0.15 < low < share - 0.05 < high < share + 0.02
    assert rows["sky"]["errors_from"] == "park, all"
    assert rows["car"]["share_low"] == ""
    assert "park, all" in (tmp_path / "c" / "report.html").read_text()

    monkeypatch.setattr(folders, "BUNDLED", tmp_path)
    assert composition(mansard.survey(photo, tmp_path / "d", model="own"))["sky"]["share_low"] == ""


def test_frames_of_one_video_give_wider_intervals_than_as_many_photos(tmp_path, primaries):
    photos, margins = labelled_street(tmp_path / "park", range(12)), []
    for name in ("photos", "video"):
        result = mansard.evaluate(photos, tmp_path / name, model=primaries)
        errors = json.loads(result.path.read_text())["share_errors"]
        margins.append(errors["classes"]["sky"]["root_margin"])
        for path in list(photos.glob("*/img_*")):
            path.rename(path.with_name(path.name.replace("img_", "walk_frame")))
    assert margins[1] > 2 * margins[0]


def test_calibrating_on_too_few_photos_is_refused(tmp_path, primaries):
    few = labelled_street(tmp_path / "few", range(3))
    with pytest.raises(MansardError, match="needs 5 labelled photos"):
        mansard.evaluate(few, tmp_path / "out", model=primaries, calibrate=tmp_path / "own")
