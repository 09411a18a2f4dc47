"""The index of a COPC file (copc.io): its info record, and the hierarchy of its nodes."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.formats.source import Bytes
from octree_cli.cloud.las.records import COPC_INFO, read_records

# The centre, half the size, the spacing, the root page's start and size, and the range of GPS time.
INFO = struct.Struct("<5d2Q2d88x")
ENTRY = np.dtype(
    [("level", "<i4"), ("cell", "<i4", 3), ("start", "<u8"), ("size", "<i4"), ("points", "<i4")]
)
IS_PAGE = -1  # the point count of an entry that leads to a further page

Entries = NDArray[np.void]

_MARGIN = 1e-3  # of a node's edge, since writers round its faces in their own ways


def chunks_touching(
    data: Bytes, corners: NDArray[np.float64], chunks: NDArray[np.int64], scale: float
) -> NDArray[np.intp] | None:
    """The chunks whose nodes touch a box. `chunks` has the points and the start of each.

    None if the file has no index, or one that does not describe these chunks.
    """
    records = [record for record in read_records(data)[0] if record.kind == COPC_INFO]
    if not records or len(records[0].content) != INFO.size:
        return None
    *centre, half, _, start, size, _, _ = INFO.unpack(records[0].content)
    entries = np.concatenate([np.zeros(0, ENTRY), *_pages(data, start, size)])
    nodes = np.sort(entries[entries["points"] > 0], order="start")
    filled = np.flatnonzero(chunks[:, 0])
    listed = np.column_stack([nodes["points"], nodes["start"].astype(np.int64)])
    if not (0 < half < np.inf and np.array_equal(listed, chunks[filled])):
        return None
    with np.errstate(all="ignore"):
        edges = np.ldexp(2 * half, -nodes["level"])[:, None]
        lows, margins = np.array(centre) - half + edges * nodes["cell"], _MARGIN * edges + scale
        misses = ((lows - margins > corners[1]) | (lows + edges + margins < corners[0])).any(axis=1)
    return filled.compress(~misses)


def _pages(data: Bytes, start: int, size: int) -> Iterator[Entries]:
    """The hierarchy's pages that lie in the file. Their total size is capped, in case they loop."""
    waiting: list[Any] = [(start, size)]
    room = len(data)
    while waiting:
        start, size = waiting.pop()
        if 0 < size <= min(room, len(data) - start) and not size % ENTRY.itemsize:
            yield (page := np.frombuffer(data[start : start + size], ENTRY))
            waiting += page[page["points"] == IS_PAGE][["start", "size"]].tolist()
            room -= size
