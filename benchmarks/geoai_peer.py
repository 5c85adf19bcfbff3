"""geoai's side of the benchmark: `geoai_peer.py FOLDER [RASTER]`, in geoai's own environment.

Without a raster, it saves a SegFormer-B0 with random weights, which time as trained ones do.
"""

import sys
import time
from pathlib import Path

import segmentation_models_pytorch as smp
import torch
from geoai import semantic_segmentation

folder = Path(sys.argv[1])
weights = folder / "segformer.pth"

if len(sys.argv) == 2:
    torch.save(smp.Segformer("mit_b0", encoder_weights=None, classes=2).state_dict(), weights)
else:
    began = time.perf_counter()
    semantic_segmentation(
        sys.argv[2],
        str(folder / "geoai.tif"),
        str(weights),
        architecture="segformer",
        encoder_name="mit_b0",
        num_classes=2,
        window_size=512,
        overlap=64,
        device=torch.device("cpu"),
        quiet=True,
    )
    (folder / "seconds").write_text(str(time.perf_counter() - began))
