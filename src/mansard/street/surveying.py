"""Measuring many photos, with each result on disk so that an interrupted run can go on."""

import hashlib
import json
import logging
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from PIL import Image

from mansard.classes import ClassTable, Role, name_key
from mansard.datasets.findings import Findings
from mansard.imagery.masks import save_palette_png
from mansard.models.share_errors import ShareErrors
from mansard.street.corrections import Corrections
from mansard.street.measuring import Measured, Measurer, Order
from mansard.street.metadata import Metadata, Position
from mansard.street.photos import Named
from mansard.street.views import FOUR_VIEWS
from mansard.workers import Cluster, Progress

# Views already fill the runtime's streams, so more photos at once would only take memory.
PHOTOS_AT_ONCE = 2

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Viewpoint:
    image: str
    """The file's path under the folder given."""
    name: str
    projection: str
    """`flat` or `equirectangular`, and then why, in brackets."""
    shares: dict[str, float]
    green_view: float | None
    sky_view: float | None
    sky_view_factor: float | None
    position: Position | None
    heading: float | None
    corrected: list[str]
    """The names of its views that the user's labels replaced, or `photo` for all of it."""
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Where each true share lies, for the classes whose error the model knows."""

    def with_intervals(self, errors: ShareErrors | None) -> "Viewpoint":
        if errors is None or self.source == "labels":
            return self
        known = {name_key(name): error for name, error in errors.classes.items()}
        intervals = {
            name: error.interval(share)
            for name, share in self.shares.items()
            if (error := known.get(name_key(name)))
        }
        return replace(self, intervals=intervals)

    @property
    def source(self) -> str:
        if "photo" in self.corrected or len(self.corrected) == len(FOUR_VIEWS):
            return "labels"
        return "mixed" if self.corrected else "model"


@dataclass(frozen=True)
class _Record:
    projection: str
    shares: list[float]
    sky_view_factor: float | None
    corrected: list[str]


class Store:
    """Each photo's mask, preview and record, under a name that changes if anything else does."""

    def __init__(self, folder: Path, settings: str, classes: ClassTable) -> None:
        self._folder, self._settings, self._classes = folder, settings, classes
        self._stems: dict[str, Path] = {}

    def file(self, image: str, suffix: str) -> Path:
        return self._stems[image].with_suffix(suffix)

    def fetch(
        self, named: Named, labels: str, measure: Callable[[], Measured]
    ) -> tuple[_Record, bool]:
        """The record, and whether an earlier run made it."""
        status = named.path.stat()
        identity = (self._settings, named.relative, status.st_size, status.st_mtime_ns, labels)
        self._stems[named.relative] = (
            self._folder / hashlib.sha256(repr(identity).encode()).hexdigest()
        )
        path = self.file(named.relative, ".json")
        try:
            return _Record(**json.loads(path.read_bytes())), True
        except (OSError, ValueError, TypeError):
            measured = measure()
        record = _Record(
            str(measured.geometry), measured.shares, measured.sky_view_factor, measured.corrected
        )
        save_palette_png(path.with_suffix(".png"), measured.mask, self._classes)
        Image.fromarray(measured.preview).save(path.with_suffix(".jpg"), quality=90)
        # Last, since a whole record says that the other two are whole.
        path.write_text(json.dumps(asdict(record)), encoding="utf-8")
        return record, False


def role_share(shares: list[float], classes: ClassTable, role: Role) -> float | None:
    """None where no class has that role."""
    having = [shares[entry.id] for entry in classes if entry.role == role]
    return sum(having) if having else None


def survey_photos(
    photos: dict[Named, Metadata],
    measure: Measurer | Order,
    cluster: Cluster | None,
    corrections: Corrections | None,
    classes: ClassTable,
    store: Store,
    findings: Findings,
    progress: Progress,
) -> list[Viewpoint]:
    """A photo that cannot be measured is a fault in `findings`, and has no viewpoint."""

    def one(named: Named) -> tuple[Viewpoint, bool]:
        tags = photos[named]

        def measured() -> Measured:
            labels = corrections.masks(named) if corrections else {}
            if cluster:
                return cluster.run(measure, named.path.absolute(), tags, labels)
            return measure(named.path, tags, labels)

        record, was_kept = store.fetch(
            named, corrections.digest(named) if corrections else "", measured
        )
        viewpoint = Viewpoint(
            named.relative,
            named.name,
            record.projection,
            {entry.name: record.shares[entry.id] for entry in classes},
            role_share(record.shares, classes, "green"),
            role_share(record.shares, classes, "sky"),
            record.sky_view_factor,
            tags.position,
            tags.heading,
            [part or "photo" for part in record.corrected],
        )
        return viewpoint, was_kept

    viewpoints, kept = [], 0
    threads, abandon = (cluster.slots, cluster.close) if cluster else (PHOTOS_AT_ONCE, None)
    with closing(findings.map(one, photos, threads, abandon)) as results:
        for viewpoint, was_kept in results:
            viewpoints.append(viewpoint)
            kept += was_kept
            progress(len(viewpoints) / len(photos), viewpoint.image)
    if kept:
        log.info("%d photo(s) were measured already, by a run that was interrupted.", kept)
    log_projections([(viewpoint.image, viewpoint.projection) for viewpoint in viewpoints])
    return viewpoints


def log_projections(choices: list[tuple[str, str]]) -> None:
    """From each photo's name and its projection."""
    examples = {projection: image for image, projection in reversed(choices)}
    for projection, count in Counter(projection for _, projection in choices).items():
        others = f" and {count - 1:,} more" if count > 1 else ""
        log.info("Read as %s: %s%s.", projection, examples[projection], others)
