"""The occupied nodes of a level as a cloud."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.colours import DEEP
from octree_cli.cloud.fields import Fields, is_numeric, unused_name
from octree_cli.cloud.names import COLOURS
from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.errors import DataError
from octree_cli.runtime.indexing import joined_ranges
from octree_cli.tree import lookup
from octree_cli.tree.arrays import Tree
from octree_cli.tree.fields import restored
from octree_cli.tree.level import Level

_BLOCK = 1 << 18
_STAY_WHOLE = *COLOURS, *(name + DEEP for name in COLOURS)  # viewers take no fractions of a byte


def node_cloud(tree: Tree, level: int) -> Cloud:
    """A point at each node's centroid, with its number, its count and the mean of each field."""
    nodes = Level(tree, level).nodes
    firsts, counts = lookup.point_ranges(tree, nodes)
    ranges = np.column_stack([firsts, firsts + counts])
    if (np.diff(ranges.reshape(-1)) < 0).any():
        raise DataError(f"the tree is damaged: the nodes of level {level} overlap")
    fields: Fields = {}
    texts = []
    for name, values in tree.fields.items():
        if not is_numeric(values.dtype):
            texts.append(f"the field {name}, since text has no mean")
        elif values.dtype.kind != "f" and name in _STAY_WHOLE:
            fields[name] = np.rint(_means(values, ranges)).astype(values.dtype)
        else:
            fields[name] = _means(values, ranges).astype("f4" if values.dtype == "f4" else "f8")
    own = {unused_name("count", fields): counts, unused_name("node", fields): nodes}
    centroids = _means(tree.points, ranges).astype(tree.points.dtype, copy=False)
    head = restored(tree, tree.points[:0], lambda values: values[:0])
    left_out = (*head.origin.left_out, *texts)
    cloud = head.replaced(points=centroids, unpacked=own | fields, las=None)
    return cloud.with_origin(left_out=left_out, has_las=False)


def _means(values: Array, ranges: NDArray[np.integer]) -> NDArray[np.float64]:
    """The mean of each range's finite values, read in blocks since they may be sharded."""
    starts, stops = np.ascontiguousarray(ranges.T)
    # Summed from a value of the range, so that map coordinates and GPS times lose nothing.
    bases = np.nan_to_num(values.take(starts, axis=0).astype(np.float64), posinf=0, neginf=0)
    sums, counts = np.zeros_like(bases), np.zeros_like(bases)

    def of_block(block: slice) -> tuple[slice, Any, Any]:
        own = slice(stops.searchsorted(block.start, "right"), starts.searchsorted(block.stop))
        first, stop = (ranges[own].clip(block.start, block.stop) - block.start).T
        places, owners = joined_ranges(first, stop - first)
        offsets = values[block].take(places, axis=0) - bases[own].take(owners, axis=0)
        is_finite, edges = np.isfinite(offsets), (stop - first).cumsum() - (stop - first)
        offsets[~is_finite] = 0
        return own, np.add.reduceat(offsets, edges), np.add.reduceat(is_finite, edges, dtype=int)

    blocks = parallel.blocks(len(values), _BLOCK)
    for some in parallel.blocks(len(blocks), 4 * parallel.THREADS):
        for own, total, count in parallel.each(of_block, blocks[some]):
            sums[own] += total
            counts[own] += count
    with np.errstate(invalid="ignore"):
        return np.asarray(bases + sums / counts)
