import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import transformers
from labels import read, save, shape, write_labelme
from panoramas import (
    BUILDING,
    CAR,
    COLOURS,
    NAMES,
    SKY,
    STREET_SHARES,
    VEGETATION,
    save_panorama,
    street,
)
from PIL import Image

import mansard
from mansard import MansardError
from mansard.datasets.reading import read_dataset
from mansard.datasets.shapes import paint
from mansard.labelling import sam
from mansard.labelling.outlines import outline
from mansard.labelling.ranking import rank
from mansard.labelling.refining import outline_prompts, snap

SIDES = ("front", "right", "back", "left")


def scene():
    """A building with a hole of sky that has a building in it, a round tree, and a speck."""
    ids = np.full((384, 512), SKY, np.uint8)
    ids[100:, 40:300], ids[150:300, 80:250], ids[200:250, 120:200] = BUILDING, SKY, BUILDING
    cv2.circle(ids, (330, 250), 90, VEGETATION, cv2.FILLED)
    ids[30:35, 30:35] = CAR
    return ids


@pytest.fixture
def label(tmp_path, primaries):
    save(tmp_path / "in" / "a.png", COLOURS[scene()])
    return lambda **options: mansard.label(
        tmp_path / "in", tmp_path / "out", model=primaries, **options
    )


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def names_of(folder, name="a"):
    names, masks = read(folder)
    return np.array(names)[masks[name]]


def test_few_polygons_paint_the_mask_again_with_no_gaps_or_specks(tmp_path, label):
    label()
    shapes = json.loads((tmp_path / "out" / "a.json").read_text())["shapes"]
    assert [s["label"] for s in shapes] == ["sky", "building", "vegetation", "sky", "building"]
    assert sum(len(s["points"]) for s in shapes) < 70
    painted = names_of(tmp_path / "out")
    assert (painted == np.array(NAMES)[scene()]).mean() > 0.985
    assert not (painted == "background").any()


def test_classes_are_drawn_under_the_users_names_and_background_may_be_a_hole(tmp_path, label):
    label(classes="heritage")
    assert set(np.unique(names_of(tmp_path / "out"))) == {"sky", "industrial building", "tree"}
    assert len(read_dataset(tmp_path / "out").classes) == 15

    (tmp_path / "mine.toml").write_text('[classes]\nworks = { role = "built" }\ngravel = {}')
    (tmp_path / "out" / "classes.toml").unlink()
    (tmp_path / "out" / "labels.txt").unlink()
    label(classes=tmp_path / "mine.toml", overwrite=True)
    assert ((names_of(tmp_path / "out") == "works") == (scene() == BUILDING)).mean() > 0.985


@pytest.mark.parametrize("change", [{"shapes": [shape("mine")]}, {"flags": {"checked": True}}])
def test_a_users_edit_is_never_overwritten(tmp_path, label, change):
    path = tmp_path / "out" / "a.json"
    assert [label(overwrite=o).states[path] for o in (False, False, True)] == [
        "pre-labelled",
        "kept",
        "pre-labelled",
    ]
    edit(path, **change)
    before = path.read_bytes()
    result = label(overwrite=True)
    assert (result.states[path], result.ranking, path.read_bytes()) == ("corrected", [], before)

    path.write_text("{half a file")
    with pytest.raises(MansardError, match=r"a\.json"):
        label(overwrite=True)
    assert path.read_text() == "{half a file"


def test_only_corrected_files_are_trained_on(tmp_path, label):
    save(tmp_path / "in" / "b.png", COLOURS[scene()])
    label()
    assert "nobody has corrected" in read_dataset(tmp_path / "out").caveat
    edit(tmp_path / "out" / "b.json", flags={"checked": True})
    assert [sample.name for sample in read_dataset(tmp_path / "out").samples] == ["b"]


def test_a_rare_thing_ranks_early_and_a_repeat_late():
    photos = np.array([[0.9, 0, 0], [0.9, 0, 0], [0.5, 0.3, 0], [0.1, 0, 0.1]])
    assert [index for index, _ in rank(photos, [False] * 4)] == [2, 0, 3, 1]
    assert [index for index, _ in rank(photos, [True, False, False, False])] == [2, 3, 1]


class Disc:
    """Stands in for SAM: whatever is asked, it sees the tree."""

    shape = scene().shape

    def __init__(self):
        self.asked = []

    def find(self, box=None, points=()):
        self.asked.append((box and list(box), list(points)))
        return scene() == VEGETATION


def test_boxes_and_points_become_polygons_and_all_else_stays():
    mine, finder = shape("wall", "polygon", [[0, 0], [9, 0], [9, 9]]), Disc()
    box = shape("tree", points=[[430, 350], [230, 150]], description="old oak")
    points = [shape("bush", "point", [[x, 250]], group_id=1) for x in (300, 360)]
    tree, kept, bush = outline_prompts([box, mine, *points], finder)
    assert finder.asked == [([230, 150, 430, 350], []), (None, [[300, 250], [360, 250]])]
    assert kept == mine
    assert (tree["shape_type"], tree["description"], bush["label"]) == (
        "polygon",
        "old oak",
        "bush",
    )
    assert cv2.contourArea(np.float32(tree["points"])) == pytest.approx(np.pi * 90**2, rel=0.03)


