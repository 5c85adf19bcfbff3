import shutil

import numpy as np
import pytest
from labels import BLOCK, read, save, shape, split_names, texture, write_labelme, write_pairs
from numpy.testing import assert_array_equal
from PIL import Image

import mansard
from mansard import MansardError
from mansard.datasets.reading import read_dataset
from mansard.datasets.splitting import for_training


@pytest.mark.parametrize(
    "pattern",
    [
        "site_{place:03}_{view}",
        "walk{place}_{part:06}",
        "video_{place}_frame_{part:04}",
        "walk{place}/{part:04}",
        "austin{place}_{part}_256",
        "scene_{place}_r{part}_c0",
        "IMG_{place}_scaled_{part}_png_jpg.rf.a{part}b{place}",
    ],
)
def test_a_place_is_always_in_one_split(tmp_path, pattern):
    places = {
        pattern.format(place=place, part=part, view=view): place
        for place in range(1, 11)
        for part, view in enumerate(("front", "right", "back", "left"))
    }
    write_pairs(tmp_path, dict.fromkeys(places, BLOCK))
    place_of = {name.replace("/", "_"): place for name, place in places.items()}
    for seed in range(3):
        splits = mansard.dataset_split(tmp_path, seed=seed, overwrite=True).splits
        assert splits == split_names(tmp_path)
        assert sum(len({place_of[name] for name in names}) for names in splits.values()) == 10
        assert [len(names) for names in splits.values()] in ([28, 8, 4], [28, 4, 8], [32, 4, 4])


def test_rare_classes_reach_every_split(tmp_path):
    masks = {f"IMG_{index}": BLOCK * (1 + (index < 3) + (index < 6)) for index in range(40)}
    write_pairs(tmp_path, masks)
    for seed in range(5):
        mansard.dataset_split(tmp_path, seed=seed, overwrite=True)
        for samples in read_dataset(tmp_path).splits.values():
            assert set().union(*(sample.present for sample in samples)) == {0, 1, 2, 3}


def test_one_video_is_split_in_stretches_and_one_panorama_not_at_all(tmp_path, caplog):
    write_pairs(tmp_path / "video", {f"frame_{index}": BLOCK for index in range(40)})
    splits = mansard.dataset_split(tmp_path / "video").splits.values()
    assert sum(len({int(name[6:]) // 4 for name in names}) for names in splits) == 10
    assert "flatter" in caplog.text

    write_pairs(tmp_path / "pano", {"a_front": BLOCK, "a_back": BLOCK})
    with pytest.raises(MansardError, match="one place only"):
        mansard.dataset_split(tmp_path / "pano")


def test_splits_are_replaced_only_when_asked(dataset):
    with pytest.raises(MansardError, match="--overwrite"):
        mansard.dataset_split(dataset)
    mansard.dataset_split(dataset, overwrite=True)
    mansard.dataset_split(dataset, test=0, overwrite=True)
    assert list(split_names(dataset)) == ["train", "val"]


def test_validation_comes_out_of_train_and_never_test(dataset):
    for name in ("val", "val_labels"):
        shutil.rmtree(dataset / name)
    train, val = for_training(read_dataset(dataset), seed=0)
    assert (len(train), len(val)) == (2, 1)
    assert {sample.split for sample in train + val} == {"train"}


def test_a_conversion_reads_back_the_same_and_can_be_split(tmp_path, command):
    for name, label in zip("abc", ('say "hi"', "工业建筑", "2 storey, old"), strict=True):
        write_labelme(tmp_path / "site" / f"{name}.json", [shape(label)])
    before, voc = read(tmp_path / "site"), tmp_path / "site" / "voc"
    assert command("dataset", "convert", voc.parent, "-o", voc).exit_code == 0
    np.testing.assert_equal(read(voc), before)
    np.testing.assert_equal(read(voc.parent), before)
    assert Image.open(voc / "SegmentationClass" / "a.png").mode == "P"
    assert (voc / "JPEGImages" / "a.jpg").read_bytes() == (voc.parent / "a.jpg").read_bytes()
    assert "1 train, 1 val, 1 test" in command("dataset", "split", voc).stdout


def test_a_conversion_keeps_splits_and_no_data(tmp_path, dataset):
    mansard.dataset_convert(dataset, tmp_path / "voc")
    assert split_names(tmp_path / "voc") == split_names(dataset)
    converted, original = (read(root)[1]["val_scene0"] for root in (tmp_path / "voc", dataset))
    assert (converted[:, :16] == 255).all()
    assert_array_equal(converted[:, 16:], original[:, 16:])


def test_a_conversion_loses_nothing(tmp_path):
    source, voc = write_pairs(tmp_path / "set", {"a": BLOCK, "b": BLOCK}), tmp_path / "voc"
    mansard.dataset_convert(source, voc)
    (voc / "notes.txt").write_text("mine")
    with pytest.raises(MansardError, match="--overwrite"):
        mansard.dataset_convert(source, voc)
    with pytest.raises(MansardError, match="holds the input"):
        mansard.dataset_convert(voc, voc, overwrite=True)

    broken = source / "images" / "b.jpg"
    broken.write_bytes(broken.read_bytes()[:-400])
    with pytest.raises(MansardError, match=r"b\.jpg"):
        mansard.dataset_convert(source, voc, overwrite=True)
    assert list(read(voc)[1]) == ["a", "b"]

    for path in source.glob("*/b.*"):
        path.unlink()
    mansard.dataset_convert(source, voc, overwrite=True)
    assert list(read(voc)[1]) == ["a"]
    assert (voc / "notes.txt").read_text() == "mine"
    assert not list(tmp_path.rglob(".*"))


def test_a_check_names_every_fault_and_the_near_duplicate(tmp_path, command):
    root, hostile = tmp_path / "set", "&lt;b&gt; & co"
    (root / "classes.txt").parent.mkdir()
    (root / "classes.txt").write_text("background\n<script>alert(1)</script>\ntree")
    write_pairs(root / "train", {"a": BLOCK, "b": BLOCK * 9, "c": BLOCK, hostile: BLOCK})
    write_pairs(root / "val", {"copy": BLOCK, "other": BLOCK})
    save(root / "val/images/copy.jpg", texture(0) // 2 + 60, quality=50)
    save(root / "val/images/other.jpg", texture(99))
    save(root / "train/masks/c.png", BLOCK[:20])
    save(root / "train/images/alone.jpg")

    result = mansard.dataset_check(root, tmp_path / "check.html")
    assert result.near_duplicates == [("a", "copy")]
    assert result.class_pixels["<script>alert(1)</script>"] == 4 * BLOCK.sum()
    page = result.path.read_text(encoding="utf-8")
    for cause in ("b.png holds the value 9", "c.png is 60 × 20", "alone.jpg has no", "of: tree"):
        assert cause in page
    assert "<script" not in page
    assert "&amp;lt;b&amp;gt; &amp; co" in page
    assert "http" not in page.replace("http-equiv", "")
    assert command("dataset", "check", root, "-o", tmp_path / "again").exit_code == 1


def test_a_sound_set_passes_its_check(tmp_path, dataset, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = command("dataset", "check", dataset)
    assert result.exit_code == 0
    assert "town-check.html: 0 faults" in result.stdout
