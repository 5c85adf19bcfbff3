"""The bundled models' scores on the data that they were not trained on."""

import argparse
import shutil
import statistics
import tempfile
from pathlib import Path

import mansard

FACADE_CLASSES = ("sky", "building", "road", "pavement", "vegetation", "car")


def copied(paths, root, folder):
    for path in paths:
        (target := folder / path.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
    return folder


def buildings(data, folder, model):
    inria, geotiffs = data / "inria", data / "geotiffs"
    sets = {
        "Massachusetts test": (data / "massachusetts", {}),
        "Massachusetts val": (data / "massachusetts", {"split": "val"}),
        "Chicago": (copied(inria.glob("*/chicago*"), inria, folder / "chicago"), {}),
        "WHU": (data / "whu", {}),
        "Atlanta": (copied(geotiffs.glob("atl*"), geotiffs, folder / "atlanta"), {"area": "all"}),
    }
    print("| | building IoU | precision | recall | mean IoU | per-building F1 | found, by size |")
    print("| --- " * 7 + "|")
    for name, (path, options) in sets.items():
        result = mansard.evaluate(path, folder / "out", model=model, overwrite=True, **options)
        own = result.scores.classes["building"]
        rates = own.iou, own.precision, own.recall, result.scores.miou, result.buildings.f1
        sizes = ", ".join(f"{s.found} of {s.true}" for s in result.buildings.by_size.values())
        print(f"| {name} | {' | '.join(f'{rate:.3f}' for rate in rates)} | {sizes} |", flush=True)


def street(data, folder, model, split):
    options = {"model": model, "classes": "street", "split": split, "overwrite": True}
    camvid, facades = (
        mansard.evaluate(data / name, folder / "out", **options).scores
        for name in ("camvid", "labelmefacade")
    )
    shared = {name: facades.classes[name].iou for name in FACADE_CLASSES}
    print("\n| class | CamVid | LabelMeFacade |\n| --- | --- | --- |")
    for name, own in camvid.classes.items():
        print(f"| {name} | {own.iou:.3f} | {f'{shared[name]:.3f}' if name in shared else ''} |")
    print(f"| mean | {camvid.miou:.3f} | {statistics.mean(shared.values()):.3f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--buildings", default="buildings", help="a model, or '' to skip it")
    parser.add_argument("--street", default="street", help="likewise")
    parser.add_argument("--split", default="test", help="of the street photos")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if given.buildings:
            buildings(given.data, Path(folder), given.buildings)
        if given.street:
            street(given.data, Path(folder), given.street, given.split)


if __name__ == "__main__":
    main()
