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
SHAPE = (1800, 3600)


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


def project(pixels, field):
    """A photo `field` degrees wide, as the columns of a panorama that it spans."""
    height, width, _ = pixels.shape
    span = Sphere(west=-field / 2, across=field).directions((SHAPE[0], SHAPE[1] * field // 360))
    x, y = (axis.astype(np.float32) * (width / 2) for axis in View(0, 0, field).place(span))
    inside = abs(y) <= height / 2
    maps = ((x + (width - 1) / 2) * inside, (y + (height - 1) / 2) * inside)
    drawn = cv2.remap(pixels, *maps, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)
    return np.where(inside[..., None], drawn, np.uint8(128))


def on_spheres(samples, classes, field, folder, model="street"):
    """Photos side by side around the horizon, one of them across the seam. The rest is grey."""
    around, placed = 360 // field, []
    for number, start in enumerate(range(0, len(samples), around)):
        panorama, turn = np.full((*SHAPE, 3), 128, np.uint8), -(1 + 7 * number % (field - 1))
        for index, sample in enumerate(samples[start : start + around]):
            with sample.open() as opened:
                whole = Box(0, 0, *opened.image.shape)
                strip, truth = project(opened.image.read(whole)[0], field), opened.ids(whole)
            panorama[:, index * strip.shape[1] :][:, : strip.shape[1]] = strip
            placed.append((number, View((index + 0.5) * field - 180 + turn, 0, field), truth))
        turned = np.roll(panorama, turn * SHAPE[1] // 360, axis=1)
        Image.fromarray(turned).save(folder / f"{number}.jpg", quality=95)

    result = mansard.survey(folder, folder / "out", model=model, projection="equirectangular")
    confusion = Confusion(classes)
    for number, view, truth in placed:
        height, width = truth.shape
        rays = view.directions(width)[:, (width - height) // 2 :][:, :height]
        mask = np.asarray(Image.open(result.path / "masks" / f"{number}.png"))
        confusion.add(truth, Sphere().locate(rays, SHAPE).sample(mask, 255, nearest=True))
    return confusion.scores()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panoramas", type=Path)
    parser.add_argument("camvid", type=Path)
    parser.add_argument("--fields", type=int, nargs="*", default=[90, 60])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        turning(sorted(arguments.panoramas.iterdir()), Path(folder))
    camvid = read_dataset(arguments.camvid)
    print("\n| a photo's width on the sphere | mIoU |\n| --- | --- |")
    for field in arguments.fields:
        with tempfile.TemporaryDirectory() as folder:
            miou = on_spheres(camvid.split("test"), camvid.classes, field, Path(folder)).miou
        print(f"| {field}° | {miou:.3f} |", flush=True)


if __name__ == "__main__":
    main()
