"""Taking in callers' arrays, and moving arrays between the host and a GPU."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from octree_cli.engines.gpu.probe import gpu_engine
from octree_cli.runtime import memory, parallel
from octree_cli.runtime.arrays import (
    BLOCK_BYTES,
    Array,
    coordinate_dtype,
    on_gpu,
    on_its_device,
)
from octree_cli.runtime.checks import refusal
from octree_cli.runtime.errors import DataError

_NOT_WORTH_PINNING = 1 << 18


def moved_to(array: Array, other: Array) -> Array:
    """The array on the device of `other`, without a copy if it is there already."""
    if not on_gpu(other):
        return to_host(array)
    with other.device:
        return gpu_engine().adopt(array)


def in_precision(points: Array, dtype: DTypeLike) -> Array:
    """Float points as they are, or widened to float64."""
    if points.dtype == dtype or isinstance(points, np.ndarray):
        return points.astype(dtype, copy=False)
    return gpu_engine().widened(points)


def as_array(points: Any) -> Array:
    """A NumPy or CuPy array on the device of `points`, without a copy if possible."""
    if getattr(points, "requires_grad", False):
        points = points.detach()  # PyTorch exports no tensor that is part of a graph
    if on_gpu(points):
        return gpu_engine().view(points)
    if isinstance(points, np.ma.MaskedArray):
        return np.ma.filled(points.astype(coordinate_dtype(points.dtype)), np.nan)
    if hasattr(points, "__dlpack__") and not isinstance(points, np.ndarray):
        return np.from_dlpack(points)
    return np.asarray(points)


def as_points(points: Any) -> Array:
    """A contiguous (n, 3) float array on the device of `points`, without a copy if possible."""
    points = as_array(points)
    if points.ndim != 2 or points.shape[1] != 3 or points.dtype.kind not in "fiu":
        raise DataError(
            f"points must be numbers of shape (n, 3), not {points.dtype} of shape {points.shape}"
        )
    if (dtype := coordinate_dtype(points.dtype)) == points.dtype and points.flags.c_contiguous:
        return points
    with on_its_device(points):
        return points.astype(dtype, order="C")


def as_queries(queries: Any) -> tuple[Array, bool]:
    """The queries as `as_points` gives them, and whether they were one position of shape (3,)."""
    array = as_array(queries)
    single = array.shape == (3,)
    return as_points(array[None] if single else array), single


def as_position(given: Any, name: str) -> NDArray[np.float64]:
    position = to_host(as_array(given))
    if position.shape != (3,) or position.dtype.kind not in "fiu":
        raise refusal(name, "three numbers", given)
    return position.astype(np.float64)


def host_blocks(array: Array) -> Iterator[NDArray[Any]]:
    """The flattened array, in host blocks. A block is valid until the next is asked for."""
    flat = array.reshape(-1)
    blocks = [flat[block] for block in parallel.blocks(flat.size, BLOCK_BYTES // flat.itemsize)]
    if not on_gpu(array):
        return iter(blocks)
    from octree_cli.engines.gpu.copies import download

    return download(blocks)


def host_copier(array: Array) -> Callable[[slice, NDArray[Any]], None]:
    """A function for any thread, which copies a part of the flat array into a host array."""
    if not on_gpu(array):
        return lambda part, target: np.copyto(target, array[part])
    from octree_cli.engines.gpu.copies import downloader

    return downloader(array)


def to_host(array: Array) -> NDArray[Any]:
    if not on_gpu(array):
        return np.asarray(array)
    if array.nbytes <= _NOT_WORTH_PINNING:
        with array.device:
            return np.asarray(array.get())
    memory.require(array.nbytes, "copying from the GPU")
    from octree_cli.engines.gpu.copies import download_into

    host = np.empty(array.shape, array.dtype)
    with array.device:
        download_into(host.reshape(-1), array.ravel())
    return host
