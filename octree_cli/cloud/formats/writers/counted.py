"""Binary tables whose header gives their number of rows, which is known only at the end."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from octree_cli.runtime import parallel

_CACHED_ROWS = 1 << 14
_PIECE = 1 << 24


def interleaved(columns: Sequence[NDArray[Any]], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Records of `dtype`, with a field from each column."""
    records = np.empty(len(columns[0]), dtype)

    def fill(block: slice) -> None:
        for name, column in zip(dtype.names or (), columns, strict=True):
            records[name][block] = column[block]

    parallel.each(fill, parallel.blocks(len(records), _CACHED_ROWS))
    return records


def write_counted(
    file: BinaryIO, header: Callable[[int], bytes], expected: int, tables: Iterable[NDArray[Any]]
) -> None:
    """Write `header(rows)` and then the tables. If `expected` rows were too few, the body moves."""
    file.write(first := header(expected))
    rows = 0
    for table in tables:
        file.write(np.ascontiguousarray(table).reshape(-1).view(np.uint8).data)
        rows += len(table)
    final, end = header(rows), file.tell()
    if growth := len(final) - len(first):
        for piece in reversed(parallel.blocks(end - len(first), _PIECE)):
            file.seek(len(first) + piece.start)
            data = file.read(piece.stop - piece.start)
            file.seek(len(final) + piece.start)
            file.write(data)
    file.seek(0)
    file.write(final)
    file.seek(end + growth)
