"""Arrays that may live on the host or on a GPU."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from octree_cli import memory, parallel
from octree_cli.errors import DataError

# A NumPy or a CuPy array. CuPy is optional, so its type cannot be named.
Array: TypeAlias = Any

BLOCK_BYTES = 16 << 20
_NOT_WORTH_PINNING = 1 << 18

_DLPACK_CUDA, _DLPACK_CUDA_MANAGED = 2, 13


def on_gpu(array: Any) -> bool:
    locate = getattr(array, "__dlpack_device__", None)
    return locate is not None and locate()[0] in (_DLPACK_CUDA, _DLPACK_CUDA_MANAGED)


def namespace(array: Array) -> Any:
    """NumPy or CuPy, whichever made the array."""
    if not on_gpu(array):
        return np
    import cupy

    return cupy


def where_it_lives(array: Array) -> AbstractContextManager[Any]:
    """The context in which to compute with the array: for one on a GPU, that GPU."""
    return array.device if on_gpu(array) else nullcontext()


def moved_to(array: Array, other: Array) -> Array:
    """The array where `other` lives, without a copy if it is there."""
    if not on_gpu(other):
        return to_host(array)
    from octree_cli.engines import gpu_engine

    with other.device:
        return gpu_engine().adopt(array)


def in_precision(points: Array, dtype: DTypeLike) -> Array:
    """Float points as they are, or widened to float64."""
    if points.dtype == dtype or isinstance(points, np.ndarray):
        return points.astype(dtype, copy=False)
    from octree_cli.engines import gpu_engine

    return gpu_engine().widened(points)


def coordinate_dtype(stored: np.dtype[Any]) -> type[np.float32 | np.float64]:
    """Binary float32 stays float32; every other number becomes float64."""
    return np.float32 if (stored.kind, stored.itemsize) == ("f", 4) else np.float64


def as_array(points: Any) -> Array:
    """A NumPy or CuPy array where `points` lives, without a copy if possible."""
    if getattr(points, "requires_grad", False):
        points = points.detach()  # PyTorch exports no tensor that is part of a graph
    if on_gpu(points):
        from octree_cli.engines import gpu_engine

        return gpu_engine().view(points)
    if isinstance(points, np.ma.MaskedArray):
        return np.ma.filled(points.astype(coordinate_dtype(points.dtype)), np.nan)
    if hasattr(points, "__dlpack__") and not isinstance(points, np.ndarray):
        return np.from_dlpack(points)
    return np.asarray(points)


def as_points(points: Any) -> Array:
    """A contiguous (n, 3) float array where `points` lives, without a copy if it is one."""
    points = as_array(points)
    if points.ndim != 2 or points.shape[1] != 3 or points.dtype.kind not in "fiu":
        raise DataError(
            f"points must be numbers of shape (n, 3), not {points.dtype} of shape {points.shape}"
        )
    with where_it_lives(points):
        return points.astype(coordinate_dtype(points.dtype), order="C", copy=False)


def as_queries(queries: Any) -> tuple[Array, bool]:
    """As `as_points`, but one position of shape (3,) will do too; and whether it was one."""
    array = as_array(queries)
    single = array.shape == (3,)
    return as_points(array[None] if single else array), single


def as_position(given: Any, name: str) -> NDArray[np.float64]:
    position = to_host(as_array(given))
    if position.shape != (3,) or position.dtype.kind not in "fiu":
        raise DataError(f"{name} must be three numbers, not {given}")
    return position.astype(np.float64)


def host_blocks(array: Array) -> Iterator[NDArray[Any]]:
    """The flattened array, in host blocks. A block is valid until the next is asked for."""
    flat = array.reshape(-1)
    blocks = [flat[block] for block in parallel.blocks(flat.size, BLOCK_BYTES // flat.itemsize)]
    if not on_gpu(array):
        return iter(blocks)
    from octree_cli.engines.gpu.transfer import download

    return download(blocks)


def to_host(array: Array) -> NDArray[Any]:
    if not on_gpu(array):
        return np.asarray(array)
    if array.nbytes <= _NOT_WORTH_PINNING:
        with array.device:
            return np.asarray(array.get())
    memory.require(array.nbytes, "copying from the GPU")
    host = np.empty(array.shape, array.dtype)
    unfilled = host.reshape(-1)
    for block in host_blocks(array):
        parallel_copy(unfilled, block)
        unfilled = unfilled[len(block) :]
    return host


def parallel_copy(target: NDArray[Any], source: NDArray[Any]) -> None:
    """Copy to the start of `target`. Threads share the page faults of a fresh array."""
    parts = parallel.parts(len(source), (2 << 20) // source.itemsize)
    parallel.each(lambda part: np.copyto(target[part], source[part]), parts)
