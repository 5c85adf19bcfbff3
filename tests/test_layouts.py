"""Generated copies of the layouts that people download, and the real ones where they are here."""

import json

import numpy as np
import pytest
from labels import BLOCK, SIZE, coco, read, save, split_names, texture
from numpy.testing import assert_array_equal
from pycocotools import mask as coco_masks

from mansard import MansardError
from mansard.datasets.reading import read_dataset

SQUARE = [[5, 10, 31, 10, 31, 21, 5, 21]]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{split}/images/{name}.jpg", "{split}/labels/{name}.png"),
        ("{split}/image/{name}.tif", "{split}/label/{name}.tif"),
        ("img_dir/{split}/{name}.JPG", "ann_dir/{split}/{name}.png"),
        ("{split}/{name}.jpg", "{split}_labels/{name}_L.png"),
        ("{split}_images/{name}.webp", "{split}_masks/{name}.webp.png"),
        ("download/{split}/{name}.jpg", "download/{split}/{name}_mask.png"),
    ],
)
def test_plain_folders_are_paired_and_split_as_they_lie(tmp_path, image, mask):
    for split, name in (("train", "a"), ("valid", "b"), ("test", "c")):
        save(tmp_path / image.format(split=split, name=name))
        save(tmp_path / mask.format(split=split, name=name), BLOCK * 255)
    (tmp_path / image.format(split="train", name="._a")).write_text("litter")
    save(tmp_path / "__MACOSX" / image.format(split="train", name="a"))
    assert split_names(tmp_path) == {"train": ["a"], "val": ["b"], "test": ["c"]}


def test_equal_names_in_two_splits_stay_apart(tmp_path):
    for split, mask in (("train", BLOCK), ("val", 1 - BLOCK)):
        save(tmp_path / split / "image" / "0.tif")
        save(tmp_path / split / "label" / "0.tif", mask)
    assert_array_equal(read(tmp_path)[1]["val_0"], 1 - BLOCK)


def test_voc_as_downloaded(tmp_path):
    voc = tmp_path / "VOCdevkit" / "VOC2012"
    for name in ("2007_000032", "2007_000033", "2008_000001"):
        save(voc / "JPEGImages" / f"{name}.jpg")
    (voc / "ImageSets" / "Segmentation").mkdir(parents=True)
    for split, name in (("train", "2007_000032"), ("val", "2007_000033")):
        save(voc / "SegmentationClass" / f"{name}.png", BLOCK * 15, np.arange(48))
        save(voc / "SegmentationObject" / f"{name}.png", BLOCK)
        (voc / "ImageSets" / "Segmentation" / f"{split}.txt").write_text(f"{name}\r\n")
    names, masks = read(tmp_path)
    assert names[masks["2007_000032"].max()] == "person"
    assert split_names(tmp_path) == {"train": ["2007_000032"], "val": ["2007_000033"]}

    (voc / "ImageSets" / "Segmentation" / "val.txt").write_text("2007_000032")
    with pytest.raises(MansardError, match="both train and val"):
        read_dataset(tmp_path)


def test_cityscapes_as_downloaded(tmp_path):
    for split, city in (("train", "aachen"), ("val", "lindau"), ("test", "bonn")):
        stem = f"{split}/{city}/{city}_000000_000019"
        save(tmp_path / f"leftImg8bit_trainvaltest/leftImg8bit/{stem}_leftImg8bit.png")
        labels = tmp_path / f"gtFine_trainvaltest/gtFine/{stem}_gtFine"
        save(labels.with_name(f"{labels.name}_labelIds.png"), BLOCK * 23 + 3)
        save(labels.with_name(f"{labels.name}_color.png"))
        labels.with_name(f"{labels.name}_polygons.json").write_text('{"objects": []}')
    names, masks = read(tmp_path)
    assert list(split_names(tmp_path)) == ["train", "val"]
    assert_array_equal(masks["aachen_000000_000019"], np.where(BLOCK, names.index("car"), 255))


def test_camvid_as_prepared_for_segnet_and_as_first_published(tmp_path):
    save(tmp_path / "segnet/train/0001TP_006690.png")
    save(tmp_path / "segnet/trainannot/0001TP_006690.png", 11 - BLOCK * 8)
    names, masks = read(tmp_path / "segnet")
    assert_array_equal(masks["0001TP_006690"], np.where(BLOCK, names.index("road"), 255))

    first = tmp_path / "first"
    save(first / "701_StillsRaw_full/0001TP_006690.png")
    save(
        first / "LabeledApproved_full/0001TP_006690_L.png",
        BLOCK[..., None] * np.uint8([64, 128, 64]),
    )
    (first / "label_colors.txt").write_text("64 128 64\tAnimal\n0 0 0\t\tVoid\n")
    names, masks = read(first)
    assert names == ["Animal"]
    assert_array_equal(masks["0001TP_006690"], np.where(BLOCK, 0, 255))


