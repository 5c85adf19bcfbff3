"""How masks are coded, and the faults in folders of them."""

import numpy as np
import pytest
from labels import BLOCK, SIZE, contents, read, save, texture, write_pairs
from numpy.testing import assert_array_equal
from PIL import Image
from scenes import write

from mansard import MansardError
from mansard.datasets.reading import read_dataset

TWO = ["background", "building"]
RED = BLOCK[..., None] * np.uint8([200, 0, 0])
WHITE = BLOCK[..., None] * np.uint8([255, 255, 255])
THREE = BLOCK + np.eye(*SIZE, 35, dtype=np.uint8) * 2


@pytest.mark.parametrize(
    ("pixels", "palette"),
    [
        (BLOCK * 255, None),
        (BLOCK, None),
        (BLOCK > 0, None),
        (BLOCK.astype("uint16"), None),
        (BLOCK, [(0, 0, 0), (128, 0, 0)]),
        (BLOCK, [(255, 255, 255), (0, 0, 0)]),
        (BLOCK * 255, np.repeat(np.arange(256), 3)),
        (RED, None),
        (WHITE, None),
        (np.dstack([RED, np.full(SIZE, 255, "uint8")]), None),
        (np.dstack([np.full((*SIZE, 3), 255, "uint8"), BLOCK * 255]), None),
    ],
)
def test_every_coding_gives_the_same_classes(tmp_path, pixels, palette):
    names, masks = read(write_pairs(tmp_path, {"a": pixels}, palette=palette))
    assert names == TWO
    assert_array_equal(masks["a"], BLOCK)


def test_black_and_white_masks_may_differ_in_kind(tmp_path):
    _, masks = read(write_pairs(tmp_path, {"a": BLOCK * 255, "b": BLOCK > 0, "c": WHITE}))
    assert_array_equal(list(masks.values()), [BLOCK] * 3)


def test_colours_of_16_bits_are_read(tmp_path):
    save(tmp_path / "images" / "a.jpg")
    write(tmp_path / "masks" / "a.tif", RED.transpose(2, 0, 1) * np.uint16(257), photometric="rgb")
    assert_array_equal(read(tmp_path)[1]["a"], BLOCK)


def test_the_coding_is_decided_for_the_set_and_not_for_each_file(tmp_path):
    names, masks = read(write_pairs(tmp_path, {"a": THREE, "b": BLOCK * 255}))
    assert names == ["background", "class 1", "class 2"]
    assert_array_equal(masks["a"], THREE)
    assert_array_equal(masks["b"], BLOCK * 255)


@pytest.mark.parametrize("authority", ["table", "palette", "no-data"])
def test_a_table_a_palette_or_a_tag_keeps_255_ignored(tmp_path, authority):
    palette = [(0, 0, 0)] * 255 + [(224, 224, 192)] if authority == "palette" else None
    write_pairs(tmp_path, {"a": BLOCK * 255}, palette=palette)
    if authority == "table":
        (tmp_path / "class_names.txt").write_text("background\nroad\ntree\n")
    if authority == "no-data":
        (tmp_path / "masks" / "a.png").unlink()
        write(tmp_path / "masks" / "a.tif", BLOCK[None] * 255, nodata=255)
    assert_array_equal(read(tmp_path)[1]["a"], BLOCK * 255)


def test_a_no_data_tag_of_0_as_qgis_writes_it_is_background(tmp_path):
    save(tmp_path / "images" / "a.jpg")
    write(tmp_path / "masks" / "a.tif", BLOCK[None].astype("float32"), nodata=0)
    assert_array_equal(read(tmp_path)[1]["a"], BLOCK)


def test_palette_indices_are_not_read_as_grey(tmp_path):
    write_pairs(tmp_path, {"a": THREE}, palette=[(9, 9, 9), (2, 2, 2), (1, 1, 1)])
    assert_array_equal(read(tmp_path)[1]["a"], THREE)


def test_renumbered_palettes_are_read_by_colour(tmp_path):
    write_pairs(tmp_path, {"a": BLOCK}, palette=[(0, 0, 0), (200, 0, 0)])
    write_pairs(tmp_path, {"b": 1 - BLOCK}, palette=[(200, 0, 0), (0, 0, 0)])
    assert_array_equal(list(read(tmp_path)[1].values()), [BLOCK] * 2)


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (BLOCK * 9, r"b\.png holds the value 9"),
        (RED, r"b\.png holds the colour #c80000"),
        (BLOCK[:30], r"b\.png is 60 × 30 px, but b\.jpg is 60 × 40"),
        (texture(), r"b\.png holds over 256"),
        (None, r"b\.jpg has no mask"),
    ],
)
def test_a_fault_is_named_with_its_file(tmp_path, mask, cause):
    write_pairs(tmp_path, {"a": THREE, "b": THREE})
    (tmp_path / "class_names.txt").write_text("background\nroad\ntree\n")
    (tmp_path / "masks" / "b.png").unlink()
    if mask is not None:
        save(tmp_path / "masks" / "b.png", mask)
    with pytest.raises(MansardError, match=cause):
        read_dataset(tmp_path)


def test_a_mask_with_no_image_is_named(tmp_path):
    save(write_pairs(tmp_path, {"a": BLOCK}) / "masks" / "b.png", BLOCK)
    with pytest.raises(MansardError, match=r"b\.png has no image"):
        read_dataset(tmp_path)


def test_blurred_edges_are_not_taken_for_classes(tmp_path):
    blurred = np.asarray(Image.fromarray(BLOCK[::2, ::2] * 255).resize(SIZE[::-1]))
    with pytest.raises(MansardError, match=r"a\.png holds the value"):
        read_dataset(write_pairs(tmp_path, {"a": blurred}))


@pytest.mark.parametrize("mask_is_upright", [True, False])
def test_a_mask_lines_up_with_a_rotated_photo(tmp_path, mask_is_upright):
    exif = Image.Exif()
    exif[0x0112] = 6
    save(tmp_path / "images" / "a.jpg", np.rot90(WHITE), exif=exif)
    save(tmp_path / "masks" / "a.png", BLOCK if mask_is_upright else np.rot90(BLOCK))
    pixels, ids = contents(read_dataset(tmp_path).samples[0])
    assert_array_equal(ids, BLOCK)
    assert_array_equal(pixels[..., 0] > 128, BLOCK)
