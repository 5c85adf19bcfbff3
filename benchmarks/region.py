"""Time `footprints` on a gigapixel mosaic and on a strip 400,000 px wide, beside the 21 Mpx town.

Every tile is a link to one file of dense town, with its own place, so the mosaic is read as
any other and takes no room. The strip is one GeoTIFF.
"""

import argparse
import itertools
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from footprints import TILE, TILES_ACROSS, write_towns
from timing import MANSARD, measure

SIDE = TILE * TILES_ACROSS
MOSAIC_TILES = 7
STRIP = (1408, 400_000)


def write_inputs(data, folder):
    import rasterio
    from rasterio.windows import Window

    write_towns(data, {folder / "town.tif": TILES_ACROSS})
    with rasterio.open(folder / "town.tif") as town:
        pixels, profile = town.read(), town.profile | {"zlevel": 1, "bigtiff": "yes"}
    with rasterio.open(
        folder / "strip.tif", "w", **profile | {"height": STRIP[0], "width": STRIP[1]}
    ) as strip:
        for left in range(0, STRIP[1], SIDE):
            part = pixels[:, : STRIP[0], : STRIP[1] - left]
            strip.write(part, window=Window(left, 0, part.shape[2], STRIP[0]))

    (folder / "mosaic").mkdir()
    for row, column in itertools.product(range(MOSAIC_TILES), repeat=2):
        tile = folder / "mosaic" / f"{row}-{column}.tif"
        tile.hardlink_to(folder / "town.tif")
        place = f"{200_000 + column * SIDE}, 1, 0, {900_000 - row * SIDE}, 0, -1"
        Path(f"{tile}.aux.xml").write_text(
            f"<PAMDataset><GeoTransform>{place}</GeoTransform></PAMDataset>"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the Massachusetts Buildings folder")
    arguments = parser.parse_args()
    sizes = {
        "town.tif": SIDE**2,
        "mosaic": (MOSAIC_TILES * SIDE) ** 2,
        "strip.tif": STRIP[0] * STRIP[1],
    }
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        # In another process: a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_inputs, arguments.data, folder).result()
        print("| | Mpx | seconds | seconds a Mpx | peak MB | MB written |\n" + "| --- " * 6 + "|")
        for name, pixels in sizes.items():
            layer, mask = folder / "out.gpkg", folder / "out.tif"
            options = ["-o", layer, "--mask", mask, "--device", "cpu", "--overwrite"]
            seconds, memory = measure([*MANSARD, "footprints", folder / name, *options])
            written = (layer.stat().st_size + mask.stat().st_size) / 1e6
            rate = 1e6 * seconds / pixels
            print(
                f"| {name} | {pixels / 1e6:,.0f} | {seconds:.1f} | {rate:.3f} "
                f"| {memory:.0f} | {written:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
