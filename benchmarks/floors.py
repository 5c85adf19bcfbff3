"""The least that a job could take: `floors.py NETWORK WINDOWS PATH...` prints the seconds.

That is decoding the files whole, on every core, and then the network alone on that many windows.
"""

import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pyogrio
import rasterio

from mansard.runtimes.loading import load_predictor, open_model
from mansard.workers import core_count

MOST_TIMED = 60  # more photos or windows than this are timed on a sample


def decode(path):
    if path.suffix == ".gpkg":
        pyogrio.raw.read(path, layer=0)
    elif path.suffix in (".jpg", ".png"):
        cv2.imread(str(path))
    elif path.suffix in (".tif", ".tiff", ".jp2"):
        with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN=True), rasterio.open(path) as raster:
            raster.read()


def seconds_for(function, items):
    sample = items[:: len(items) // MOST_TIMED + 1]
    began = time.perf_counter()
    with ThreadPoolExecutor(core_count()) as pool:
        list(pool.map(function, sample))
    return (time.perf_counter() - began) * len(items) / max(len(sample), 1)


warnings.simplefilter("ignore")
name, windows, *paths = sys.argv[1:]
files = [file for path in map(Path, paths) for file in (path, *sorted(path.rglob("*")))]
decoding, network = seconds_for(decode, files), 0
if int(windows):
    model = open_model(name)
    predictor = load_predictor(model, "cpu", model.card.window)
    window = np.zeros((1, model.card.window, model.card.window, 3), np.uint8)
    seconds_for(predictor, [window] * (predictor.streams + 1))
    network = seconds_for(predictor, [window] * int(windows))
print(decoding, network)
