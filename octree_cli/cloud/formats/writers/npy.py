"""NumPy's .npy: an (n, 3) array, or records if there are fields."""

import io
from collections.abc import Iterable
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.fields import AXES
from octree_cli.cloud.formats.paths import Target
from octree_cli.cloud.formats.writers.counted import interleaved, write_counted
from octree_cli.cloud.ranges import Range


def measure(cloud: Cloud) -> dict[Any, Range]:
    """The range of each text field's lengths."""
    texts = {name: v for name, v in cloud.unpacked.items() if v.dtype.hasobject}
    return {name: Range.of(np.strings.str_len(v.astype(str))) for name, v in texts.items()}


def plan(head: Cloud, ranges: dict[Any, Range], target: Target) -> np.dtype[Any]:
    """The type of a record, or that of a coordinate if there are no fields."""
    if not head.fields:
        return head.points.dtype
    types = {name: head.field(name).dtype for name in (*AXES, *head.fields)}
    types |= {name: np.dtype(f"U{max(lengths.high, 1)}") for name, lengths in ranges.items()}
    return np.dtype([(head.name_in_files(name), dtype) for name, dtype in types.items()])


def write(file: BinaryIO, plan: np.dtype[Any], chunks: Iterable[Cloud]) -> list[str]:
    def table(cloud: Cloud) -> NDArray[Any]:
        if not plan.names:
            return cloud.points
        return interleaved([cloud.field(name) for name in (*AXES, *cloud.fields)], plan)

    write_counted(file, partial(_header, plan), 0, map(table, chunks))
    return []


def _header(dtype: np.dtype[Any], rows: int) -> bytes:
    """The header: an empty array's, with the count written into the spaces that NumPy leaves."""
    np.save(empty := io.BytesIO(), np.empty(0 if dtype.names else (0, 3), dtype))
    before, _, after = empty.getvalue().rpartition(b"'shape': (0")
    count = str(rows).encode()
    return before + b"'shape': (" + count + after[: -len(count)] + b"\n"
