"""Time scoring a pair of 2048² masks of 15 classes, HD95 included, beside MONAI."""

import argparse
import statistics
import time
import warnings
from contextlib import closing

import cv2
import numpy as np
import torch
from monai.metrics import compute_hausdorff_distance, compute_iou

from mansard.classes import named_classes
from mansard.scoring.images import Tallier
from mansard.tiling import Box

SIDE, CLASSES = 2048, 15


def masks():
    """Regions like a street's, and the same with their boundaries astray."""
    random = np.random.default_rng(0)

    def smooth(cells):
        planes = random.normal(size=(CLASSES, cells, cells)).astype(np.float32)
        return np.stack(
            [cv2.resize(p, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC) for p in planes]
        )

    scores = smooth(8)
    return [planes.argmax(0).astype(np.uint8) for planes in (scores, scores + 0.15 * smooth(32))]


def ours(truth, predicted):
    """All that `evaluate` measures: boundary IoU and the kind of each error too."""
    classes = named_classes(map(str, range(CLASSES)))
    with closing(Tallier(classes, truth.shape, None)) as tallier:
        tallier.add(Box(0, 0, SIDE, SIDE), truth, predicted)
        tally = tallier.finish()
    scores = tally.confusion.scores(tally.counts)
    return scores.miou, scores.mhd95


def theirs(truth, predicted):
    pair = [
        torch.from_numpy(m)[None, None] == torch.arange(CLASSES)[:, None, None]
        for m in (predicted, truth)
    ]
    with warnings.catch_warnings(action="ignore"):
        distances = compute_hausdorff_distance(*pair, include_background=True, percentile=95)
    return compute_iou(*pair).nanmean().item(), distances.nanmean().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs, pair = parser.parse_args().runs, masks()
    times, results = {theirs: [], ours: []}, {}
    for _ in range(runs):
        for score, taken in times.items():
            began = time.perf_counter()
            results[score] = score(*pair)
            taken.append(time.perf_counter() - began)
    seconds = {score: statistics.median(taken) for score, taken in times.items()}
    print("| | seconds | mIoU | mHD95 |\n| --- | --- | --- | --- |")
    for name, score in (("MONAI", theirs), ("Mansard", ours)):
        print(
            f"| {name} | {seconds[score]:.3f} | {results[score][0]:.4f} | {results[score][1]:.1f} |"
        )
    print(f"\nMansard is {seconds[theirs] / seconds[ours]:.1f} times as fast.")


if __name__ == "__main__":
    main()
