"""Whether SAM earns its place: its polygons from boxes, and its snapping of pre-labels."""

import argparse
from pathlib import Path

import cv2
import numpy as np

from mansard.classes import IGNORED
from mansard.datasets.reading import read_dataset
from mansard.datasets.shapes import Shape, paint
from mansard.labelling.refining import outline_prompts, snap
from mansard.labelling.sam import Sam
from mansard.models.scene import Scene
from mansard.runtimes.loading import load_predictor, open_model
from mansard.runtimes.segmenting import segment
from mansard.scoring.confusion import Confusion
from mansard.tiling import Box

LEAST_PIXELS = 400
MOST_OF_A_CLASS = 2
ROUGHNESS = 0.05  # of a box's size, as a standard deviation


def box_ious(truth, classes, sight, random):
    """For the largest true regions of each class: its name, SAM's IoU, and the bare box's."""
    for entry in classes:
        _, pieces, stats, _ = cv2.connectedComponentsWithStats((truth == entry.id).view(np.uint8))
        for number in 1 + np.argsort(-stats[1:, 4])[:MOST_OF_A_CLASS]:
            x, y, wide, high, area = stats[number]
            if area < LEAST_PIXELS:
                continue
            corners = [[x, y], [x + wide, y + high]] + random.normal(0, ROUGHNESS, (2, 2)) * (
                wide,
                high,
            )
            box = {"label": "", "shape_type": "rectangle", "points": corners.tolist()}
            region, ious = pieces == number, []
            for shapes in (outline_prompts([box], sight), [box]):
                drawn = [Shape("", s["shape_type"], np.array(s["points"])) for s in shapes]
                found = np.asarray(paint(drawn, [1] * len(drawn), truth.shape)) & (truth != IGNORED)
                ious.append((region & found).sum() / (region | found).sum())
            yield entry.name, *ious


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelmefacade", type=Path)
    parser.add_argument("--split", default="val")
    parser.add_argument("--every", type=int, default=4, help="take one photo in this many")
    arguments = parser.parse_args()
    fine, coarse = (read_dataset(arguments.labelmefacade, table) for table in (None, "street"))
    sam, model = Sam("facebook/sam-vit-base", "cpu"), open_model("street")
    predictor, random = load_predictor(model, "cpu", model.card.window), np.random.default_rng(0)

    rows, plain, snapped = [], Confusion(coarse.classes), Confusion(coarse.classes)
    pairs = list(zip(fine.split(arguments.split), coarse.split(arguments.split), strict=True))
    for sample, merged in pairs[:: arguments.every]:
        with sample.open() as opened, merged.open() as other:
            whole = Box(0, 0, *opened.image.shape)
            sight, truth = sam.look_at(opened.image.read(whole)[0]), other.ids(whole)
            rows += box_ious(opened.ids(whole), fine.classes, sight, random)
            tiles = segment(Scene(opened.image, model.card), predictor, model.card)
            ids = np.vstack([tile.ids for tile in tiles])
        plain.add(truth, ids)
        snapped.add(truth, snap(ids, sight, IGNORED))

    print("| class | boxes | IoU of SAM's polygon | IoU of the box |\n| --- | --- | --- | --- |")
    for name in [*(entry.name for entry in fine.classes), "all"]:
        if ious := [row[1:] for row in rows if name in (row[0], "all")]:
            print("| {} | {} | {:.2f} | {:.2f} |".format(name, len(ious), *np.mean(ious, axis=0)))
    for name, confusion in (("plain", plain), ("snapped", snapped)):
        scores = confusion.scores()
        shared = [entry.iou for entry in scores.classes.values() if entry.pixels]
        print(f"Pre-labels, {name}: mIoU {np.mean(shared):.4f}, pixels right {scores.oa:.4f}")


if __name__ == "__main__":
    main()
