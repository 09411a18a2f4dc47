"""The range of a field's values, which can be gathered one chunk at a time."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.fields import is_numeric

LARGEST_EXACT_INTEGER = 2**53  # in float64


class Range(NamedTuple):
    """The range of a field's finite values. The default is the empty range."""

    low: float = math.inf
    high: float = -math.inf
    is_whole: bool = True  # whether all values are finite whole numbers
    finite: int = 0  # the number of finite values

    @classmethod
    def of(cls, values: NDArray[Any]) -> Self:
        if not is_numeric(values.dtype):
            return cls(is_whole=False)
        is_whole = True
        if values.dtype.kind == "f":
            if not (is_finite := np.isfinite(values)).all():
                values, is_whole = values[is_finite], False
            is_whole = is_whole and all((v == np.rint(v)).all() for v in (values[:64], values))
        if not len(values):
            return cls(is_whole=is_whole)
        number = float if values.dtype.kind == "f" else int
        return cls(number(values.min()), number(values.max()), is_whole, len(values))

    def joined(self, other: Range) -> Range:
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Range(low, high, self.is_whole and other.is_whole, self.finite + other.finite)

    def is_whole_within(self, low: int, high: int) -> bool:
        return self.is_whole and low <= self.low and self.high <= high

    def fits(self, dtype: Any) -> bool:
        """Whether an integer type holds every value."""
        return self.is_whole_within(np.iinfo(dtype).min, np.iinfo(dtype).max)

    def fits_float64(self, dtype: np.dtype[Any]) -> bool:
        """Whether float64 holds every value of a field of this type."""
        if dtype.kind == "f":
            return dtype.itemsize <= 8
        return self.is_whole_within(-LARGEST_EXACT_INTEGER, LARGEST_EXACT_INTEGER)


def merged_ranges[Key](one: Mapping[Key, Range], other: Mapping[Key, Range]) -> dict[Key, Range]:
    return {**one} | {key: one.get(key, Range()).joined(found) for key, found in other.items()}
