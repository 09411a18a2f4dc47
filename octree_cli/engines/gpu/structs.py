"""The arguments that kernels take as structs, packed as the files in `cuda/` declare them."""

import struct
from collections.abc import Iterable
from typing import Any

import numpy as np

from octree_cli.engines.searching import FOREIGN, Batch, Index, Lists
from octree_cli.runtime.arrays import Array


def pointers_and_ints(arrays: Iterable[Array | None], *numbers: int) -> Any:
    """An array that is None or empty is a null pointer."""
    pointers = [0 if array is None or not array.size else array.data.ptr for array in arrays]
    packed = struct.pack(f"{len(pointers)}Q{len(numbers)}i", *pointers, *numbers)
    return np.frombuffer(bytearray(packed), f"V{len(packed)}")


def doubles(numbers: tuple[float, ...]) -> Any:
    return np.array(numbers, np.float64).view(f"V{8 * len(numbers)}")


def of_index(index: Index) -> Any:
    arrays = index.tiles, index.boxes, index.rows
    return pointers_and_ints(arrays, len(index.rows), index.first_leaf)


def of_batch(batch: Batch) -> Any:
    return pointers_and_ints(batch[:2], len(batch.rows), batch.first_place)


def of_lists(lists: Lists, batch: Batch) -> Any:
    leads = lists.with_self and batch.first_place != FOREIGN
    return pointers_and_ints(lists[:3], lists.longest, leads)


def search_inputs(index: Index, batch: Batch, limit: float) -> tuple[Any, ...]:
    return of_index(index), of_batch(batch), index.points.dtype.type(limit)
