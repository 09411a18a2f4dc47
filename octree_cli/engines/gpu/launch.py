"""Compiling and launching kernels."""

import os
import threading
from functools import cache
from typing import Any

import cupy
import numpy as np

from octree_cli.engines.gpu import sources
from octree_cli.runtime.notices import announce_compiling, announce_uncached

# A kernel file loads from CuPy's cache well within this time; CuPy does not report a miss.
_CACHED_LOAD_SECONDS = 0.2
_SHARED_WITHOUT_ASKING = 32 << 10  # beside the static part of any kernel here

NULL = np.uint64(0)  # for a pointer

Grid = int | tuple[int, int]


class Kernel:
    def __init__(self, function: Any) -> None:
        self._function = function

    def __call__(self, blocks: Grid, threads: int, *arguments: Any, shared: int = 0) -> None:
        """Launch with `shared` bytes of dynamic shared memory.

        CuPy passes a Python int in 8 bytes, of which a kernel that takes an int gets the low 4.
        """
        if shared > _SHARED_WITHOUT_ASKING:
            self._function.max_dynamic_shared_size_bytes = shared
        grid = blocks if isinstance(blocks, tuple) else (blocks,)
        self._function(grid, (threads,), arguments, shared_mem=shared)


@cache
def kernel(
    file: str, name: str, *, real_size: int = 4, key_size: int = 4, items: int = 0
) -> Kernel:
    return Kernel(_module(file, real_size, key_size, items).get_function(name))


def blocks_for(items: int, per_block: int = sources.BLOCK) -> int:
    return max(1, -(-items // per_block))


@cache
def _module(file: str, real_size: int, key_size: int, items: int) -> Any:
    code = sources.source(file, real_size, key_size, items)
    module = cupy.RawModule(code=code, options=sources.options(file))
    notice = threading.Timer(_CACHED_LOAD_SECONDS, announce_compiling)
    notice.start()
    try:
        module.compile()
    except OSError as error:  # CuPy could not use its cache
        announce_uncached(os.environ.get("CUPY_CACHE_DIR", "~/.cupy"), error.strerror or str(error))
        os.environ["CUPY_CACHE_IN_MEMORY"] = "1"
        module.compile()
    finally:
        notice.cancel()
    return module
