"""Arrays that may live on the host or on a GPU."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli.runtime import parallel

# A NumPy or a CuPy array. CuPy is optional, so its type cannot be named.
type Array = Any

BLOCK_BYTES = 16 << 20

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


def on_its_device(array: Array) -> AbstractContextManager[Any]:
    """A context that makes the array's GPU the current one; for a host array it does nothing."""
    return array.device if on_gpu(array) else nullcontext()


def coordinate_dtype(stored: np.dtype[Any]) -> type[np.float32 | np.float64]:
    """Binary float32 stays float32; every other number becomes float64."""
    return np.float32 if (stored.kind, stored.itemsize) == ("f", 4) else np.float64


def joined(arrays: list[Array]) -> Array:
    """The arrays end to end, without a copy if there is only one."""
    return namespace(arrays[0]).concatenate(arrays) if len(arrays) > 1 else arrays[0]


def parallel_copy(target: NDArray[Any], source: NDArray[Any]) -> None:
    """Copy to the start of `target`. Threads share the page faults of a fresh array."""
    parts = parallel.parts(len(source), (2 << 20) // max(source[:1].nbytes, 1) + 1)
    parallel.each(lambda part: np.copyto(target[part], source[part]), parts)


def blockwise(rows_of: Callable[[Array], Array], items: Array, size: int = 1 << 14) -> Array:
    """`rows_of(items)`, which has a row for each. On the host it works on blocks in threads."""
    return by_blocks(lambda block: rows_of(items[block]), items, size)


def by_blocks(rows_of: Callable[[slice], Array], items: Array, size: int = 1 << 14) -> Array:
    """As `blockwise`, for a function of a slice of the items, which may read other arrays too."""
    if on_gpu(items) or len(items) <= size:
        with on_its_device(items):
            return rows_of(slice(None))
    first = rows_of(slice(1))
    result = np.empty((len(items), *first.shape[1:]), first.dtype)
    blocks = parallel.blocks(len(items), size)
    parallel.each(lambda block: np.copyto(result[block], rows_of(block)), blocks)
    return result
