"""Inputs that Mansard was not tuned to, made from the shared data, for commands.py."""

import itertools
import shutil

import cv2
import numpy as np
import rasterio
from affine import Affine
from footprints import write_towns
from survey import write_panoramas

import mansard

TILES_ACROSS = 12
CHIP = 128
PHOTO = (4032, 3024)
DISTINCT_PHOTOS = 20


def write_rasters(data, folder, chips):
    write_towns(data, {folder / "town.tif": TILES_ACROSS})
    with rasterio.open(folder / "town.tif") as town:
        pixels, crs, grid = town.read(), town.crs, town.transform

    def write(name, bands, transform=grid, **options):
        layout = dict(zip(("count", "height", "width"), bands.shape, strict=True))
        with rasterio.open(
            folder / name, "w", crs=crs, transform=transform, dtype=bands.dtype, **layout, **options
        ) as raster:
            raster.write(bands)
        return folder / name

    (folder / "chips").mkdir()
    across = pixels.shape[1] // CHIP
    for number in range(chips):
        row, column = divmod(number, 100)
        part = pixels[:, row % across * CHIP :, column % across * CHIP :][:, :CHIP, :CHIP]
        write(f"chips/{number}.tif", part, grid @ Affine.translation(column * CHIP, row * CHIP))
    fine = np.stack([cv2.resize(band[:400, :400], None, fx=20, fy=20) for band in pixels])
    field = np.random.default_rng(0).integers(12, size=pixels.shape, dtype="uint8")
    tiled = {"tiled": True, "compress": "deflate", "zlevel": 1}
    write("chip.tif", pixels[:, :256, :256])
    write("field.tif", field + np.uint8([[[70]], [[95]], [[55]]]), **tiled)
    write("fine.tif", fine, grid @ Affine.scale(0.05), tiled=True, compress="jpeg")
    write("strips.tif", pixels, compress="lzw")
    write("deep.tif", pixels.astype("uint16") * 8, **tiled)
    write("town.jp2", pixels, driver="JP2OpenJPEG", quality=15)


def write_photos(data, folder, photos):
    """Of a phone's size. The many are half as wide, and links to a few, to spare the disk."""
    for name in ("one", "twenty", "halved", "many"):
        (folder / name).mkdir()
    sources = sorted((data / "labelmefacade/val/images").iterdir())[:DISTINCT_PHOTOS]
    for source in sources:
        pixels = cv2.imread(str(source))
        size = PHOTO if pixels.shape[1] >= len(pixels) else PHOTO[::-1]
        cv2.imwrite(str(folder / "twenty" / source.name), cv2.resize(pixels, size))
        cv2.imwrite(str(folder / "halved" / source.name), cv2.resize(pixels, np.array(size) // 2))
    shutil.copy(folder / "twenty" / sources[0].name, folder / "one/photo.jpg")
    made = sorted((folder / "halved").iterdir())
    for number, path in zip(range(photos), itertools.cycle(made)):
        (folder / "many" / f"{number}.jpg").hardlink_to(path)
    write_panoramas(sorted((data / "panoramas").iterdir()), folder / "panorama", 1)


def write_inputs(data, folder, chips, photos):
    write_rasters(data / "massachusetts", folder, chips)
    write_photos(data, folder, photos)
    mansard.dataset_convert(data / "camvid", folder / "voc")
    for name in ("chip", "town"):
        for threshold in (0.4, 0.6):
            layer = folder / f"{name}{threshold}.gpkg"
            mansard.footprints(folder / f"{name}.tif", layer, threshold=threshold)
