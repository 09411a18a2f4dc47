"""Decodes the first points of a command's LAZ file in another process, while its engine starts.

A thread would not do, since lazrs holds the interpreter lock. If the process fails, the usual
reader takes over at that point, and says what is wrong with the file.
"""

import mmap
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import lazrs
import numpy as np

from octree_cli.cloud.formats import laz
from octree_cli.cloud.formats.source import BATCH, STREAMED, WHOLE, Source
from octree_cli.runtime import memory, parallel, start_up
from octree_cli.runtime.arrays import parallel_copy

_FEWEST_POINTS = 200_000  # that repay a process
_MOST_POINTS = 4 * BATCH  # they take about as long as an engine's start
_IN_MEMORY = "/dev/shm"  # only Linux has it
_SCRIPT = Path(__file__).with_name("laz_child.py")


def decompressing(source: Source, header: Any, first: int) -> AbstractContextManager[laz.RowReader]:
    """As `laz.decompressing`."""
    if _repays_a_process(source, header) and (start_engine := start_up.take()):
        shape = min(header.point_count, _MOST_POINTS), header.point_format.size
        with suppress(OSError):
            if _has_room_for(shape[0] * shape[1]):
                return _reading(_Child(source, header, shape), source, header, start_engine)
    return laz.decompressing(source, header, first)


def _repays_a_process(source: Source, header: Any) -> bool:
    count, is_whole_file = header.point_count, source.part in (WHOLE, STREAMED)
    if not (source.path and is_whole_file and count >= _FEWEST_POINTS and parallel.THREADS > 1):
        return False
    settings = laz.settings_of(header)
    # A reader that cannot seek would be slower over the rest of the file.
    return settings.is_parallel(count) and (settings.can_seek or count <= _MOST_POINTS)


def _has_room_for(size: int) -> bool:
    """With a margin, since the cloud itself is yet to be allocated."""
    fits = shutil.disk_usage(_IN_MEMORY).free > 2 * size
    return fits and memory.room_if_short_of(4 * size) is None


class _Child:
    """A run of `laz_child`, and the shared memory that it fills."""

    def __init__(self, source: Source, header: Any, shape: tuple[int, int]) -> None:
        self.taken = self._decoded = 0
        with source.stream() as packed, tempfile.TemporaryFile(dir=_IN_MEMORY) as shared:
            shared.truncate(shape[0] * shape[1])
            self._rows = np.ndarray(shape, np.uint8, mmap.mmap(shared.fileno(), 0))
            packages, record = Path(lazrs.__file__).parents[1], laz.settings_of(header).record
            start, batch_bytes = header.offset_to_point_data, BATCH * shape[1]
            numbers = start, shared.fileno(), batch_bytes, int(source.with_fields)
            self._process: Any = subprocess.Popen(
                [sys.executable, "-I", "-S", _SCRIPT, packages, record.hex(), *map(str, numbers)],
                stdin=packed,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=[shared.fileno()],
            )

    def take(self, count: int) -> laz.Rows:
        """The next rows, once they are decoded. They are fewer if the child has ended first."""
        while self._decoded < self.taken + count and self._process.stdout.read(1):
            self._decoded += BATCH
        rows = self._rows[self.taken : min(self._decoded, self.taken + count)]
        self.taken += len(rows)
        return rows

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        del self._rows


@contextmanager
def _reading(
    child: _Child, source: Source, header: Any, start_engine: start_up.Work
) -> Iterator[laz.RowReader]:
    @cache
    def usual_reader() -> laz.RowReader:
        return opened.enter_context(laz.decompressing(source, header, child.taken))

    def read_into(rows: laz.Rows) -> laz.Rows:
        ready = child.take(len(rows))
        if len(ready) < len(rows):
            usual_reader()(rows[len(ready) :])
        elif not source.with_fields:
            return ready
        parallel_copy(rows, ready)
        return rows

    try:
        start_engine()
        with ExitStack() as opened:
            yield read_into
    except BaseException:
        child.close()
        raise
    threading.Thread(target=child.close).start()  # freeing shared memory is slow
