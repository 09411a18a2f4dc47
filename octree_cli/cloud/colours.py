"""Colours come as fractions, as bytes or in 16 bits. This converts between those."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from octree_cli.cloud.fields import Fields
from octree_cli.cloud.names import COLOURS
from octree_cli.cloud.ranges import Range

FRACTIONS, BYTES, WORDS = 1, 255, 65535  # the value of a full colour
DEEP = "_16bit"  # ends the name under which a PLY keeps a full 16-bit colour beside its byte


def full_colour(dtype: np.dtype[Any], ranges: Mapping[Any, Range]) -> int | None:
    """FRACTIONS, BYTES or WORDS, judged by the three colours' ranges; None if they are neither."""
    if not ranges.keys() >= set(COLOURS):
        return None
    values = reduce(Range.joined, (ranges[name] for name in COLOURS))
    if dtype.kind == "f" and values.low >= 0 and values.high <= 1:
        return FRACTIONS
    return next((full for full in (BYTES, WORDS) if values.is_whole_within(0, full)), None)


def in_16_bits(fields: Fields, full: int) -> Fields:
    """The three colours as uint16. A byte gets back the low byte that a PLY kept beside it."""
    colours: Fields = {}
    for name in COLOURS:
        if full == FRACTIONS:
            scaled = np.nan_to_num(fields[name] * np.float64(WORDS), posinf=WORDS, neginf=0)
            colour: Any = np.rint(scaled).astype(np.uint16)
        else:
            colour = fields[name].astype(np.uint16) << 8 * (full == BYTES)
        if name + DEEP in deep_names(fields, full):
            deep = fields[name + DEEP]
            colour = np.where(deep >> 8 == colour >> 8, deep, colour)
        colours[name] = colour
    return colours


def deep_names(fields: Fields, full: int) -> list[str]:
    """The fields that `in_16_bits` folds into the colours."""
    names = [name + DEEP for name in COLOURS if full == BYTES]
    return [name for name in names if name in fields and fields[name].dtype == np.uint16]
