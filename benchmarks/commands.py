"""Time every command and its Python function, start-up included, beside what they cannot avoid."""

import argparse
import math
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from timing import MANSARD, QUIET, measure

OUT = "out"
LONG_SECONDS = 60


class Row(NamedTuple):
    command: str
    name: str
    inputs: list
    output: str | None = OUT
    options: dict | None = None
    model: str = "-"
    windows: int = 0
    """How many of the model's would cover the inputs, with no overlap."""

    def as_command(self):
        flags = [(f"--{key.strip('_').replace('_', '-')}", v) for key, v in self._options.items()]
        words = [part for flag, v in flags for part in ([flag] if v is True else [flag, str(v)])]
        output = ["-o", self.output] if self.output else []
        return [*MANSARD, *self.command.split(), *self.inputs, *output, *words]

    def as_function(self):
        arguments = [*self.inputs, *filter(None, [self.output])]
        call = f"mansard.{self.command.replace(' ', '_')}(*{arguments!r}, **{self._options!r})"
        return [sys.executable, "-c", f"import mansard; {call}"]

    @property
    def _options(self):
        return self.options or {}


def rows(data, chips, photos):
    camvid, boston = str(data / "camvid"), str(data / "massachusetts")
    labelme = str(data / "labelme/annotated")

    def aerial(name, path, pixels):
        windows = math.ceil(pixels / 512**2)
        return Row("footprints", name, [path], "out.gpkg", None, "buildings", windows)

    def street(command, name, path, windows):
        return Row(command, name, [path], model="street", windows=math.ceil(windows))

    town = 3072**2
    return [
        aerial("one chip of 256²", "chip.tif", 256**2),
        aerial(f"{chips:,} chips of 128²", "chips", chips * 128**2),
        aerial("dense town, 3,072²", "town.tif", town),
        aerial("empty fields, 3,072²", "field.tif", town),
        aerial("5 cm pixels, 8,000²", "fine.tif", 800**2),
        aerial("the town in strips", "strips.tif", town),
        aerial("the town as uint16", "deep.tif", town),
        aerial("the town as JPEG 2000", "town.jp2", town),
        street("survey", "one photo of 12 Mpx", "one", 4 / 3),
        street("survey", f"{photos:,} photos of 3 Mpx", "many", photos * 4 / 3),
        street("survey", "one panorama of 120 Mpx", "panorama", 7),
        Row("views", "that panorama", ["panorama"]),
        street("label", "one photo", "one", 4 / 3),
        street("label", "20 photos", "twenty", 20 * 4 / 3),
        Row("change", "two layers of the chip", ["chip0.4.gpkg", "chip0.6.gpkg"], "out.gpkg"),
        Row("change", "two layers of the town", ["town0.4.gpkg", "town0.6.gpkg"], "out.gpkg"),
        Row("dataset check", "3 Labelme files", [labelme], "out.html"),
        Row("dataset check", "CamVid, 701 frames", [camvid], "out.html"),
        Row("dataset convert", "3 Labelme files", [labelme]),
        Row("dataset convert", "CamVid", [camvid]),
        Row("dataset split", "CamVid", ["voc"], None, {"overwrite": True}),
        Row(
            "evaluate",
            "Massachusetts test",
            [boston],
            OUT,
            {"model": "buildings"},
            "buildings",
            math.ceil(5 * 1500**2 / 512**2),
        ),
        Row(
            "evaluate",
            "CamVid test, from masks",
            [camvid],
            OUT,
            {"predictions": f"{camvid}/testannot"},
        ),
        Row("train", "one step on 3 photos", [labelme], OUT, {"steps": 1, "from_": "street"}),
        Row("train", "one step on CamVid", [camvid], OUT, {"steps": 1, "from_": "street"}),
        Row("train", "one on Massachusetts", [boston], OUT, {"steps": 1, "from_": "buildings"}),
        Row("explain", "the chip", ["chip.tif"], OUT, {"model": "buildings", "class_": "building"}),
        Row("explain", "the photo", ["one/photo.jpg"], OUT, {"model": "street", "class_": "sky"}),
        Row(
            "study",
            "a dry run",
            ["c-asegformer-ablation"],
            OUT,
            {"dry_run": True, "scale": "cpu", "data": str(data)},
        ),
        Row("profile", "`buildings`", ["buildings"], None),
        Row("profile", "`street`", ["street"], None),
        Row("export", "`buildings`", ["buildings"], "out.onnx"),
        Row("export", "`street`", ["street"], "out.onnx"),
        Row("demo", "", []),
    ]


def prepare(*arguments):
    from odd_inputs import write_inputs

    write_inputs(*arguments)


def floors(row):
    paths = [path for path in row.inputs if Path(path).exists()]
    if row.command == "evaluate":
        paths = [str(path) for path in Path(paths[0]).glob("test*")]
    script = Path(__file__).with_name("floors.py")
    command = [sys.executable, script, row.model, str(row.windows), *paths]
    return map(float, subprocess.check_output(command, env=os.environ | QUIET).split())


def clear_outputs():
    shutil.rmtree(OUT, ignore_errors=True)
    for path in Path().glob(f"{OUT}.*"):
        path.unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--chips", type=int, default=5000)
    parser.add_argument("--photos", type=int, default=2000)
    parser.add_argument("--only", default="", help="a pattern for the rows to run")
    parser.add_argument("--inputs", type=Path, help="a folder that keeps them between runs")
    given = parser.parse_args()
    data = given.data.resolve()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (given.inputs or Path(temporary, "inputs")).resolve()
        if not folder.exists():
            folder.mkdir()
            # In another process: a child's peak memory starts from its parent's.
            with multiprocessing.Pool(1) as pool:
                pool.apply(prepare, (data, folder, given.chips, given.photos))
        os.chdir(folder)
        print("| command | input | decoding | the network | the command | the function | MB |")
        print("| --- " * 7 + "|")
        for row in rows(data, given.chips, given.photos):
            if not re.search(given.only, f"{row.command} {row.name}"):
                continue
            least = " | ".join(f"{value:.2f}" if value >= 0.005 else "" for value in floors(row))
            clear_outputs()
            ours, memory = measure(row.as_command())
            clear_outputs()
            # They differ only in starting up, which a long job would not show.
            function = f"{measure(row.as_function())[0]:.1f}" if ours < LONG_SECONDS else ""
            print(
                f"| `{row.command}` | {row.name} | {least} | {ours:.1f} | {function} | "
                f"{memory:,.0f} |",
                flush=True,
            )
        seconds, memory = measure([sys.executable, "-c", "import torch"])
        print(f"\nImporting PyTorch takes {seconds:.1f} s and {memory:,.0f} MB.")


if __name__ == "__main__":
    main()
