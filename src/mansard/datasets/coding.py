"""Deciding, once for a whole set of masks, what their numbers and colours mean."""

from collections.abc import Callable
from dataclasses import replace

from mansard.classes import (
    BUILDINGS,
    IGNORED,
    VOID,
    Colour,
    background_of,
    class_table,
    hex_colour,
    named_classes,
)
from mansard.datasets.findings import Findings
from mansard.datasets.legend import BLACK, WHITE, Legend
from mansard.datasets.masks import Code, MaskFile

MAX_UNNAMED_COLOURS = 64
GUESSED = "the other masks"

Meaning = Callable[[Code], int | None]


def _codes_of(masks: list[MaskFile]) -> set[Code]:
    return {code for mask in masks for code in mask.codes.values()}


def _palettes_agree(codes: set[Code]) -> bool:
    """Programs that shrink a PNG renumber its palette, and then only its colours hold."""
    entries = {(code.value, code.colour) for code in codes if code.in_palette}
    return len(entries) == len({value for value, _ in entries})


def _is_black_and_white(codes: set[Code]) -> bool:
    counted = [code for code in codes if not code.is_nodata]
    inverted = any(code.in_palette and (code.value, code.colour) == (0, WHITE) for code in codes)
    return all(code.colour in (BLACK, WHITE) for code in counted) and not (
        inverted and _palettes_agree(codes)
    )


def _meanings(legend: Legend, codes: set[Code]) -> list[Meaning]:
    """The ways in which a legend could apply, with the surest first."""

    def by_colour(code: Code) -> int | None:
        unlisted = IGNORED if code.is_nodata or code.colour == VOID else None
        return legend.colours.get(code.colour, unlisted) if code.colour else unlisted

    def by_value(code: Code) -> int | None:
        if code.value is None:
            return by_colour(code)
        return legend.values.get(
            code.value, IGNORED if code.is_nodata or code.value == 255 else None
        )

    def by_whiteness(code: Code) -> int | None:
        black = background_of(legend.classes) or 0
        return black if code.colour == BLACK else IGNORED if code.is_nodata else 1 - black

    two_tone = len(legend.classes) == 2 and 255 not in legend.values and _is_black_and_white(codes)
    return [
        *([by_colour] if legend.colours else []),
        *([by_whiteness] if two_tone else []),
        *([by_value] if _palettes_agree(codes) else []),
    ] or [by_colour]


def explains(legend: Legend, masks: list[MaskFile]) -> bool:
    codes = _codes_of(masks)
    return any(None not in map(meaning, codes) for meaning in _meanings(legend, codes))


def decode(masks: list[MaskFile], legend: Legend, findings: Findings) -> list[dict[float, int]]:
    """For each mask, the class of each of its numbers. An unknown one is a fault."""
    codes = _codes_of(masks)
    meaning = min(_meanings(legend, codes), key=lambda way: [*map(way, codes)].count(None))
    known = {code: class_id for code in codes if (class_id := meaning(code)) is not None}
    for mask in masks:
        if unknown := [code for code in mask.codes.values() if code not in known]:
            value, colour = unknown[0][:2]
            as_colour = colour and (value is None or not _palettes_agree(codes))
            what = f"colour {hex_colour(colour)}" if colour and as_colour else f"value {value:g}"
            findings.faults.append(
                f"{mask.path} holds the {what}, which is no class of {legend.origin}. "
                "Correct the mask, or give that a class in a class file (--classes)."
            )
    return [{n: known.get(code, IGNORED) for n, code in mask.codes.items()} for mask in masks]


def with_ignored(legend: Legend, values: dict[float, int], colours: dict[Colour, int]) -> Legend:
    return replace(legend, values=legend.values | values, colours=legend.colours | colours)


def guess_legend(masks: list[MaskFile], ignored: Legend) -> Legend:
    """For masks that come with no class table. `ignored` holds the codes to leave out."""
    codes = {
        code
        for code in _codes_of(masks)
        if code.value not in ignored.values and code.colour not in ignored.colours
    }
    if _is_black_and_white(codes):
        return Legend(GUESSED, BUILDINGS, {0: 0})
    if any(code.value is None for code in codes) or not _palettes_agree(codes):
        return _legend_of_colours(masks, codes)
    return _legend_of_values(masks, codes)


def _legend_of_colours(masks: list[MaskFile], codes: set[Code]) -> Legend:
    found = {code.colour for code in codes if code.colour and not code.is_nodata} - {VOID}
    if len(found) > MAX_UNNAMED_COLOURS:
        # Keeping the first mask's colours alone makes a fault of each smoothed mask.
        found &= {code.colour for code in min(masks, key=lambda m: len(m.codes)).codes.values()}
        found = set(sorted(found)[:MAX_UNNAMED_COLOURS])
    colours = sorted(found)
    if len(found - {BLACK}) == 1:
        return Legend(GUESSED, BUILDINGS, colours={c: int(c != BLACK) for c in (BLACK, *colours)})
    classes = class_table(
        ("background" if colour == BLACK else hex_colour(colour), colour, None)
        for colour in colours
    )
    return Legend(GUESSED, classes, colours={colour: i for i, colour in enumerate(colours)})


def _legend_of_values(masks: list[MaskFile], codes: set[Code]) -> Legend:
    per_file = [
        {c.value for c in mask.codes.values() if c in codes and c.value and not c.is_nodata}
        for mask in masks
    ]
    void = any(code.in_palette and code.value == 255 and code.colour != WHITE for code in codes)
    only_white = 0 if void else per_file.count({255})
    if only_white > sum(bool(values - {255}) for values in per_file):
        return Legend(GUESSED, BUILDINGS, {0: 0, 255: 1})

    values = sorted(set().union(*per_file) - {255})
    if len(values) <= 1:
        return Legend(GUESSED, BUILDINGS, {0: 0, **dict.fromkeys(values, 1)})
    # Ids run on from 0 with few gaps. One far beyond the rest is a slip, or a blurred edge.
    values = [value for value in values if 0 < value < IGNORED and value == int(value)]
    while len(values) > 1 and values[-1] > 2 * len(values) + 1:
        values.pop()
    if any(code.value == 0 and not code.is_nodata for code in codes):
        values.insert(0, 0)
    classes = named_classes(f"class {value:g}" if value else "background" for value in values)
    return Legend(GUESSED, classes, {value: index for index, value in enumerate(values)})
