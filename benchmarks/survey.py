"""Time `mansard views` and `mansard survey` beside py360convert and transformers.

The files are real panoramas enlarged to 15,520 × 7,760, with sensor-like grain so that they
take as long to decode as a camera's. Mansard is timed as a whole process, and the peers by
their loop alone, after their imports and their model's loading.
"""

import argparse
import itertools
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from mask2former import save_checkpoint
from timing import MANSARD, measure

SIZE = (15_520, 7_760)


def write_panoramas(sources, folder, count):
    import cv2
    import numpy as np

    folder.mkdir()
    grain = np.random.default_rng(0).integers(0, 6, (SIZE[1] // 8, SIZE[0], 1), np.uint8)
    grain = np.tile(grain, (8, 1, 3))
    for index, source in zip(range(count), itertools.cycle(sources)):
        large = cv2.add(cv2.resize(cv2.imread(str(source)), SIZE), grain)
        cv2.imwrite(str(folder / f"{index}.jpg"), large, (cv2.IMWRITE_JPEG_QUALITY, 92))


def prepare(sources, folder, count):
    save_checkpoint(folder / "checkpoint")
    write_panoramas(sources, folder / "photos", count)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panoramas", type=Path, help="a folder of equirectangular JPEGs")
    parser.add_argument("--files", type=int, default=12)
    arguments = parser.parse_args()
    count, peer = arguments.files, [sys.executable, Path(__file__).with_name("survey_peer.py")]

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        photos, theirs = folder / "photos", folder / "theirs"
        # In another process: a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(prepare, sorted(arguments.panoramas.iterdir()), folder, count).result()
        megabytes = sum(path.stat().st_size for path in photos.iterdir()) / count / 1e6
        print(f"{count} files of {megabytes:.0f} MB. Seconds are for each file.\n")
        print("| | peer, s | peer, MB | Mansard, s | Mansard, MB | ratio |")
        print("| --- | --- | --- | --- | --- | --- |")
        for command, checkpoint in (("views", []), ("survey", [folder / "checkpoint"])):
            _, peer_memory = measure([*peer, photos, theirs, *checkpoint])
            loop = float((theirs / "seconds").read_text())
            seconds, memory = measure([*MANSARD, command, photos, "-o", folder / command])
            print(
                f"| `{command}` | {loop / count:.2f} | {peer_memory:.0f} | {seconds / count:.2f} | "
                f"{memory:.0f} | {loop / seconds:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
