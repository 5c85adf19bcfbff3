"""What `footprints` and `change` get right: splitting, confidence, other encodings, and a rerun."""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import shapely
from affine import Affine
from rasterio.features import shapes
from rasterio.vrt import WarpedVRT
from sklearn.metrics import roc_auc_score

import mansard
from mansard.aerial.synthetic import make_suburb
from mansard.scoring.buildings import overlaps

HOUSE_M2 = (50, 300)


def read(path):
    meta, _, wkb, values = pyogrio.raw.read(path, layer=0)
    return shapely.from_wkb(wkb), dict(zip(meta["fields"], values, strict=True))


def write_layer(path, polygons, crs):
    pyogrio.raw.write(path, shapely.to_wkb(polygons), [], [], geometry_type="Polygon", crs=crs)
    return path


def components(path):
    with rasterio.open(path) as mask:
        ids = mask.read(1)
        found = shapes(ids, (ids > 0) & (ids != (mask.nodata or -1)), transform=mask.transform)
        return np.array([shapely.geometry.shape(outline) for outline, _ in found])


class Bench:
    def __init__(self, folder, model):
        self.folder, self.model, self._numbers = folder, model, itertools.count()

    def path(self, suffix=""):
        return self.folder / f"{next(self._numbers)}{suffix}"

    def map(self, rasters, **options):
        return mansard.footprints(rasters, self.path(".gpkg"), model=self.model, **options)

    def write(self, pixels, valid, alpha=False, **profile):
        if alpha:
            pixels, profile = np.vstack([pixels, valid[None]]), profile | {"alpha": "yes"}
        count, height, width = pixels.shape
        layout = {"count": count, "height": height, "width": width, "dtype": pixels.dtype}
        with rasterio.open(
            path := self.path(".tif"), "w", photometric="rgb", **layout, **profile
        ) as raster:
            raster.write(pixels)
            if not alpha:
                raster.write_mask(valid)
        return path


def splitting(bench, data):
    """Against polygons. The mask's connected regions are held to the same least area."""
    sets = {"Atlanta": (bench.path(), data / "geotiffs" / "atlanta_pan_uint16.tif")}
    sets["Atlanta"][0].mkdir()
    for source in (data / "geotiffs").glob("atlanta*"):
        (sets["Atlanta"][0] / source.name).symlink_to(source.resolve())
    suburb, folder = make_suburb((6, 4), seed=1, terraces=0.7), bench.path()
    folder.mkdir()
    suburb.save(folder / "town.tif")
    with rasterio.open(folder / "town.tif") as town:
        placed = shapely.transform(
            suburb.outlines, lambda x, y: town.transform @ (x, y), interleaved=False
        )
        write_layer(folder / "town.gpkg", placed, town.crs.to_wkt())
    sets["generated terraces"] = folder, folder / "town.tif"
    for name, (folder, raster) in sets.items():
        found = bench.map(raster, mask=bench.path(".tif"))
        for way, path in (("connected regions", found.mask), ("footprints", found.path)):
            scores = mansard.evaluate(folder, bench.path(), predictions=path, area="all").buildings
            sizes = ", ".join(
                f"{k} {s.found}/{s.true}" for k, s in scores.by_size.items() if s.true
            )
            print(
                f"{name}, {way}: F1 {scores.f1:.3f} from {scores.predicted} outlines; found {sizes}"
            )


def houses_and_confidence(bench, data, split):
    truth = np.concatenate([components(path) for path in (data / f"{split}_labels").iterdir()])
    found = bench.map(data / split)
    polygons, columns = read(found.path)
    houses = truth[(shapely.area(truth) >= HOUSE_M2[0]) & (shapely.area(truth) <= HOUSE_M2[1])]
    house, piece = shapely.STRtree(polygons).query(houses, "intersects")
    inside = shapely.area(shapely.intersection(houses[house], polygons[piece]))
    belongs = inside > 0.5 * shapely.area(polygons[piece])
    pieces = np.bincount(house[belongs])
    cut, seen = (pieces > 1).sum(), (pieces > 0).sum()
    print(f"{cut} of {seen} detached houses that were found are in pieces: {cut / seen:.2%}")

    right = np.isin(np.arange(len(polygons)), overlaps(polygons, shapely.STRtree(truth))[0])
    ranking = roc_auc_score(right, columns["confidence"])
    print(f"confidence ranks a true outline above a false one {ranking:.1%} of the time")
    for low, high in itertools.pairwise((0.5, 0.7, 0.8, 0.9, 1.01)):
        band = (columns["confidence"] >= low) & (columns["confidence"] < high)
        print(f"  from {low}: {right[band].mean():.0%} of {band.sum()} are true")
    return found


def encodings(bench, scene):
    with rasterio.open(scene) as plain:
        pixels, valid, place = (
            plain.read(),
            plain.dataset_mask(),
            {"crs": plain.crs, "transform": plain.transform},
        )
    files = {
        "uint16": bench.write(pixels.astype("uint16") * 8 + 100, valid, **place),
        "RGBA": bench.write(pixels, valid, alpha=True, **place),
    }
    for name, crs in {"EPSG:4326": 4326, "Web Mercator": 3857, "US feet": 2249}.items():
        options = {"crs": f"EPSG:{crs}", "resampling": rasterio.enums.Resampling.bilinear}
        with rasterio.open(files["RGBA"]) as source, WarpedVRT(source, **options) as warped:
            place = {"crs": warped.crs, "transform": warped.transform}
            files[name] = bench.write(warped.read((1, 2, 3)), warped.read(4), **place)
    built = bench.map(scene).area_m2
    gaps = (f"{name} {bench.map(path).area_m2 / built - 1:+.1%}" for name, path in files.items())
    print(f"{scene.name}, built area against the plain file's: {', '.join(gaps)}")


def rerun(bench, scenes, first):
    """The same scenes with their pixels moved by one both ways, and 15% brighter."""
    altered = []
    for scene in scenes:
        with rasterio.open(scene) as plain:
            pixels = (plain.read() * 1.15).clip(0, 255).astype("uint8")
            moved = [
                np.roll(plane, (1, 1), (-2, -1))[..., 1:, 1:]
                for plane in (pixels, plain.dataset_mask())
            ]
            altered.append(
                bench.write(
                    *moved, crs=plain.crs, transform=plain.transform @ Affine.translation(1, 1)
                )
            )
    counts = mansard.change(first.path, bench.map(altered).path, bench.path(".gpkg")).counts
    print(f"a rerun: {counts}, {1 - counts['unchanged'] / sum(counts.values()):.2%} changed")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds massachusetts and geotiffs")
    parser.add_argument("--split", default="test")
    parser.add_argument("--model", default="buildings")
    given = parser.parse_args()
    scenes = sorted((given.data / "massachusetts" / given.split).glob("*.tiff"))
    with tempfile.TemporaryDirectory() as temporary:
        bench = Bench(Path(temporary), given.model)
        splitting(bench, given.data)
        rerun(
            bench, scenes, houses_and_confidence(bench, given.data / "massachusetts", given.split)
        )
        for scene in scenes:
            encodings(bench, scene)


if __name__ == "__main__":
    main()
