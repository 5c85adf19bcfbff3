import numpy as np
import pytest
from labels import BLOCK, SIZE, as_base64, contents, read, save, shape, texture, write_labelme
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

import mansard
from mansard import MansardError
from mansard.datasets.reading import read_dataset

CORNERS = [(5, 10), (30, 10), (30, 20), (5, 20)]
ROWS, COLUMNS = np.indices(SIZE)


def disc(x, y, radius):
    return np.hypot(COLUMNS - x, ROWS - y) <= radius + 0.45


def mask_of(tmp_path, *shapes):
    return read(write_labelme(tmp_path / "a.json", shapes))[1]["a"]


@pytest.mark.parametrize(
    "drawn",
    [
        shape(kind="polygon", points=CORNERS),
        {"label": "road", "points": CORNERS, "line_color": None, "fill_color": None},
        *(shape(points=[CORNERS[start], CORNERS[start - 2]]) for start in range(4)),
        shape(kind="oriented_rectangle", points=CORNERS),
        shape(kind="mask", mask=as_base64(np.ones((11, 26), np.uint8))),
    ],
)
def test_a_block_is_the_same_however_it_was_drawn(tmp_path, drawn):
    assert_array_equal(mask_of(tmp_path, drawn), BLOCK)


@pytest.mark.parametrize(
    ("kind", "points", "expected"),
    [
        ("circle", [(30, 20), (36, 28)], disc(30, 20, 10)),
        ("point", [(30, 20)], disc(30, 20, 5)),
        ("points", [(10, 10), (40, 30)], disc(10, 10, 5) | disc(40, 30, 5)),
        ("line", [(0, 20), (59, 20)], abs(ROWS - 20.5) < 5),
        ("linestrip", [(0, 20), (30, 20), (59, 20)], abs(ROWS - 20.5) < 5),
    ],
)
def test_round_and_thin_shapes_have_labelmes_sizes(tmp_path, kind, points, expected):
    assert_array_equal(mask_of(tmp_path, shape(kind=kind, points=points)), expected)


def test_an_embedded_mask_keeps_its_holes_and_may_overhang(tmp_path):
    stencil = np.eye(20, dtype=np.uint8) * 255
    drawn = shape(kind="mask", points=[(50, 0), (69, 19)], mask=as_base64(stencil))
    assert_array_equal(mask_of(tmp_path, drawn), np.eye(*SIZE, 50))


def test_an_unknown_shape_type_is_named(tmp_path):
    with pytest.raises(MansardError, match=r"a\.json: shape 2 has the unknown type 'cuboid'"):
        mask_of(tmp_path, shape(), shape(kind="cuboid"))


@pytest.mark.parametrize("path", [r"..\photos\b.jpg", r"C:\Users\li\site\b.jpg", "/gone/b.jpg"])
def test_an_image_is_found_by_a_path_from_another_computer(tmp_path, path):
    image = save(tmp_path / "photos" / "b.jpg")
    write_labelme(tmp_path / "json" / "a.json", [shape()], image=False, imagePath=path)
    assert read_dataset(tmp_path).samples[0].picture.path.samefile(image)


def test_an_image_only_in_the_file_is_read(tmp_path):
    write_labelme(tmp_path / "a.json", [shape()], image=False, imageData=as_base64(texture(3)))
    pixels, ids = contents(read_dataset(tmp_path).samples[0])
    assert_array_equal(pixels, texture(3))
    assert_array_equal(ids, BLOCK)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_rotated_photo_is_converted_as_the_labeller_saw_it(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    photo = save(tmp_path / "in" / "a.jpg", texture(shape=(50, 60)), exif=exif)
    seen = np.asarray(ImageOps.exif_transpose(Image.open(photo)))
    size = {"imageHeight": seen.shape[0], "imageWidth": seen.shape[1]}
    write_labelme(photo.with_suffix(".json"), [shape()], image=False, **size)
    mansard.dataset_convert(photo.parent, tmp_path / "voc")
    converted = Image.open(tmp_path / "voc" / "JPEGImages" / "a.jpg")
    assert converted.getexif().get(0x0112, 1) == 1
    assert np.abs(np.asarray(converted, int) - seen).mean() < 5
    assert np.asarray(Image.open(tmp_path / "voc/SegmentationClass/a.png"))[10:21, 5:31].all()


@pytest.mark.parametrize(
    ("encoding", "label"),
    [
        ("gbk", "建筑"),
        ("gbk", "树"),
        ("utf-8-sig", "建筑"),
        ("utf-16", "建筑"),
        ("cp1252", "café"),
    ],
)
def test_names_stay_intact_in_any_encoding(tmp_path, encoding, label):
    write_labelme(tmp_path / "a.json", [shape(label)], encoding)
    write_labelme(tmp_path / "b.json", [shape(label)])
    assert read(tmp_path)[0] == ["background", label]


def test_three_spellings_are_one_class_in_one_table(tmp_path):
    for name, label in zip("abcd", ("Road", "road ", "road", "grass"), strict=True):
        write_labelme(tmp_path / f"{name}.json", [shape(label)])
    names, masks = read(tmp_path)
    assert names == ["background", "grass", "road"]
    assert [mask.max() for mask in masks.values()] == [2, 2, 2, 1]


def test_later_shapes_cover_earlier_ones_and_a_hidden_one_is_reported(tmp_path):
    window = shape("window", points=[(8, 12), (12, 16)])
    write_labelme(tmp_path / "a.json", [window, shape("wall")])
    write_labelme(
        tmp_path / "b.json", [shape("wall"), window, shape("__ignore__", "point", [(50, 9)])]
    )
    _, masks = read(tmp_path)
    assert_array_equal(masks["a"], BLOCK)
    assert (masks["b"][14, 10], masks["b"][9, 50]) == (2, 255)
    (warning,) = read_dataset(tmp_path).findings.warnings
    assert "a.json: shape 1 (window) is hidden under shape 2 (wall)" in warning


def test_a_photo_that_is_not_labelled_yet_is_left_out_and_named(tmp_path):
    write_labelme(tmp_path / "a.json", [shape()])
    save(tmp_path / "b.jpg")
    dataset = read_dataset(tmp_path)
    assert len(dataset.samples) == 1
    assert "b.jpg" in dataset.findings.warnings[0]


def test_labelmes_examples_convert_to_its_own_masks(tmp_path, shared_data):
    expected = shared_data / "labelme" / "expected"
    classes = expected / "class_names.txt"
    mansard.dataset_convert(expected.with_name("annotated"), tmp_path, classes=classes)
    assert (tmp_path / "class_names.txt").read_text().split("\n")[
        :-1
    ] == classes.read_text().splitlines()
    for mask in sorted(expected.glob("*.png")):
        ours = Image.open(tmp_path / "SegmentationClass" / mask.name)
        assert np.mean(np.asarray(ours) == np.asarray(Image.open(mask))) >= 0.995
