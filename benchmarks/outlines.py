"""Regularised outlines against raw ones, and beside the buildingregulariser package."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import geopandas
import numpy as np
import shapely
from buildingregulariser import regularize_geodataframe

import mansard
from mansard.aerial.drafting import Drafter
from mansard.aerial.regions import NO_REGIONS, Regions


def overlapping(polygons):
    one, other = shapely.STRtree(polygons).query(polygons, "intersects")
    return int((~shapely.touches(polygons[one[one < other]], polygons[other[one < other]])).sum())


def timed(function, runs=3):
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - began)
    return result, statistics.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the Massachusetts Buildings folder")
    parser.add_argument("--split", default="test")
    parser.add_argument("--model", default="buildings")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)

        def mapped(name, raw):
            path = folder / f"{name}.gpkg"
            mansard.footprints(given.data / given.split, path, model=given.model, raw=raw)
            return geopandas.read_file(path, layer="footprints")

        raw = mapped("raw", True)
        polygons = np.asarray(raw.geometry)
        regions = Regions(polygons, np.ones(len(raw)), NO_REGIONS.walls, NO_REGIONS.marks)
        drafter = Drafter((1, 1), 1, raw=False)
        _, our_seconds = timed(lambda: drafter.draft(regions, np.empty(0, object)))
        rows = [("raw", raw, None), ("Mansard", mapped("ours", False), our_seconds)]
        for name, options in (
            ("by default", {}),
            ("at a tolerance of 2 m", {"simplify_tolerance": 2}),
        ):
            theirs = timed(
                lambda options=options: regularize_geodataframe(raw.copy(), **options), 1
            )
            rows.append((f"buildingregulariser {name}", *theirs))

        print("| | polygons | vertices | IoU | F1 | invalid | overlapping pairs | seconds |")
        print("| --- " * 8 + "|")
        for number, (name, frame, seconds) in enumerate(rows):
            frame[["geometry"]].to_file(path := folder / f"{number}.gpkg")
            found = mansard.evaluate(
                given.data, folder / str(number), predictions=path, split=given.split
            )
            shapes = np.asarray(frame.geometry)
            vertices = (
                shapely.get_num_coordinates(shapely.get_rings(shapely.get_parts(shapes))) - 1
            ).sum()
            counts = len(shapes), vertices
            scores = found.scores.classes["building"].iou, found.buildings.f1
            faults = (~shapely.is_valid(shapes)).sum(), overlapping(shapely.make_valid(shapes))
            cells = [name, *(f"{n:,}" for n in counts), *(f"{s:.4f}" for s in scores), *faults]
            print("|", *(f"{cell} |" for cell in cells), f"{seconds:.2f} |" if seconds else "|")


if __name__ == "__main__":
    main()
