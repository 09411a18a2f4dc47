"""Arithmetic on (n, 3) arrays of vectors, for NumPy and CuPy."""

from octree_cli.runtime.arrays import Array


def row_dots(a: Array, b: Array) -> Array:
    """The dot product of each pair of rows. It is summed in one order, so engines round alike."""
    return a[:, 0] * b[:, 0] + a[:, 1] * b[:, 1] + a[:, 2] * b[:, 2]