def test_inria_and_whu_bring_their_pixel_size(tmp_path):
    save(tmp_path / "inria/train/images/austin1.tif")
    save(tmp_path / "inria/train/gt/austin1.tif", BLOCK * 255)
    save(tmp_path / "inria/test/images/bellingham1.tif")
    save(tmp_path / "tiles/test/image/2_0.tif", texture(shape=(512, 512)))
    save(tmp_path / "tiles/test/label/2_0.tif", np.eye(512, dtype=bool))
    for name in ("inria", "tiles"):
        (sample,) = read_dataset(tmp_path / name).samples
        assert sample.pixel_size() == pytest.approx((0.3, 0.3))
    assert read_dataset(tmp_path / "tiles", gsd=0.45).samples[0].picture.gsd == 0.45


def read_coco(tmp_path, document):
    save(tmp_path / "a.jpg")
    (tmp_path / "_annotations.coco.json").write_text(json.dumps(document))
    return read(tmp_path)


def test_coco_polygons_and_both_kinds_of_runs_agree_with_pycocotools(tmp_path):
    speckle = (np.random.default_rng(0).random(SIZE) < 0.1) | (BLOCK > 0)
    packed = coco_masks.encode(np.asfortranarray(speckle, np.uint8))
    triangle = [[3.2, 4.1, 55.7, 12.3, 20.4, 36.8]]
    for drawn, expected, tolerance in (
        ({"size": SIZE, "counts": packed["counts"].decode()}, speckle, 0),
        ({"size": SIZE, "counts": [80, 40, 2280]}, np.indices(SIZE)[1] == 2, 0),
        (SQUARE, BLOCK, 0),
        (triangle, coco_masks.decode(coco_masks.frPyObjects(triangle, *SIZE))[..., 0], 0.005),
    ):
        mask = read_coco(tmp_path, coco([{"segmentation": drawn}]))[1]["a"]
        assert np.mean(mask != expected) <= tolerance


def test_coco_keeps_the_small_on_top_and_joins_categories_of_one_name(tmp_path):
    window = {"segmentation": [[8, 12, 12, 12, 12, 16, 8, 16]], "category_id": 11}
    wall = {"segmentation": SQUARE, "category_id": 12}
    box = {"segmentation": [], "bbox": [40, 0, 10, 10]}
    names, masks = read_coco(tmp_path, coco([window, wall, box], ("wall", "window", "Wall")))
    assert names == ["background", "wall", "window"]
    assert [masks["a"][at] for at in ((14, 10), (14, 20), (5, 45), (35, 5))] == [2, 1, 255, 0]


def test_coco_as_downloaded(tmp_path):
    (tmp_path / "annotations").mkdir()
    for split in ("train", "val"):
        save(tmp_path / f"{split}2017" / f"{split[0]}.jpg")
        document = coco([{"segmentation": SQUARE}], images=[f"{split[0]}.jpg"])
        for task in ("instances", "person_keypoints"):
            (tmp_path / "annotations" / f"{task}_{split}2017.json").write_text(json.dumps(document))
    assert split_names(tmp_path) == {"train": ["t"], "val": ["v"]}
    assert split_names(tmp_path / "annotations" / "instances_val2017.json") == {"val": ["v"]}


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (coco([{"bbox": [1, 1, 5, 5]}]), "boxes only"),
        (coco([{"segmentation": SQUARE, "category_id": 3}]), "category id 3"),
        (coco([], images=["gone.jpg"]), "'gone.jpg', which is missing"),
        (coco([{"segmentation": {"size": SIZE, "counts": [5]}}]), "do not add up"),
    ],
)
def test_a_fault_in_coco_is_named(tmp_path, document, cause):
    with pytest.raises(MansardError, match=rf"coco\.json.*{cause}"):
        read_coco(tmp_path, document)


@pytest.mark.parametrize(
    ("name", "layout", "images", "classes"),
    [
        ("massachusetts", "Massachusetts Buildings", 146, 2),
        ("inria", "INRIA Aerial Image Labeling", 52, 2),
        ("whu", "WHU Buildings", 2, 2),
        ("geotiffs", "rasters and polygons", 1, 2),
        ("camvid", "CamVid", 701, 11),
        ("labelmefacade", "LabelMeFacade", 247, 8),
        ("facade-coco", "COCO", 17, 11),
        ("labelme/annotated", "Labelme", 3, 7),
        ("labelme/primitives", "Labelme", 1, 8),
    ],
)
def test_every_real_set_loads(shared_data, name, layout, images, classes):
    dataset = read_dataset(shared_data / name)
    assert (dataset.layout, len(dataset.samples), len(dataset.present)) == (layout, images, classes)
