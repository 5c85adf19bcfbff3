"""Small generated label files, and a way to read a dataset back as arrays."""

import base64
import io
import json

import numpy as np
import pyogrio
import shapely
from PIL import Image
from scenes import ORIGIN, UTM

from mansard.datasets.reading import read_dataset
from mansard.tiling import Box

SIZE = (40, 60)
BLOCK = np.zeros(SIZE, np.uint8)
BLOCK[10:21, 5:31] = 1


def texture(seed=0, shape=SIZE):
    coarse = np.random.default_rng(seed).integers(0, 256, (12, 12, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize(shape[::-1], Image.Resampling.BICUBIC))


def save(path, pixels=None, palette=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(texture() if pixels is None else pixels)
    if palette is not None:
        image.putpalette(np.asarray(palette, np.uint8).tobytes())
    image.save(path, **options)
    return path


def as_base64(pixels):
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "PNG")
    return base64.b64encode(stream.getvalue()).decode()


def write_pairs(root, masks, **options):
    """`images/` and `masks/`, from masks by name."""
    for seed, (name, mask) in enumerate(masks.items()):
        save(root / "images" / f"{name}.jpg", texture(seed, mask.shape[:2]))
        save(root / "masks" / f"{name}.png", mask, **options)
    return root


def shape(label="road", kind="rectangle", points=((5, 10), (30, 20)), **fields):
    return {"label": label, "points": points, "shape_type": kind, **fields}


def write_labelme(path, shapes, encoding="utf-8", image=True, **fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    if image:
        save(path.with_suffix(".jpg"))
    document = {"shapes": shapes, "imagePath": f"{path.stem}.jpg", "imageData": None, **fields}
    path.write_text(json.dumps(document, ensure_ascii=False), encoding=encoding)
    return path


def coco(annotations, categories=("wall",), images=("a.jpg",)):
    return {
        "images": [
            {"id": i, "file_name": name, "height": SIZE[0], "width": SIZE[1]}
            for i, name in enumerate(images)
        ],
        "categories": [{"id": 10 + i, "name": name} for i, name in enumerate(categories)],
        "annotations": [{"image_id": 0, "category_id": 10, **fields} for fields in annotations],
    }


def ground_boxes(boxes):
    """Boxes of 1 m pixels as polygons in UTM."""
    x, y = ORIGIN
    return [shapely.box(x + left, y - low, x + right, y - top) for top, left, low, right in boxes]


def write_polygons(path, polygons, crs=UTM, layer=None, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    values = [np.array(column) for column in columns.values()]
    wkb = shapely.to_wkb(np.array(polygons, object))
    pyogrio.raw.write(
        path, wkb, values, list(columns), layer=layer, geometry_type="Unknown", crs=crs
    )
    return path


def contents(sample):
    """Its pixels and its class ids."""
    with sample.open() as opened:
        whole = Box(0, 0, *opened.image.shape)
        return opened.image.read(whole)[0], opened.ids(whole)


def read(root, **options):
    """The class names, and the masks by sample name."""
    dataset = read_dataset(root, **options)
    masks = {sample.name: contents(sample)[1] for sample in dataset.samples}
    return [entry.name for entry in dataset.classes], masks


def split_names(root, **options):
    splits = read_dataset(root, **options).splits
    return {name: [sample.name for sample in samples] for name, samples in splits.items()}
