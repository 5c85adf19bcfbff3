"""How much a survey's figures owe to the sphere, and not to the scene.

It turns real panoramas, and it projects labelled CamVid photos onto spheres to score them there.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import mansard
from mansard.datasets.reading import read_dataset
from mansard.scoring.confusion import Confusion
from mansard.street.sphere import Sphere
from mansard.street.views import View
from mansard.tiling import Box

TURNS = (0, 17, 30, 45, 101, 200)
SHAPE = (2048, 4096)


def turning(sources, folder):
    for source in sources:
        pixels = np.asarray(Image.open(source))
        for degrees in TURNS:
            turned = np.roll(pixels, pixels.shape[1] * degrees // 360, axis=1)
            Image.fromarray(turned).save(folder / f"{source.stem}_{degrees}.jpg", quality=95)
    shares = {
        p.name: [*p.shares.values()] for p in mansard.survey(folder, folder / "out").viewpoints
    }
    print("| panorama | the most that a turn moves a share |\n| --- | --- |")
    for source in sources:
        first, *others = (shares[f"{source.stem}_{degrees}"] for degrees in TURNS)
        print(f"| {source.name} | {np.abs(np.subtract(others, first)).max():.4f} |", flush=True)


def on_spheres(dataset, field, folder):
    """Photos `field` degrees wide, side by side around the horizon. The rest is grey."""
    samples, around = dataset.split("test"), 360 // field
    directions, placed = Sphere().directions(SHAPE), []
    for number, start in enumerate(range(0, len(samples), around)):
        panorama = np.full((*SHAPE, 3), 128, np.uint8)
        for index, sample in enumerate(samples[start : start + around]):
            view = View(180 + 7 * number + index * field, 0, field)
            with sample.open() as opened:
                whole = Box(0, 0, *opened.image.shape)
                pixels, truth = opened.image.read(whole)[0], opened.ids(whole)
            height, width = whole.shape
            x, y = (axis.astype(np.float32) * (width / 2) for axis in view.place(directions))
            inside = (abs(x) <= width / 2) & (abs(y) <= height / 2)
            maps = ((x + (width - 1) / 2) * inside, (y + (height - 1) / 2) * inside)
            drawn = cv2.remap(pixels, *maps, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)
            np.copyto(panorama, drawn, where=inside[..., None])
            placed.append((number, view, truth))
        Image.fromarray(panorama).save(folder / f"{number}.jpg", quality=95)

    result = mansard.survey(folder, folder / "out", projection="equirectangular")
    confusion = Confusion(dataset.classes)
    for number, view, truth in placed:
        height, width = truth.shape
        rays = view.directions(width)[:, (width - height) // 2 :][:, :height]
        mask = np.asarray(Image.open(result.path / "masks" / f"{number}.png"))
        confusion.add(truth, Sphere().locate(rays, SHAPE).sample(mask, 255, nearest=True))
    return confusion.scores().miou


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panoramas", type=Path)
    parser.add_argument("camvid", type=Path)
    parser.add_argument("--fields", type=int, nargs="*", default=[90, 72, 60])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        turning(sorted(arguments.panoramas.iterdir()), Path(folder))
    print("\n| a photo's width on the sphere | mIoU |\n| --- | --- |")
    for field in arguments.fields:
        with tempfile.TemporaryDirectory() as folder:
            miou = on_spheres(read_dataset(arguments.camvid), field, Path(folder))
        print(f"| {field}° | {miou:.3f} |", flush=True)


if __name__ == "__main__":
    main()
