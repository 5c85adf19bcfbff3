"""Whether a photo is a panorama, and how much of the sphere it covers."""

from dataclasses import replace
from typing import Literal, NamedTuple, get_args

import numpy as np

from mansard.errors import MansardError
from mansard.imagery.photo import Photo, resized
from mansard.street.metadata import Metadata
from mansard.street.sphere import Pixels, Sphere

Projection = Literal["auto", "equirectangular", "flat"]
SAME_SHAPE = 0.02
# In grey levels, on a small copy.
SEAM_JUMP, POLE_TEXTURE = 12, 1.5


class Geometry(NamedTuple):
    sphere: Sphere | None
    """None for an ordinary photo."""
    reason: str
    is_guess: bool = False

    def __str__(self) -> str:
        kind = "flat" if self.sphere is None else "equirectangular"
        return f"{kind} ({self.reason})"


def check_projection(projection: str) -> None:
    if projection not in get_args(Projection):
        raise MansardError(f"--projection is one of: {', '.join(get_args(Projection))}.")


def _by_shape(height: int, width: int) -> Sphere:
    """All the way round, and as far above the horizon as below."""
    down = 360 * height / width
    return Sphere() if down > 180 * (1 - SAME_SHAPE) else Sphere(north=down / 2, down=down)


def _by_gpano(photo: Photo, tags: Metadata) -> Sphere | None:
    """As fractions of the whole, which a resize leaves true when it leaves the sizes stale."""
    full, wide, high = (
        tags.number(name)
        for name in (
            "FullPanoWidthPixels",
            "CroppedAreaImageWidthPixels",
            "CroppedAreaImageHeightPixels",
        )
    )
    if not (full and wide and high) or min(full, wide, high) < 0:
        return None
    full_high = tags.number("FullPanoHeightPixels") or full / 2
    left, top = tags.number("CroppedAreaLeftPixels"), tags.number("CroppedAreaTopPixels")
    left = (full - wide) / 2 if left is None else left
    top = (full_high - high) / 2 if top is None else top
    height, width = photo.shape
    fits = wide <= 1.01 * full and top >= 0 and top + high <= 1.01 * full_high
    if not fits or abs(width / height * high / wide - 1) > SAME_SHAPE:
        return None
    across, down = min(360 * wide / full, 360), min(180 * high / full_high, 180)
    return Sphere(360 * left / full - 180, across, 90 - 180 * top / full_high, down)


def choose_geometry(photo: Photo, tags: Metadata, projection: Projection) -> Geometry:
    if projection == "flat":
        return Geometry(None, "as asked")
    height, width = photo.shape
    is_two_to_one = abs(width / height / 2 - 1) <= SAME_SHAPE / 2
    named, described = tags.gpano.get("ProjectionType", "").lower(), _by_gpano(photo, tags)
    if projection == "auto":
        if named not in ("", "equirectangular"):
            raise MansardError(
                f"{photo.path} is a {named[:40]} panorama. Save it as equirectangular, or give "
                "--projection flat."
            )
        if not (named or described or is_two_to_one):
            return Geometry(None, "no GPano tags, and not 2:1")
        if not (described or is_two_to_one):
            raise MansardError(
                f"{photo.path} is tagged as a panorama, but its tags do not fit its {width} × "
                f"{height} px, as after a crop. Say what it is with --projection."
            )
    pitch, roll = (tags.number(f"Pose{name}Degrees") or 0 for name in ("Pitch", "Roll"))
    sphere = replace(described or _by_shape(height, width), pitch=pitch, roll=roll)
    if projection != "auto":
        return Geometry(sphere, "as asked")
    if named or described:
        return Geometry(sphere, "by GPano tags")
    return Geometry(sphere, "2:1, with no GPano tags", is_guess=True)


def confirmed(geometry: Geometry, pixels: Pixels) -> Geometry:
    """A guess is withdrawn if the image's sides do not meet, and its top or bottom is no pole."""
    if not geometry.is_guess:
        return geometry
    sides = resized(pixels[:, [-2, -1, 0, 1]], (128, 4)).astype(np.float32)
    before, seam, after = np.abs(np.diff(sides, axis=1)).mean((0, 2))
    poles = [resized(pixels[[row]], (1, 256)).astype(np.float32) for row in (0, -1)]
    texture = max(np.median(np.abs(np.diff(pole, axis=1)).mean(2)) for pole in poles)
    if seam > SEAM_JUMP + max(before, after) and texture > POLE_TEXTURE:
        return Geometry(None, "2:1, but its sides do not meet")
    return geometry
