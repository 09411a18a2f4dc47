"""Writing a file from many threads. The system lets only one `write` into a file at a time."""

import mmap
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from octree_cli.runtime import memory, parallel

# Each thread maps a piece of whole huge pages. Pieces that share one are slower than a plain write.
_HUGE_PAGE = 2 << 20
_FEWEST_PAGES, _MOST_PAGES = 2, 16
_FEWEST_THREADS = 4
_OLDEST_LINUX = [6, 18]  # known to map huge pages of ext4


def reserve(file: BinaryIO, size: int) -> bool:
    """Asks for disk space for the next `size` bytes, which saves a third of the time on ext4."""
    if hasattr(os, "posix_fallocate"):
        with suppress(OSError):  # a write will say what is wrong, if anything is
            os.posix_fallocate(file.fileno(), file.tell(), size)
            return True
    return False


def suits(file: BinaryIO) -> bool:
    """Whether `fill` is safe in this file, and quicker than writing."""
    if sys.platform != "linux" or parallel.threads() < _FEWEST_THREADS:
        return False
    linux = list(map(int, re.findall(r"\d+", os.uname().release)))
    if linux < _OLDEST_LINUX or not _is_ext4(os.fstat(file.fileno()).st_dev):
        return False
    mapped_at_once = parallel.threads() * _MOST_PAGES * _HUGE_PAGE  # which `ulimit -v` counts
    return memory.room_if_short_of(mapped_at_once) is None


@cache
def _is_ext4(device: int) -> bool:
    """Elsewhere reserved space may run out, and a store to a mapping would then end the process."""
    import psutil

    mounts = (own.mountpoint for own in psutil.disk_partitions() if own.fstype == "ext4")
    return any(os.access(own, os.F_OK) and Path(own).stat().st_dev == device for own in mounts)


def fill[Result](
    file: BinaryIO, size: int, work: Callable[[slice, NDArray[np.uint8]], Result]
) -> list[Result]:
    """Fills the next `size` bytes, which must be reserved, and moves past them.

    `work` gets each piece's place among those bytes, and its memory. Returns the results in order.
    """

    def fill_piece(ends: tuple[int, int]) -> Result:
        first, stop = ends
        skipped = first % _HUGE_PAGE
        mapping = mmap.mmap(file.fileno(), stop - first + skipped, offset=first - skipped)
        with suppress(OSError):  # only hints: huge pages, and none ahead of those that are touched
            mapping.madvise(mmap.MADV_HUGEPAGE)
            mapping.madvise(mmap.MADV_RANDOM)
        return work(slice(first - start, stop - start), np.frombuffer(mapping, np.uint8)[skipped:])

    file.flush()
    start, share = file.tell(), size // parallel.threads() // _HUGE_PAGE
    step = _HUGE_PAGE * min(max(share, _FEWEST_PAGES), _MOST_PAGES)
    borders = range(start - start % _HUGE_PAGE + step, start + size, step)
    pieces = list(pairwise([start, *borders, file.seek(start + size)]))
    return parallel.each_with_progress(fill_piece, pieces)
