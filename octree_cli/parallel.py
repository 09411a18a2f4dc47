"""One thread pool for work that releases the GIL.

Unlike numba's `parallel=True`, a plain pool is safe to use from several threads and after a fork.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

# Handing a part to a thread costs as much as working through about this many points.
SMALLEST_PART = 1 << 16


@cache
def pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS, thread_name_prefix="octree")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.cache_clear)


def each(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`work(item)` for every item, in parallel; results are in the items' order."""
    items = list(items)
    return list(pool().map(work, items) if len(items) > 1 else map(work, items))


def parts(count: int, smallest: int = SMALLEST_PART) -> list[slice]:
    """Cut `range(count)` into even slices, at most one to a thread."""
    pieces = max(1, min(THREADS, count // smallest))
    return [slice(*ends) for ends in pairwise(count * i // pieces for i in range(pieces + 1))]
