"""Writing a file from many threads. The system lets only one `write` into a file at a time."""

import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

from octree_cli.runtime import parallel

# Elsewhere reserved space may still run out, and a store to a mapping would then end the process.
_KEEP_RESERVATIONS = "ext4", "xfs"
_FEWEST_THREADS = 8  # a page fault costs several times as much as writing its page


def reserve(file: BinaryIO, size: int) -> bool:
    """Asks for disk space for the next `size` bytes, which saves a third of the time on ext4."""
    if hasattr(os, "posix_fallocate"):
        with suppress(OSError):  # a write will say what is wrong, if anything is
            os.posix_fallocate(file.fileno(), file.tell(), size)
            return True
    return False


def gains_from_mapping(file: BinaryIO) -> bool:
    """Whether reserved space in this file is safe to fill through `mapped`, and quicker so."""
    is_able = sys.platform == "linux" and parallel.threads() >= _FEWEST_THREADS
    return is_able and _keeps_reservations(os.fstat(file.fileno()).st_dev)


@contextmanager
def mapped(file: BinaryIO, start: int, size: int) -> Iterator[memoryview]:
    """Some bytes of a file, to write to."""
    before = start % mmap.ALLOCATIONGRANULARITY
    with mmap.mmap(file.fileno(), before + size, offset=start - before) as mapping:
        with suppress(OSError):  # only a hint, with which one fault serves 512 pages
            mapping.madvise(mmap.MADV_HUGEPAGE)
        with memoryview(mapping)[before:] as view:
            yield view


@cache
def _keeps_reservations(device: int) -> bool:
    import psutil

    mounts = [m.mountpoint for m in psutil.disk_partitions() if m.fstype in _KEEP_RESERVATIONS]
    return any(
        os.access(mount, os.R_OK) and Path(mount).stat().st_dev == device for mount in mounts
    )
