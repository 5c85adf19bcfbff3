"""Small generated rasters and datasets, and ways to read results back."""

import warnings
from typing import NamedTuple

import numpy as np
import pyogrio
import rasterio
import shapely
from rasterio.transform import from_origin

UTM = "EPSG:32633"
# On the zone's central meridian near 60° N, where a grid metre is 1.0004 m of ground.
ORIGIN = (500_000, 6_650_000)
GRASS, ROOF = (40, 110, 50), (220, 60, 50)
HOUSES = [(10, 12, 30, 36), (50, 50, 80, 100), (100, 120, 118, 140), (20, 110, 44, 134)]
HOUSE_AREAS = sorted((bottom - top) * (right - left) for top, left, bottom, right in HOUSES)


def roofs(shape=(130, 150), houses=HOUSES):
    mask = np.zeros(shape, bool)
    for top, left, bottom, right in houses:
        mask[top:bottom, left:right] = True
    return mask


def paint(mask):
    """Red roofs on green ground, (3, H, W)."""
    return np.where(mask, np.reshape(ROOF, (3, 1, 1)), np.reshape(GRASS, (3, 1, 1))).astype("uint8")


def open_quietly(path, *arguments, **options):
    with warnings.catch_warnings(action="ignore"):
        return rasterio.open(path, *arguments, **options)


def write(path, bands, size=1.0, valid=None, tags=None, names=None, palette=None, **profile):
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = bands.shape
    profile = {"crs": UTM, "transform": from_origin(*ORIGIN, size, size), **profile}
    layout = {"count": count, "height": height, "width": width, "dtype": bands.dtype}
    with open_quietly(path, "w", **layout, **profile) as dataset:
        if tags:
            dataset.colorinterp = [rasterio.enums.ColorInterp[tag] for tag in tags]
        if names:
            dataset.descriptions = names
        if palette:
            dataset.write_colormap(1, palette)
        dataset.write(bands)
        if valid is not None:
            dataset.write_mask(valid)
    return path


def read_mask(path):
    with open_quietly(path) as dataset:
        return dataset.read(1)


class Layer(NamedTuple):
    polygons: np.ndarray
    columns: dict
    crs: str | None


def read_layer(path, layer=0):
    meta, _, wkb, values = pyogrio.raw.read(path, layer=layer)
    return Layer(shapely.from_wkb(wkb), dict(zip(meta["fields"], values, strict=True)), meta["crs"])


def iou(one, other):
    return (one & other).sum() / (one | other).sum()


def write_dataset(root, building=255, counts=(("train", 3), ("val", 1), ("test", 2))):
    """The Massachusetts layout. Every scene has a strip of no-data with false labels under it."""
    random = np.random.default_rng(0)
    for split, count in counts:
        for index in range(count):
            corners = random.integers(0, 105, (7, 2))
            truth = roofs((128, 128), [(y, x, y + 20, x + 24) for y, x in corners])
            image = paint(truth) + random.integers(0, 30, (3, 128, 128), np.uint8)
            valid = np.ones_like(truth)
            valid[:, :16], truth[:, :16] = False, True
            write(root / split / f"scene{index}.tiff", image, valid=valid)
            labels = truth[None] * np.uint8(building)
            write(root / f"{split}_labels" / f"scene{index}.tif", labels)
    return root
