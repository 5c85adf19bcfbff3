"""Labelme's side of the benchmark: `labelme_peer.py SOURCE OUTPUT`, in Labelme's own environment.

It reads each file, paints its shapes, and saves the image and the mask, with Labelme's functions.
"""

import sys
import time
from pathlib import Path

import imgviz
from labelme import LabelFile, utils

source, output = map(Path, sys.argv[1:])
names = (source / "class_names.txt").read_text().split("\n")
ids = {name: index for index, name in enumerate(names)}
output.mkdir(exist_ok=True)

began = time.perf_counter()
for path in sorted(source.glob("*.json")):
    document = LabelFile(str(path))
    image = utils.img_data_to_arr(document.image_data)
    mask, _ = utils.shapes_to_label(image.shape, document.shapes, ids)
    imgviz.io.imsave(output / f"{path.stem}.jpg", image)
    imgviz.io.lblsave(output / f"{path.stem}.png", mask.astype("uint8"))
(output / "seconds").write_text(str(time.perf_counter() - began))
