"""Colours come as fractions, as bytes or in 16 bits. This converts between those."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.fields import Fields
from octree_cli.cloud.names import COLOURS
from octree_cli.cloud.ranges import Range

FRACTIONS, BYTES, WORDS = 1, 255, 65535  # the value of a full colour
DEEP = "_16bit"  # ends the name under which a PLY keeps a full 16-bit colour beside its byte
_SAMPLE_ROWS = 1000


def full_colour(dtype: np.dtype[Any], ranges: Mapping[Any, Range]) -> int | None:
    """The value of a full colour, judged by the ranges: FRACTIONS, BYTES, WORDS or None."""
    if not ranges.keys() >= set(COLOURS):
        return None
    values = reduce(Range.joined, (ranges[name] for name in COLOURS))
    if dtype.kind == "f" and values.low >= 0 and values.high <= 1:
        return FRACTIONS
    return next((full for full in (BYTES, WORDS) if values.low >= 0 and values.high <= full), None)


def are_whole(ranges: Mapping[Any, Range]) -> bool:
    """Whether all colours are finite integers, so that converting them loses nothing."""
    return all(ranges[name].is_whole for name in COLOURS)


def telling_ranges(fields: Fields) -> dict[str, Range]:
    """The colours' ranges, from enough rows to tell their bit depth. Empty for uint8."""
    if not all(name in fields and fields[name].dtype != np.uint8 for name in COLOURS):
        return {}
    first = {name: Range.of(fields[name][:_SAMPLE_ROWS]) for name in COLOURS}
    if fields["red"].dtype == np.uint16 and any(found.high > BYTES for found in first.values()):
        return first
    return {name: Range.of(np.ascontiguousarray(fields[name])) for name in COLOURS}


def in_16_bits(fields: Fields, full: int) -> Fields:
    """The three colours as uint16. A byte gets back the low byte that a PLY kept beside it."""
    colours: Fields = {}
    for name in COLOURS:
        colour: Any = fields[name]
        if colour.dtype.kind == "f":
            scale = {FRACTIONS: WORDS, BYTES: 256, WORDS: 1}[full]
            colour = rounded_to_16_bits(colour * np.float64(scale))
        else:
            colour = colour.astype(np.uint16) << 8 * (full == BYTES)
        if name + DEEP in deep_names(fields, full):
            deep = fields[name + DEEP]
            colour = np.where(deep >> 8 == colour >> 8, deep, colour)
        colours[name] = colour
    return colours


def deep_names(fields: Fields, full: int) -> list[str]:
    """The fields that `in_16_bits` folds into the colours."""
    names = [name + DEEP for name in COLOURS if full == BYTES]
    return [name for name in names if name in fields and fields[name].dtype == np.uint16]


def rounded_to_16_bits(values: NDArray[Any]) -> NDArray[np.uint16]:
    """The values rounded and clipped to uint16, with 0 for NaN."""
    return np.asarray(np.rint(np.nan_to_num(values).clip(0, WORDS)).astype(np.uint16))
