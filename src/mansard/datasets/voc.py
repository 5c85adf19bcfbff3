"""Writing a dataset as PASCAL VOC."""

import json
from pathlib import Path

import numpy as np

from mansard.classes import IGNORED, ClassTable, hex_colour
from mansard.datasets.dataset import NO_TERMS, WHOLE, Dataset, Sample, median_pixel_size
from mansard.datasets.rules import OWN_FILE
from mansard.datasets.split_lists import LISTS
from mansard.imagery import photo
from mansard.imagery.masks import save_palette_png
from mansard.models.card import Source
from mansard.models.scene import cells_along
from mansard.tiling import Box
from mansard.workers import Progress, core_count, ordered_map

IMAGES, MASKS, NAMES = "JPEGImages", "SegmentationClass", "class_names.txt"
PARTS = (IMAGES, MASKS, LISTS.parts[0], OWN_FILE, NAMES)
MAX_WHOLE_SIDE = 5000  # an INRIA scene
TILE = 2048


def _plain_jpeg(sample: Sample) -> bytes | None:
    """The picture's own bytes, where they are an upright JPEG: encoding again would lose detail."""
    picture = sample.picture
    if (
        sample.part
        or picture.crs
        or (picture.embedded is None and picture.path.suffix.lower() not in (".jpg", ".jpeg"))
    ):
        return None
    data = picture.embedded() if picture.embedded else picture.path.read_bytes()
    header = photo.read_header(picture.path, data)
    if not header.is_rgb_jpeg or header.orientation != photo.UPRIGHT:
        return None
    # Decoded at an eighth, only to find a truncated file.
    photo.Photo(picture.path, data).pixels((1, 1))
    return data


def _write_sample(
    sample: Sample, dataset: Dataset, metres: float | None, folder: Path
) -> list[str]:
    """The names written: one, or one for each labelled tile of a large raster."""
    ratios = [size / metres for size in sample.pixel_size()] if metres else [1, 1]
    names = []
    with sample.open() as opened:
        height, width = opened.image.shape
        whole = Box(0, 0, cells_along(height, ratios[0]), cells_along(width, ratios[1]))
        scale = height / whole.bottom, width / whole.right
        is_large = metres and max(whole.shape) > MAX_WHOLE_SIDE
        if is_large:
            opened.image.prepare_for_windows(round(TILE * scale[0]))
        for box in whole.split(TILE, TILE) if is_large else [whole]:
            ids = opened.ids(box, scale)
            data = None if is_large or scale != (1, 1) else _plain_jpeg(sample)
            if data is None:
                pixels, valid = opened.image.read(box, scale)
                ids[~valid] = IGNORED
                if is_large and (ids == IGNORED).all():
                    continue
                data = photo.jpeg_bytes(pixels)
            top, left = np.add(sample.part[:2] if sample.part else 0, np.multiply(box[:2], scale))
            corner = f"_tile_{top:.0f}_{left:.0f}" if is_large or sample.part else ""
            names.append(sample.name + corner)
            (folder / IMAGES / f"{names[-1]}.jpg").write_bytes(data)
            save_palette_png(folder / MASKS / f"{names[-1]}.png", ids, dataset.classes)
    return names


def write_lists(folder: Path, lists: dict[str, list[str]]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for split, names in lists.items():
        text = "".join(f"{name}\n" for name in names)
        (folder / f"{split}.txt").write_text(text, encoding="utf-8")


def class_file(
    classes: ClassTable, metres: float | None = None, source: Source | None = None
) -> str:
    """What VOC has no place for. A JSON string is also a TOML one."""

    def quoted(text: str) -> str:
        return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")

    lines = [f"metres_per_pixel = {metres}"] if metres else []
    if source and source.terms != NO_TERMS:
        lines += [
            f"source = {quoted(source.name)}",
            f"terms = {quoted(source.terms)}",
        ]
    lines += ["", "[classes]"]
    for entry in classes:
        role = f', role = "{entry.role}"' if entry.role else ""
        fields = f'value = {entry.id}, colour = "{hex_colour(entry.colour)}"{role}'
        lines.append(f"{quoted(entry.name)} = {{ {fields} }}")
    return "\n".join(lines).lstrip() + "\n"


def write_voc(dataset: Dataset, folder: Path, progress: Progress) -> int:
    """Aerial images are brought to their median pixel size. Returns the number of images."""
    metres = median_pixel_size(dataset.samples) if dataset.aerial else None
    for name in (IMAGES, MASKS):
        (folder / name).mkdir()

    def write(sample: Sample) -> list[str]:
        return _write_sample(sample, dataset, metres, folder)

    written: dict[Sample, list[str]] = {}
    results = ordered_map(write, dataset.samples, core_count(), ahead=2 * core_count())
    for sample, names in zip(dataset.samples, results, strict=True):
        written[sample] = names
        progress(len(written) / len(dataset.samples), sample.name)

    splits = dataset.splits or {WHOLE: dataset.samples}
    lists = {name: [n for s in samples for n in written[s]] for name, samples in splits.items()}
    write_lists(folder / LISTS, lists)
    (folder / OWN_FILE).write_text(
        class_file(dataset.classes, metres, dataset.source), encoding="utf-8"
    )
    class_names = "".join(f"{entry.name}\n" for entry in dataset.classes)
    (folder / NAMES).write_text(class_names, encoding="utf-8")
    return sum(map(len, written.values()))
