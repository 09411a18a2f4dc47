"""Index arithmetic that is written once for NumPy and CuPy."""

import numpy as np

from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array, namespace, on_gpu


def take_rows(array: Array, rows: Array) -> Array:
    """`array[rows]`, for rows that are known to be in range."""
    if on_gpu(array):
        return array.take(rows, axis=0)
    if array.dtype.hasobject or not array.flags.c_contiguous or not len(rows):
        return array[rows]
    taken = np.empty((*rows.shape, *array.shape[1:]), array.dtype)
    # With "clip", NumPy writes straight to `out`.
    parallel.each(
        lambda part: array.take(rows[part], 0, taken[part], "clip"), parallel.parts(len(rows))
    )
    return taken


def put_rows(target: Array, rows: Array, values: Array) -> None:
    """`target[rows] = values` for contiguous arrays and distinct rows."""
    if on_gpu(target):
        target[rows] = values
        return

    def as_items(array: Array) -> Array:
        """NumPy moves a row several times as fast if it is a single item."""
        return array.reshape(len(array), -1).view(f"V{array[:1].nbytes}")[:, 0]

    def put(part: slice) -> None:
        as_items(target)[rows[part]] = as_items(values[part])

    parallel.each(put, parallel.parts(len(rows)))


def offsets_of(counts: Array) -> Array:
    """Where each of some consecutive ranges starts, and where the last ends."""
    offsets = namespace(counts).zeros(len(counts) + 1, np.int64)
    counts.cumsum(dtype=np.int64, out=offsets[1:])
    return offsets


def repeat_indices(sizes: Array) -> Array:
    """`np.repeat(np.arange(len(sizes)), sizes)` on either device. No size may be zero."""
    ends = sizes.cumsum()
    opens = namespace(sizes).zeros(int(ends[-1]) if len(ends) else 0, np.int32)
    opens[ends[:-1]] = 1
    return opens.cumsum(dtype=np.int32)


def joined_ranges(starts: Array, sizes: Array) -> tuple[Array, Array]:
    """The numbers of some non-empty ranges, concatenated, and the index of each one's range."""
    source, shifts = repeat_indices(sizes), starts - (sizes.cumsum() - sizes)
    return namespace(starts).arange(len(source)) + shifts[source], source


def run_offsets(differs: Array) -> Array:
    """Where runs start, and where the last ends, from whether each item differs from the next."""
    xp = namespace(differs)
    opens = xp.ones(len(differs) + 2, np.bool_)
    opens[1:-1] = differs
    return xp.flatnonzero(opens)


def mask_of(indices: Array, size: int) -> Array:
    """True at the indices, which may repeat."""
    mask = namespace(indices).zeros(size, np.bool_)
    mask[indices] = True
    return mask
