"""Index arithmetic that is written once for NumPy and CuPy."""

import numpy as np

from octree_cli import parallel
from octree_cli.arrays import Array, namespace, on_gpu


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


def source_of_each(sizes: Array) -> Array:
    """0 as often as the first size says, then 1, and so on. No size may be zero."""
    ends = sizes.cumsum()
    opens = namespace(sizes).zeros(int(ends[-1]) if len(ends) else 0, np.int32)
    opens[ends[:-1]] = 1
    return opens.cumsum(dtype=np.int32)


def joined_ranges(starts: Array, sizes: Array) -> tuple[Array, Array]:
    """The numbers in some ranges, none of them empty, and which range each is from."""
    source, shifts = source_of_each(sizes), starts - (sizes.cumsum() - sizes)
    return namespace(starts).arange(len(source)) + shifts[source], source
