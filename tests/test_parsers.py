"""Whatever a file holds, reading it gives a result or a refusal that names it."""

import copy
import json
import struct
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from labels import BLOCK, SIZE, as_base64, coco, ground_boxes, read, save, shape, write_pairs
from pycocotools import mask as coco_masks
from scenes import HOUSES, UTM, paint, roofs, write

from mansard import MansardError
from mansard.datasets import labelme, listing
from mansard.datasets.rle import run_lengths, run_mask

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
WORDS = ["mask", "circle", "point", "line", "a.jpg", "..", "\0", "Polygon", "__ignore__", " "]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=8,
)
DOCUMENTS = {
    "a.json": {
        "shapes": [shape(), shape(kind="mask", mask=as_base64(BLOCK)), shape(kind="circle")],
        "imagePath": "a.jpg",
        "imageData": None,
        "imageHeight": SIZE[0],
        "imageWidth": SIZE[1],
    },
    "coco.json": coco(
        [
            {"segmentation": [[5, 10, 31, 10, 31, 21]], "bbox": [1, 2, 3, 4]},
            {"segmentation": {"size": SIZE, "counts": [80, 40, 2280]}},
            {"segmentation": {"size": SIZE, "counts": "`2X1XW2"}},
        ]
    ),
    "town.geojson": {
        "type": "FeatureCollection",
        "crs": {"type": "name", "properties": {"name": UTM}},
        "features": [
            {"type": "Feature", "properties": {"class": "a"}, "geometry": box.__geo_interface__}
            for box in ground_boxes(HOUSES[:2])
        ],
    },
}


def set_with(root, name):
    """A sound dataset, for which `name` is the file to write."""
    if name.endswith(".geojson"):
        write(root / "town.tif", paint(roofs()))
    elif name.endswith(".json"):
        save(root / "a.jpg")
    else:
        write_pairs(root, {"a": BLOCK})
    return root / name


def reads_or_names_the_file(name, data):
    with tempfile.TemporaryDirectory() as folder:
        set_with(Path(folder), name).write_bytes(data)
        try:
            names, masks = read(Path(folder))
        except MansardError as refusal:
            assert Path(name).name in str(refusal) or "holds no image that has labels" in str(
                refusal
            )
        else:
            assert all(set(np.unique(mask)) <= {*range(len(names)), 255} for mask in masks.values())


def places(node):
    keys = range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ()
    return [place for key in keys for place in ((node, key), *places(node[key]))]


@pytest.mark.parametrize("name", DOCUMENTS)
def test_the_documents_are_sound_before_they_are_changed(tmp_path, name):
    set_with(tmp_path, name).write_text(json.dumps(DOCUMENTS[name]))
    assert all(mask.any() for mask in read(tmp_path)[1].values())


@pytest.mark.parametrize("name", DOCUMENTS)
@seeded
@given(data=st.data())
def test_any_change_to_a_document(name, data):
    document = json.loads(json.dumps(DOCUMENTS[name]))
    for _ in range(data.draw(st.integers(1, 2))):
        node, key = data.draw(st.sampled_from(places(document)))
        if data.draw(st.integers(0, 3)):
            node[key] = copy.deepcopy(data.draw(VALUES))
        else:
            del node[key]
    reads_or_names_the_file(name, json.dumps(document).encode())


@pytest.mark.parametrize("name", [*DOCUMENTS, "masks/a.png", "images/a.jpg"])
@settings(seeded, max_examples=60)
@given(start=st.floats(0, 1), lost=st.integers(0, 2000), junk=st.binary(max_size=20))
def test_any_damage_to_its_bytes(name, start, lost, junk):
    with tempfile.TemporaryDirectory() as folder:
        path = set_with(Path(folder), name)
        sound = path.read_bytes() if path.exists() else json.dumps(DOCUMENTS[name]).encode()
    at = int(start * len(sound))
    reads_or_names_the_file(name, sound[:at] + junk + sound[at + lost :])


PIECES = ["[classes]", "[merge]", "ignore", "value", "colour", "road", "#ff0000", "0", "1", "255"]


@pytest.mark.parametrize("name", ["classes.toml", "classes.txt", "train.txt"])
@seeded
@given(st.lists(st.sampled_from([*PIECES, *'\n\n\n =,;:"{}[]\t']) | st.text(max_size=3)))
def test_any_text_in_a_class_file_or_a_list(name, pieces):
    reads_or_names_the_file(name, "".join(pieces).encode())


@seeded
@given(
    arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=70), elements=st.integers(0, 1))
)
def test_runs_decode_to_what_pycocotools_encoded(mask):
    text = coco_masks.encode(np.asfortranarray(mask))["counts"].decode()
    assert np.array_equal(run_mask(run_lengths(text, mask.shape), mask.shape), mask)


def vast_png():
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 90_000, 90_000, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b"") + chunk(b"IEND", b"")


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.json", b'{"shapes": ' + b"[" * 100_000, "recursion limit"),
        ("coco.json", b'{"categories": ' + b"[" * 100_000, "recursion limit"),
        ("a.json", json.dumps({"shapes": [shape(points=[(0, 0), (1e9, 1)])]}).encode(), "200000"),
        ("a.json", json.dumps({"shapes": [shape()] * 50_001}).encode(), "50000"),
        ("classes.txt", b"road\n" * 300_000, "limit of 1 MB"),
        ("images/a.jpg", vast_png(), "600,000,000"),
        ("masks/a.png", vast_png(), "600,000,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_past_a_limit_is_refused(tmp_path, name, data, cause):
    set_with(tmp_path, name).write_bytes(data)
    with pytest.raises(MansardError, match=rf"{Path(name).name}.*{cause}"):
        read(tmp_path)


def test_a_huge_file_and_a_deep_folder_are_refused_unread(tmp_path):
    with set_with(tmp_path, "a.json").open("wb") as stream:
        stream.truncate(labelme.MAX_BYTES + 1)
    with pytest.raises(MansardError, match=r"a\.json is over the limit of 256 MB"):
        read(tmp_path)
    tmp_path.joinpath(*"d" * (listing.MAX_DEPTH + 1)).mkdir(parents=True)
    with pytest.raises(MansardError, match="folders deep"):
        read(tmp_path)
