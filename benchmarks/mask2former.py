"""Time Mask2Former on Swin-B at 512², in transformers and in Mansard, with equal weights."""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

from timing import QUIET

SIDE = 512
CLASSES = 15


def save_checkpoint(folder):
    import transformers

    swin = transformers.SwinConfig(
        embed_dim=128,
        depths=[2, 2, 18, 2],
        num_heads=[4, 8, 16, 32],
        window_size=12,
        out_features=["stage1", "stage2", "stage3", "stage4"],
    )
    config = transformers.Mask2FormerConfig(backbone_config=swin, num_labels=CLASSES)
    network = transformers.Mask2FormerForUniversalSegmentation(config).eval()
    network.save_pretrained(folder)
    return network


def median_seconds(function, runs):
    times = []
    for _ in range(runs + 1):
        began = time.perf_counter()
        function()
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])


def compare(folder, runs):
    import numpy as np
    import torch

    from mansard.runtimes.conversion import converted
    from mansard.runtimes.loading import open_model
    from mansard.runtimes.openvino_cpu import OpenVinoPredictor
    from mansard.runtimes.pytorch import normalise

    theirs, model = save_checkpoint(folder), open_model(folder)
    window = np.random.default_rng(0).integers(256, size=(1, SIDE, SIDE, 3), dtype=np.uint8)
    images = normalise(torch.from_numpy(window), model.card.normalisation).contiguous()
    onnx = converted(model, SIDE)
    with torch.inference_mode():
        peer = median_seconds(lambda: theirs(images), runs)
    print("| | seconds | ratio |\n| --- | --- | --- |")
    print(f"| transformers, float32, the network alone | {peer:.2f} | |")
    for bfloat16 in (False, True):
        ours = OpenVinoPredictor(
            onnx, model.card.model_copy(update={"bfloat16": bfloat16}), SIDE, 1
        )
        seconds = median_seconds(lambda ours=ours: ours(window), runs)
        print(f"| Mansard: {ours.description} | {seconds:.2f} | {peer / seconds:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    with tempfile.TemporaryDirectory() as temporary:
        os.environ.update(QUIET, HF_ASSETS_CACHE=temporary)
        compare(Path(temporary, "checkpoint"), parser.parse_args().runs)


if __name__ == "__main__":
    main()
