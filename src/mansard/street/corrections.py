"""A user's labels, in place of a model's predictions."""

import hashlib
import logging
from collections import Counter, defaultdict
from pathlib import Path, PurePosixPath

from mansard.classes import ClassTable, background_of, ids_by_key, name_key
from mansard.datasets.dataset import Dataset, Sample
from mansard.errors import MansardError
from mansard.street.photos import Named
from mansard.street.sphere import Pixels
from mansard.street.views import FOUR_VIEWS
from mansard.tiling import Box

WHOLE_PHOTO = ""

log = logging.getLogger(__name__)


def _names(sample: Sample, root: Path) -> tuple[str, ...]:
    """The folders and the stem of its image, or of the file that holds that."""
    path = sample.picture.path
    return (path.relative_to(root) if path.is_relative_to(root) else path).with_suffix("").parts


class Corrections:
    """For each photo, the labels of its four views by their names, or of the photo itself."""

    def __init__(self, dataset: Dataset, photos: list[Named]) -> None:
        self.dataset = dataset
        by_stem: defaultdict[str, list[Sample]] = defaultdict(list)
        for sample in dataset.samples:
            by_stem[sample.picture.path.stem].append(sample)
        self._samples: dict[str, dict[str, Sample]] = {photo.relative: {} for photo in photos}
        owners: dict[Sample, Named] = {}
        stems = [PurePosixPath(photo.name).name for photo in photos]
        namesakes = Counter(stems)
        for photo, stem in zip(photos, stems, strict=True):
            for part in (WHOLE_PHOTO, *FOUR_VIEWS):
                wanted = PurePosixPath(photo.name + (part and f"_{part}")).parts
                found = by_stem[wanted[-1]]
                # Folders count only where a name alone does not settle it.
                if len(found) > 1 or namesakes[stem] > 1:
                    found = [s for s in found if _names(s, dataset.root)[-len(wanted) :] == wanted]
                    found.sort(key=lambda sample: len(sample.picture.path.parts))
                for sample in found[:1]:
                    if owners.setdefault(sample, photo) is not photo:
                        raise MansardError(
                            f"{sample.label.files[0]} could be of {owners[sample].relative} or of "
                            f"{photo.relative}. Rename one of them."
                        )
                    self._samples[photo.relative][part] = sample
        if not owners:
            raise MansardError(
                f"No label in {dataset.root} is named for one of the photos or its views."
            )
        if spare := [sample for sample in dataset.samples if sample not in owners]:
            log.warning(
                "Warning: %d label(s) are of no photo here, such as %s.", len(spare), spare[0].name
            )

    @property
    def are_complete(self) -> bool:
        return all(
            WHOLE_PHOTO in parts or len(parts) == len(FOUR_VIEWS)
            for parts in self._samples.values()
        )

    def match(self, classes: ClassTable) -> None:
        """Use a model's ids. If it has no background, it fills in what was not drawn."""
        ids, own = ids_by_key(classes), self.dataset.classes
        known = {entry.id: ids[key] for entry in own if (key := name_key(entry.name)) in ids}
        for parts in self._samples.values():
            for part, sample in parts.items():
                if foreign := sample.present - known.keys() - {background_of(own)}:
                    raise MansardError(
                        f"{sample.label.files[0]} has the class {own[min(foreign)].name!r}, which "
                        "the model lacks. Train one on these labels, and give it as --model."
                    )
                parts[part] = sample.recoded(known)

    def digest(self, photo: Named) -> str:
        total = hashlib.sha256()
        for part, sample in self._samples[photo.relative].items():
            stamps = [(path.stat().st_size, path.stat().st_mtime_ns) for path in sample.label.files]
            total.update(repr((part, stamps, sample.lookup)).encode())
        return total.hexdigest()

    def masks(self, photo: Named) -> dict[str, Pixels]:
        masks = {}
        for part, sample in self._samples[photo.relative].items():
            with sample.open() as opened:
                masks[part] = opened.ids(Box(0, 0, *opened.image.shape))
        return masks
