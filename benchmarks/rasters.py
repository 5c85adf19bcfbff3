"""Time `footprints` on the inputs that it was not tuned to, each beside the time to decode it."""

import argparse
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from footprints import write_towns
from timing import MANSARD, measure

TILES_ACROSS = 12
CHIP = 128


def write_inputs(data, folder, chips):
    """Returns each input's path, megapixels and seconds to decode."""
    import cv2
    import numpy as np
    import rasterio
    from affine import Affine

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
    inputs = {
        "one chip": write("chip.tif", pixels[:, :256, :256]),
        f"{chips:,} chips": folder / "chips",
        "dense town": folder / "town.tif",
        "empty fields": write("field.tif", field + np.uint8([[[70]], [[95]], [[55]]]), **tiled),
        "5 cm pixels": write(
            "fine.tif", fine, grid @ Affine.scale(0.05), tiled=True, compress="jpeg"
        ),
        "strips": write("strips.tif", pixels, compress="lzw"),
        "uint16": write("deep.tif", pixels.astype("uint16") * 8, **tiled),
        "JPEG 2000": write("town.jp2", pixels, driver="JP2OpenJPEG", quality=15),
    }

    def decode(path):
        began, count = time.perf_counter(), 0
        for file in path.iterdir() if path.is_dir() else [path]:
            with rasterio.open(file) as raster:
                count += raster.read()[0].size
        return path, count / 1e6, time.perf_counter() - began

    return {name: decode(path) for name, path in inputs.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the Massachusetts Buildings folder")
    parser.add_argument("--chips", type=int, default=5000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        # In another process: a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            inputs = pool.submit(write_inputs, given.data, folder, given.chips).result()
        print("| | Mpx | decoding alone, s | the command, s | peak MB |\n" + "| --- " * 5 + "|")
        for name, (path, megapixels, floor) in inputs.items():
            options = ["-o", folder / "out.gpkg", "--device", "cpu", "--overwrite"]
            seconds, memory = measure([*MANSARD, "footprints", path, *options])
            print(
                f"| {name} | {megapixels:.1f} | {floor:.2f} | {seconds:.1f} | {memory:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
