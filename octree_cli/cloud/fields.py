"""Fields: arrays with one value for each point, by name."""

import math
from collections.abc import Container, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli.runtime.limits import require_few_fields

type Points = NDArray[np.floating[Any]]
type Fields = dict[str, NDArray[Any]]  # text is an array of str objects

AXES = ("x", "y", "z")


def named_fields(columns: Iterable[tuple[str, NDArray[Any]]]) -> Fields:
    """Fields with unique names. A column of several values becomes `name_0`, `name_1`…"""
    fields: Fields = {}
    taken = set(AXES)
    for name, values in columns:
        require_few_fields(len(fields) + math.prod(values.shape[1:]))
        parts = [(name, values)]
        if values.ndim > 1:
            flat = values.reshape(len(values), math.prod(values.shape[1:]))
            parts = [(f"{name}_{index}", part) for index, part in enumerate(flat.T)]
        for part_name, part in parts:
            unused = unused_name(part_name, taken)
            taken.add(unused)
            fields[unused] = part
    return fields


def unused_name(name: str, taken: Container[str]) -> str:
    """`name`, or if that is taken the first free one of `name_2`, `name_3`…"""
    number, unused = 1, name
    while unused in taken:
        number += 1
        unused = f"{name}_{number}"
    return unused


def holds(dtype: Any, values: NDArray[Any]) -> bool:
    """Whether a number type can hold all the values exactly."""
    if not is_numeric(values.dtype):
        return False
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(dtype)
        is_same = np.array_equal(cast.astype(values.dtype), values, equal_nan=True)
        return is_same and np.array_equal(cast < 0, values < 0)


def narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """Whole numbers in the smallest of the usual types that holds them; others as they are."""
    dtypes = (np.uint8, np.uint16, np.int32, np.uint32, np.int64)
    return values.astype(next((dtype for dtype in dtypes if holds(dtype, values)), values.dtype))


def is_numeric(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuf"
