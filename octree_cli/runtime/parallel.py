"""One thread pool for work that releases the GIL.

Unlike numba's `parallel=True`, a plain pool is safe to use from several threads and after a fork.
"""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

from octree_cli.runtime import forks, progress

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

# Handing a part to a thread costs as much as working through about this many points.
SMALLEST_PART = 1 << 16


_thread = threading.local()


@cache
def _pool() -> ThreadPoolExecutor:
    def mark_as_worker() -> None:
        _thread.is_worker = True

    return ThreadPoolExecutor(THREADS, thread_name_prefix="octree", initializer=mark_as_worker)


forks.in_each_child(_pool.cache_clear)


def _in_worker() -> bool:
    """A worker does nested work itself: if all of them waited for the pool, none would finish."""
    return getattr(_thread, "is_worker", False)


def threads() -> int:
    """How many can share the caller's work."""
    return 1 if _in_worker() else THREADS


def _results[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item]
) -> Iterable[Result]:
    return map(work, items) if len(items) < 2 or _in_worker() else _pool().map(work, items)


def start[Result](work: Callable[[], Result]) -> Callable[[], Result]:
    """Start `work` in the background. The returned function waits for its result."""
    return work if _in_worker() else _pool().submit(work).result


def each[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`work(item)` for every item, in parallel; results are in the items' order."""
    return list(_results(work, list(items)))


def each_with_progress[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    results = []
    for result in _results(work, items):
        results.append(result)
        progress.report(len(results), len(items))
    return results


def parts(count: int, smallest: int = SMALLEST_PART) -> list[slice]:
    """Cut `range(count)` into even slices, at most one to a thread."""
    if (pieces := min(threads(), count // smallest)) < 2:
        return [slice(0, count)]
    return [slice(*ends) for ends in pairwise(count * i // pieces for i in range(pieces + 1))]


def blocks(count: int, size: int = SMALLEST_PART) -> list[slice]:
    """Cut `range(count)` into slices of `size`, which suit the cache or a progress bar."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
