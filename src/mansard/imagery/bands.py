"""Which of a raster's bands are red, green and blue."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rasterio.enums import ColorInterp, MaskFlags

from mansard.errors import MansardError

COLOURS = ("red", "green", "blue")
UNNAMED = {"gray", "grey", "undefined", "pan"}


@dataclass(frozen=True)
class Bands:
    indexes: tuple[int, ...]
    """Red, green and blue, or one grey band; counted from 1."""
    alpha: int | None
    reason: str

    def __str__(self) -> str:
        numbers = ",".join(map(str, self.indexes))
        role = f"band {numbers} as grey" if len(self.indexes) == 1 else f"bands {numbers} as RGB"
        return f"{role} ({self.reason})"


def _named(names: Sequence[str]) -> tuple[int, ...] | None:
    if all(names.count(colour) == 1 for colour in COLOURS):
        return tuple(names.index(colour) + 1 for colour in COLOURS)
    return None


def choose_bands(dataset: Any, path: Path, wanted: Sequence[int] | None) -> Bands:
    tags = [interpretation.name for interpretation in dataset.colorinterp]
    descriptions = [(text or "").strip().lower() for text in dataset.descriptions]
    data = tuple(index for index, tag in enumerate(tags, 1) if tag != "alpha")

    # Names come before tags: GDAL tags any 8-bit file as RGB, but only people name bands.
    if wanted is not None:
        if len(wanted) not in (1, 3) or not all(1 <= band <= dataset.count for band in wanted):
            raise MansardError(
                f"--bands {','.join(map(str, wanted))} does not fit {path}, which has "
                f"{dataset.count} band(s). Give red, green and blue, or one band, counted from 1."
            )
        indexes, reason = tuple(wanted), "as asked"
    elif named := _named(descriptions):
        indexes, reason = named, "by their names"
    elif tagged := _named(tags):
        indexes, reason = tagged, "by colour interpretation"
    elif len(data) == 1:
        indexes, reason = data, "the only one"
    elif len(data) == 3 and all(tags[index - 1] in UNNAMED for index in data):
        indexes, reason = data, "untagged, so taken in order; --bands overrides"
    else:
        raise MansardError(
            f"{path} has {dataset.count} bands and does not say which are red, green and blue. "
            "Choose them with --bands, such as --bands 1,2,3 or --bands 3,2,1."
        )

    alpha = tags.index("alpha") + 1 if "alpha" in tags else None
    if alpha is not None and (alpha in indexes or "nir" in descriptions[alpha - 1]):
        alpha = None
    return Bands(indexes, alpha, reason)


def with_plain_pixels(dataset: Any, address: str, path: Path) -> str:
    """An address that GDAL can resample: colours for a palette, and NaN declared as no-data."""
    if not dataset.count:
        raise MansardError(
            f"{path} holds several rasters, or none. Save the one you want with gdal_translate."
        )
    if len(set(dataset.dtypes)) > 1 or dataset.dtypes[0].startswith("complex"):
        raise MansardError(
            f"{path} has bands of type {', '.join(sorted(set(dataset.dtypes)))}. "
            "Save it with one real data type for all bands."
        )
    if dataset.count == 1 and dataset.colorinterp[0] == ColorInterp.palette:
        return f"vrt://{address}?expand=rgba&a_nodata=none"
    if dataset.dtypes[0].startswith("float") and MaskFlags.all_valid in dataset.mask_flag_enums[0]:
        # GDAL takes the first question mark for the start of these options.
        return address if "?" in address else f"vrt://{address}?a_nodata=nan"
    return address


def mask_bands(dataset: Any, indexes: tuple[int, ...]) -> tuple[int, ...]:
    """The bands whose masks are worth reading. Alpha is read apart: GDAL often ignores it."""
    flags = dataset.mask_flag_enums[indexes[0] - 1]
    if MaskFlags.all_valid in flags or MaskFlags.alpha in flags:
        return ()
    return indexes[:1] if MaskFlags.per_dataset in flags else indexes