def test_snapping_moves_an_edge_only_where_sam_sees_the_same_thing():
    rough = np.where(scene() == VEGETATION, SKY, scene()).astype("uint8")
    cv2.circle(rough, (330, 250), 86, VEGETATION, cv2.FILLED)
    assert np.array_equal(snap(rough, Disc(), undrawn=4), scene())


def test_sam_embeds_each_image_once_and_keeps_what_the_user_drew(tmp_path, label, monkeypatch):
    vision = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "mlp_dim": 16}
    config = transformers.SamConfig(vision_config=vision | {"global_attn_indexes": []})
    transformers.SamModel(config).save_pretrained(tmp_path / "sam")
    embedded, embed, find = [], transformers.SamModel.get_image_embeddings, sam.Sight.find
    monkeypatch.setattr(
        transformers.SamModel, "get_image_embeddings", lambda *a: embedded.append(1) or embed(*a)
    )
    # Its weights are random, so its answer is made to fill the box.
    monkeypatch.setattr(sam.Sight, "find", lambda *a: find(*a) | True)
    boxes = [shape("door"), shape("window", points=[(50, 50), (90, 90)])]
    drawn = write_labelme(tmp_path / "out" / "a.json", boxes, image=False, imagePath="../in/a.png")
    before = drawn.read_bytes()
    assert label(sam=True, sam_model=tmp_path / "sam").states[drawn] == "outlined"
    assert len(embedded) == 1
    assert [s["shape_type"] for s in json.loads(drawn.read_text())["shapes"]] == ["polygon"] * 2
    assert Path(f"{drawn}.1.bak").read_bytes() == before


def label_views(folder, sides, name):
    for side in sides:
        save(folder / f"a_{side}.jpg", np.zeros((64, 64, 3), "uint8"))
        write_labelme(
            folder / f"a_{side}.json", [shape(name, points=[(0, 0), (64, 64)])], image=False
        )
    return folder


def test_a_corrected_view_takes_the_place_of_predictions_and_is_marked(tmp_path, survey):
    photos = [save_panorama(tmp_path / "in" / f"{name}.jpg", street()) for name in "ab"]
    labels = label_views(tmp_path / "labels", ["right"], "Car")
    result = survey(photos, labels=labels)
    corrected, plain = result.viewpoints
    assert (corrected.corrected, corrected.source, plain.source) == (["right"], "mixed", "model")
    # A face of a cube is a sixth of the sphere.
    assert corrected.shares["car"] == pytest.approx(2 / 6 / (1 + np.sqrt(0.5)), abs=0.003)
    assert list(plain.shares.values()) == pytest.approx(STREET_SHARES, abs=0.003)
    assert np.asarray(Image.open(result.path / "masks" / "a.png"))[256, 768] == CAR
    assert "From your labels: right" in result.report.read_text(encoding="utf-8")
    assert survey(photos, labels=labels, four_views=True).viewpoints[0].shares[
        "car"
    ] == pytest.approx(0.25, abs=0.003)
    with pytest.raises(MansardError, match="'kiln', which the model lacks"):
        survey(photos, labels=label_views(labels, ["left"], "kiln"))


@pytest.mark.parametrize("four_views", [False, True])
def test_a_fully_labelled_site_needs_no_model(tmp_path, monkeypatch, four_views):
    monkeypatch.setattr("mansard.api.survey.open_model", None)
    save_panorama(tmp_path / "a.jpg")
    save(tmp_path / "b.jpg")
    labels = label_views(label_views(tmp_path / "labels", SIDES[:3], "kiln"), SIDES[3:], "tree")
    write_labelme(labels / "b.json", [shape("tree", points=[(0, 0), (29, 39)])])
    around, flat = mansard.survey(
        tmp_path, tmp_path / "site", labels=labels, four_views=four_views
    ).viewpoints
    assert around.shares == pytest.approx({"background": 0, "kiln": 0.75, "tree": 0.25}, abs=0.003)
    assert (around.source, flat.source, flat.green_view) == ("labels", "labels", 0.5)


def test_a_large_photos_polygons_reach_its_edges_and_keep_its_pixels():
    ids = np.zeros((2400, 4500), np.uint8)
    ids[1000:], ids[700:1500, 3000:3600] = 1, 2
    names = ["sky", "road", "car"]
    shapes = outline(ids, names, None)
    painted = np.asarray(paint(shapes, [names.index(s.label) + 1 for s in shapes], ids.shape))
    assert painted.all()
    assert (painted - 1 == ids).mean() > 0.995
