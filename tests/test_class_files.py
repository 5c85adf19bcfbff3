import numpy as np
import pytest
from labels import BLOCK, read, shape, write_labelme, write_pairs
from numpy.testing import assert_array_equal

from mansard import MansardError
from mansard.datasets.reading import read_dataset
from mansard.datasets.relabelling import pooled
from mansard.datasets.rules import load_rules, table_names


@pytest.mark.parametrize(
    "text",
    [
        "__ignore__\nbackground\nbare soil\n",
        "background, bare soil",
        "# ours\r\n\r\n0: background\r\n1: bare soil \r\n",
        "id;name\n1;bare soil\n0;background\n",
        'name,r,g,b\nbackground,0,0,0\n"bare soil",200,0,0\n',
        "# label:color_rgb:parts:actions\nbackground:0,0,0::\nbare soil:200,0,0::\n",
    ],
)
def test_lists_of_classes_as_tools_and_people_write_them(tmp_path, text):
    (write_pairs(tmp_path, {"a": BLOCK}) / "classes.txt").write_text(text, encoding="utf-8-sig")
    names, masks = read(tmp_path)
    assert (names[masks["a"][0, 0]], names[masks["a"][15, 15]]) == ("background", "bare soil")


def test_a_class_file_names_merges_and_ignores_and_gives_the_pixel_size(tmp_path):
    write_pairs(tmp_path / "set", {"a": np.tile(np.uint8([0, 10, 20, 30, 99]), (8, 1))})
    (tmp_path / "mine.toml").write_text("""
        metres_per_pixel = 0.5
        ignore = ["cloud", 99]
        [classes]
        ground = { role = "background" }
        shed = { value = 10 }
        cloud = { value = 20 }
        house = { value = 30, colour = "#ff0000", role = "built" }
        [merge]
        shed = "house"
    """)
    dataset = read_dataset(tmp_path / "set", classes=tmp_path / "mine.toml")
    assert (dataset.classes[1].colour, dataset.classes[1].role) == ((255, 0, 0), "built")
    assert dataset.samples[0].pixel_size() == (0.5, 0.5)
    names, masks = read(tmp_path / "set", classes=tmp_path / "mine.toml")
    assert names == ["ground", "house"]
    assert masks["a"][0].tolist() == [0, 1, 255, 1, 255]


def test_the_heritage_table_numbers_labels_and_names_what_it_lacks_or_has_no_pixels_of(tmp_path):
    write_labelme(tmp_path / "a.json", [shape("Industrial_Building")])
    names, masks = read(tmp_path, classes="heritage")
    assert len(names) == 15
    assert_array_equal(masks["a"], BLOCK * names.index("industrial building"))
    assert "no pixels of: road, pavement" in read_dataset(tmp_path, "heritage").findings.warnings[0]

    write_labelme(tmp_path / "b.json", [shape("raod")])
    with pytest.raises(MansardError, match=r"b\.json has the class 'raod'"):
        read_dataset(tmp_path, "heritage")


def test_a_list_without_background_gains_one_for_what_was_not_drawn(tmp_path):
    write_labelme(tmp_path / "a.json", [shape("road")])
    (tmp_path / "labels.txt").write_text("tree\nroad\n")
    names, masks = read(tmp_path)
    assert names == ["background", "tree", "road"]
    assert_array_equal(masks["a"], BLOCK * 2)


def test_datasets_are_matched_by_name(tmp_path):
    write_labelme(tmp_path / "one" / "a.json", [shape("Road")])
    write_labelme(tmp_path / "two" / "a.json", [shape("car"), shape("road", "point", [(50, 9)])])
    one, two = pooled([read_dataset(tmp_path / name) for name in ("one", "two")])
    assert [entry.name for entry in two.classes] == ["background", "Road", "car"]
    assert (one.samples[0].unlabelled, two.samples[0].unlabelled) == ({2}, set())


@pytest.mark.parametrize("name", table_names())
def test_built_in_tables_tell_their_classes_apart_by_colour(name):
    legend = load_rules(name).legend()
    assert len(legend.colours) == len(legend.classes) >= 8


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("[classes]\nroad = { color = 3 }", "color"),
        ('[classes]\nroad = { role = "grey" }', "'green'"),
        ('[classes]\nroad = { colour = "#12" }', "colour"),
        ("[classes]\nroad = {}\nRoad = {}", "given twice"),
        ('[merge]\na = "b"\nb = "c"', "both sides"),
        ("metres_per_pixel = 0,3", "line 1"),
        ("a = " + "[" * 5000, ""),
    ],
)
def test_a_fault_in_a_class_file_is_named(tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(MansardError, match=rf"mine\.toml.*{cause}"):
        load_rules(tmp_path / "mine.toml")
