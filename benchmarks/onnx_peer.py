"""A plain ONNX Runtime loop over stock SegFormer-B0: `onnx_peer.py FOLDER [RASTER]`.

Without a raster, it exports the network with random weights, which time as trained ones do.
"""

import itertools
import sys
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import rasterio

WINDOW, OVERLAP = 512, 64


def export(path):
    import torch
    import transformers

    network = transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig()).eval()
    torch.onnx.export(network, (torch.zeros(1, 3, WINDOW, WINDOW),), path, input_names=["images"])


def predict(path, raster, output):
    session = onnxruntime.InferenceSession(path)
    with rasterio.open(raster) as source:
        pixels, profile = source.read(), source.profile
    votes = np.zeros(pixels.shape[1:], np.float32)
    starts = ([*range(0, n - WINDOW, WINDOW - OVERLAP), n - WINDOW] for n in votes.shape)
    for top, left in itertools.product(*starts):
        where = slice(top, top + WINDOW), slice(left, left + WINDOW)
        ground, roof = session.run(None, {"images": pixels[None, :, *where] / np.float32(255)})[0][
            0
        ]
        votes[where] += cv2.resize(roof - ground, (WINDOW, WINDOW))
    with rasterio.open(output, "w", **(profile | {"count": 1})) as mask:
        mask.write((votes > 0).view(np.uint8), 1)


folder = Path(sys.argv[1])
if len(sys.argv) == 2:
    export(folder / "segformer.onnx")
else:
    predict(folder / "segformer.onnx", sys.argv[2], folder / "plain.tif")
