"""Images beside masks: plain folders, PASCAL VOC, and the published sets laid out likewise."""

from dataclasses import replace
from pathlib import Path

from mansard.classes import IGNORED
from mansard.datasets import coding
from mansard.datasets.dataset import Dataset, Sample, own_source
from mansard.datasets.findings import Findings
from mansard.datasets.legend import Legend
from mansard.datasets.listing import Located, locate
from mansard.datasets.masks import MaskFile, MaskLabel, scan_mask
from mansard.datasets.pairing import Pair, name_unpaired, pair_files, warn_unlabelled
from mansard.datasets.pictures import SUFFIXES, Picture, read_picture
from mansard.datasets.published import Published, is_voc, recognise, usual_table
from mansard.datasets.rules import Rules, load_rules
from mansard.datasets.split_lists import read_lists
from mansard.models.card import Source

PARTIAL_COPY = "This is a partial copy of {}: its scores are not comparable with published ones."


def _images_and_masks(root: Path, files: list[Path]) -> list[Located]:
    """Less the other pictures that published layouts keep among them."""
    found = [locate(path, root) for path in files if path.suffix.lower() in SUFFIXES]
    if any(is_voc(file.path) for file in found):
        return [f for f in found if f.path.parent.name in ("JPEGImages", "SegmentationClass")]
    if any(file.path.stem.endswith("_gtFine_labelIds") for file in found):
        # Cityscapes withholds its test labels, and leaves blank files in their place.
        wanted = ("_gtFine_labelIds", "_leftImg8bit")
        return [f for f in found if f.path.stem.endswith(wanted) and f.split != "test"]
    # Kaggle's Massachusetts has every scene twice, and only the TIFFs are georeferenced.
    if {file.place[0] for file in found} == {"png", "tiff"}:
        return [file for file in found if file.place[0] == "tiff"]
    return found


def has_masks(root: Path, files: list[Path]) -> bool:
    return any(file.is_mask for file in _images_and_masks(root, files))


def _inspect(pair: Pair) -> tuple[Located, Picture, MaskFile, int]:
    image, mask = pair
    picture, contents = read_picture(image.path), scan_mask(mask.path)
    # `austin` beside `austin_labels` is a split of that name.
    if image.split is None and mask.path.parent.name == f"{image.path.parent.name}_labels":
        image = replace(image, split=image.path.parent.name)
    return image, picture, contents, contents.turn_for(picture)


def read_folders(root: Path, files: list[Path], rules: list[Rules], findings: Findings) -> Dataset:
    pairs, left = pair_files(_images_and_masks(root, files))
    if pairs and is_voc(pairs[0][1].path):
        left = _less_unlisted(root, left, findings)
    name_unpaired(pairs, left, findings)
    inspected = list(findings.map(_inspect, pairs))
    masks = [mask for _, _, mask, _ in inspected]
    known = recognise(masks) if masks else None
    legend = legend_of(masks, known, rules)
    samples = [
        Sample(
            image.place,
            image.split,
            picture,
            MaskLabel(mask.path, ids, orientation),
            frozenset(ids.values()) - {IGNORED},
        )
        for (image, picture, mask, orientation), ids in zip(
            inspected, coding.decode(masks, legend, findings), strict=True
        )
    ]
    layout = "PASCAL VOC" if masks and is_voc(masks[0].path) else "images and masks"
    dataset = Dataset(
        root, layout, legend.classes, samples, own_source(root), legend=legend, findings=findings
    )
    if known is None:
        return dataset
    tests = sum(sample.split == "test" for sample in samples)
    return replace(
        dataset,
        layout=known.name if layout != "PASCAL VOC" else layout,
        source=Source(name=known.name, terms=known.terms),
        gsd=known.gsd,
        caveat="" if known.test_images in (None, tests) else PARTIAL_COPY.format(known.name),
    )


def _less_unlisted(root: Path, left: list[Located], findings: Findings) -> list[Located]:
    """VOC keeps the images of its other tasks in the same folder, and lists those of this one."""
    listed = {name for names in read_lists(root).values() for name in names}
    spare = {f.path for f in left if listed and not f.is_mask and f.path.stem not in listed}
    warn_unlabelled(sorted(spare), findings)
    return [file for file in left if file.path not in spare]


def legend_of(
    masks: list[MaskFile], known: Published | None, rules: list[Rules], usual: Legend | None = None
) -> Legend:
    """From the first source that lists classes. A published table yields to the set's own.

    Where none does, the coding is `usual`, or else is guessed.
    """
    lists = [given for given in rules if given.classes]
    table = known.table if known and not is_voc(masks[0].path) else None
    if not lists and masks:
        table = table or usual_table(masks[0].path)
    if table and not any(given.describes_masks for given in lists):
        rules = [load_rules(table), *rules]
        lists = rules[:1]

    ignored = Legend("", ())
    for given in rules:
        ignored = coding.with_ignored(ignored, *given.ignored_codes)
    legend = lists[0].legend() if lists else usual or coding.guess_legend(masks, ignored)
    return coding.with_ignored(legend, ignored.values, ignored.colours)
