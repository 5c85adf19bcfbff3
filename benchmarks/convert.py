"""Time `mansard dataset convert` beside a loop over Labelme's own functions.

The files are generated: real street photos enlarged to 2048², each under 30 polygons.
"""

import argparse
import base64
import itertools
import json
import tempfile
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from timing import MANSARD, measure

SIDE = 2048
SHAPES = 30
CLASSES = ["background", *(f"class{number}" for number in range(1, 15))]


def write_site(photos, folder, count, embed):
    random = np.random.default_rng(0)
    folder.mkdir()
    (folder / "class_names.txt").write_text("\n".join(CLASSES))
    for index, path in zip(range(count), itertools.cycle(photos)):
        image = cv2.resize(cv2.imread(str(path)), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        data = cv2.imencode(".jpg", image)[1].tobytes()
        shapes = []
        for radius in np.geomspace(900, 30, SHAPES):
            turns = np.exp(2j * np.pi * np.sort(random.random(40)))
            ring = complex(*random.uniform(0, SIDE, 2)) + radius * turns * random.uniform(
                0.8, 1, 40
            )
            points = np.column_stack([ring.real, ring.imag]).clip(0, SIDE - 1).tolist()
            label = CLASSES[random.integers(1, len(CLASSES))]
            shapes.append({"label": label, "points": points, "shape_type": "polygon"})
        document = {
            "version": "5.5.0",
            "flags": {},
            "shapes": shapes,
            "imagePath": f"IMG_{index}.jpg",
            "imageData": base64.b64encode(data).decode() if embed else None,
            "imageHeight": SIDE,
            "imageWidth": SIDE,
        }
        (folder / f"IMG_{index}.jpg").write_bytes(data)
        (folder / f"IMG_{index}.json").write_text(json.dumps(document, indent=2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEG photos in it")
    parser.add_argument("--labelme-python", required=True, help="a Python that has labelme")
    parser.add_argument("--files", type=int, default=320)
    arguments = parser.parse_args()
    photos, peer = (
        sorted(arguments.photos.rglob("*.jpg")),
        Path(__file__).with_name("labelme_peer.py"),
    )

    print("| images | Labelme's loop, s | Mansard, s | ratio | peak MB | pixels that agree |")
    print("| --- | --- | --- | --- | --- | --- |")
    for embed in (False, True):
        with tempfile.TemporaryDirectory() as temporary:
            site, theirs, ours = (Path(temporary, name) for name in ("site", "theirs", "ours"))
            write_site(photos, site, arguments.files, embed)
            measure([arguments.labelme_python, peer, site, theirs])
            loop = float((theirs / "seconds").read_text())
            seconds, memory = measure([*MANSARD, "dataset", "convert", site, "-o", ours])
            agreement = np.mean(
                [
                    np.mean(np.equal(Image.open(mask), Image.open(theirs / mask.name)))
                    for mask in sorted((ours / "SegmentationClass").iterdir())[::10]
                ]
            )
        kind = "in the JSON" if embed else "beside the JSON"
        print(
            f"| {kind} | {loop:.1f} | {seconds:.1f} | {loop / seconds:.1f} | "
            f"{memory:.0f} | {agreement:.2%} |"
        )


if __name__ == "__main__":
    main()
