"""Compiling and launching kernels."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import cupy
import numpy as np

from octree_cli.engines.gpu import sources
from octree_cli.notices import announce_compiling

# A kernel file loads from CuPy's cache well within this time; CuPy does not report a miss.
_CACHED_LOAD_SECONDS = 0.25


@cache
def _module(file: str, real_size: int, key_size: int) -> Any:
    module = cupy.RawModule(code=sources.source(file, real_size, key_size), options=sources.OPTIONS)
    notice = threading.Timer(_CACHED_LOAD_SECONDS, announce_compiling)
    notice.start()
    try:
        module.compile()
    finally:
        notice.cancel()
    return module


@cache
def kernel(file: str, name: str, *, real_size: int = 4, key_size: int = 4) -> Callable[..., None]:
    """`launch(blocks, threads, *arguments)`. Python ints arrive as int, floats as double."""
    function = _module(file, real_size, key_size).get_function(name)

    def launch(blocks: int, threads: int, *arguments: Any, smem=0) -> None:
        typed = tuple([np.int32(a) if type(a) is int else a for a in arguments])
        function((blocks,), (threads,), typed, shared_mem=smem)

    launch.function = function
    return launch


def blocks_for(items: int, per_block: int = sources.BLOCK) -> int:
    return max(1, -(-items // per_block))
