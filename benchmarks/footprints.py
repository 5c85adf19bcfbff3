"""Time `mansard footprints` beside geoai and a plain ONNX Runtime loop. Linux or macOS.

All run as whole processes, from start-up to files on disk, on a mosaic of the densest
hole-free tiles of Massachusetts Buildings.
"""

import argparse
import itertools
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from timing import MANSARD, measure

TILE = 256
TILES_ACROSS = 18  # 21.2 megapixels
TILES_ACROSS_LARGE = 57  # ten times that
LEAST_BUILT = 0.2


def write_towns(data, sizes):
    """Write a square mosaic for each path and number of tiles across."""
    import rasterio
    from rasterio.transform import from_origin
    from rasterio.windows import Window

    tiles = []
    for path in sorted((data / "train").glob("*.tiff")):
        label_path = data / "train_labels" / f"{path.stem}.tif"
        with rasterio.open(path) as scene, rasterio.open(label_path) as label:
            for _, window in scene.block_windows(1):
                whole = window.width == window.height == TILE
                if not (whole and scene.dataset_mask(window=window).all()):
                    continue
                if (label.read(1, window=window) > 0).mean() >= LEAST_BUILT:
                    tiles.append(scene.read(window=window))

    for path, across in sizes.items():
        side = across * TILE
        layout = {"width": side, "height": side, "count": 3, "dtype": "uint8", "tiled": True}
        place = {"crs": "EPSG:26986", "transform": from_origin(230_000, 900_000, 1, 1)}
        with rasterio.open(path, "w", compress="deflate", zlevel=1, **layout, **place) as town:
            corners = itertools.product(range(0, side, TILE), repeat=2)
            for (top, left), tile in zip(corners, itertools.cycle(tiles)):
                town.write(tile, window=Window(left, top, TILE, TILE))


def report(name, runs, across):
    megapixels = (across * TILE) ** 2 / 1e6
    seconds, memory = statistics.median(run[0] for run in runs), max(run[1] for run in runs)
    print(
        f"| {name} | {megapixels:.0f} | {seconds:.1f} | {megapixels / seconds:.2f} | {memory:.0f} |"
    )
    return seconds, memory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the Massachusetts Buildings folder")
    parser.add_argument("--geoai-python", required=True, help="a Python that has geoai-py")
    parser.add_argument("--model", default="buildings")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        town, large = folder / "town.tif", folder / "large.tif"
        # In another process: a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            sizes = {town: TILES_ACROSS, large: TILES_ACROSS_LARGE}
            pool.submit(write_towns, arguments.data, sizes).result()

        ours = [
            *MANSARD,
            "footprints",
            "--model",
            arguments.model,
            "--device",
            "cpu",
            "--overwrite",
        ]
        ours += ["-o", folder / "out.gpkg", "--mask", folder / "out.tif"]
        peer = [arguments.geoai_python, Path(__file__).with_name("geoai_peer.py"), folder]
        plain = [sys.executable, Path(__file__).with_name("onnx_peer.py"), folder]
        measure(peer)
        measure(plain)
        peer_runs, our_runs, call_runs, plain_runs = [], [], [], []
        for _ in range(arguments.runs):
            peer_runs.append(measure([*peer, town]))
            call_runs.append((float((folder / "seconds").read_text()), peer_runs[-1][1]))
            our_runs.append(measure([*ours, town]))
            plain_runs.append(measure([*plain, town]))
        large_run = measure([*ours, large])
        help_seconds = statistics.median(measure([*MANSARD, "--help"])[0] for _ in range(9))

    print("| | Mpx | seconds | Mpx/s | peak MB |\n| --- | --- | --- | --- | --- |")
    peer_seconds, _ = report("geoai, whole process, mask only", peer_runs, TILES_ACROSS)
    call_seconds, _ = report("geoai, the call alone", call_runs, TILES_ACROSS)
    plain_seconds, _ = report("ONNX Runtime, whole process, mask only", plain_runs, TILES_ACROSS)
    seconds, memory = report("Mansard, whole command, mask and polygons", our_runs, TILES_ACROSS)
    _, large_memory = report("Mansard, ten times the area", [large_run], TILES_ACROSS_LARGE)
    print(
        f"\nMansard is {peer_seconds / seconds:.1f} times as fast as geoai's process, and "
        f"{call_seconds / seconds:.1f} times as fast as its call.\n"
        f"It is {plain_seconds / seconds:.1f} times as fast as the ONNX Runtime loop.\n"
        f"Peak memory changes by {large_memory / memory - 1:+.0%} at ten times the area.\n"
        f"`mansard --help` takes {help_seconds:.3f} s."
    )


if __name__ == "__main__":
    main()
