"""Giving photos the positions of a file of the user's, which outrank their own."""

import logging
import unicodedata
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from mansard.errors import MansardError
from mansard.street.metadata import Metadata
from mansard.street.photos import Named
from mansard.street.position_tables import Row, read_rows
from mansard.street.tracks import Track

log = logging.getLogger(__name__)


def _parts(path: str) -> tuple[str, ...]:
    return PureWindowsPath(unicodedata.normalize("NFKC", path).casefold()).parts


def _match(rows: list[Row], photos: list[Named], source: Path) -> dict[str, Row]:
    """A row may give a photo's name with or without its extension, and any of its folders."""
    by_name: defaultdict[str, list[Named]] = defaultdict(list)
    for photo in photos:
        name = _parts(photo.relative)[-1]
        for key in {name, name.rpartition(".")[0]}:
            by_name[key].append(photo)

    matched: dict[str, Row] = {}
    for row in rows:
        *folders, name = _parts(row.image) or ("",)
        # Our own tables guard a name that looks like a formula with an apostrophe.
        found = by_name.get(name) or by_name.get(name.removeprefix("'"), [])
        exact = [photo for photo in found if list(_parts(photo.relative)[:-1]) == folders]
        near = [
            photo
            for photo in found
            if all(
                a == b for a, b in zip(folders[::-1], _parts(photo.relative)[-2::-1], strict=False)
            )
        ]
        if len(found := exact or near) > 1:
            raise MansardError(
                f"{source} names {row.image}, which could be {found[0].relative} or "
                f"{found[1].relative}. Give its folder and its extension."
            )
        if found and matched.setdefault(found[0].relative, row)[1:] != row[1:]:
            raise MansardError(f"{source} gives {found[0].relative} two positions. Keep one.")
    return matched


def with_positions(
    photos: dict[Named, Metadata], path: Path, utc_offset: float | None
) -> dict[Named, Metadata]:
    if path.suffix.lower() == ".gpx":
        track = Track(path)
        times = {photo.relative: tags.taken for photo, tags in photos.items() if tags.taken}
        rows = {
            image: Row(image, place, None)
            for image, place in track.place(times, utc_offset).items()
        }
        rows |= _match(
            [Row(name, place, None) for name, place in track.waypoints.items()], [*photos], path
        )
        remedy = "Check the photos' times, and give --utc-offset HOURS"
    else:
        rows, remedy = (
            _match(read_rows(path), [*photos], path),
            "Check its names against the files'",
        )
    if not any(row.position for row in rows.values()):
        raise MansardError(f"{path} gives a position for none of the photos. {remedy}.")
    if missed := [photo.relative for photo in photos if photo.relative not in rows]:
        log.warning(
            "Warning: %s has nothing for %d photo(s), such as %s.", path, len(missed), missed[0]
        )

    def moved(tags: Metadata, row: Row | None) -> Metadata:
        if row is None:
            return tags
        heading = tags.heading if row.heading is None else row.heading
        return replace(tags, position=row.position or tags.position, heading=heading)

    return {photo: moved(tags, rows.get(photo.relative)) for photo, tags in photos.items()}
