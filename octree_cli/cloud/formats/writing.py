"""Writing a cloud that may arrive in chunks.

A file's layout depends on values: the range of the coordinates in LAS, the depth of the colours
in PLY. So a writer plans from the first chunks and goes on measuring. In the rare case that a later
chunk needs another plan, the rest are measured and the file is written again. Either way the file
is the one that the whole cloud would give.
"""

from collections.abc import Iterable, Iterator
from importlib import import_module
from itertools import chain
from typing import Any, BinaryIO, Protocol, cast

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.formats.paths import Target, output_format
from octree_cli.cloud.formats.source import BATCH
from octree_cli.cloud.merging import LAS_RECORDS
from octree_cli.cloud.ranges import Range, merged_ranges
from octree_cli.runtime import parallel, progress
from octree_cli.runtime.errors import StrPath


class Writer(Protocol):
    """What each module in `writers` supplies."""

    def measure(self, cloud: Cloud) -> dict[Any, Range]:
        """The ranges in one chunk that the plan depends on."""

    def plan(self, head: Cloud, ranges: dict[Any, Range], target: Target) -> Any:
        """The file's layout. Equal plans give equal files."""

    def write(self, file: BinaryIO, plan: Any, chunks: Iterable[Cloud]) -> list[str]:
        """Returns the names of what the file could not hold."""


class _PlanChangedError(Exception):
    pass


def write_cloud(file: BinaryIO, target: Target, cloud: Cloud) -> list[str]:
    """Write in the format of the path's extension. Returns the names of what is left out."""
    with progress.task(f"writing {target.path}"):
        return _Writing(file, target).whole(cloud)


def write_chunks(file: BinaryIO, target: Target, chunks: Iterable[Cloud]) -> list[str]:
    """As `write_cloud`, for chunks of one schema that can be iterated over twice."""
    return _Writing(file, target).streamed(chunks)


def left_out_note(path: StrPath, left_out: list[str]) -> list[str]:
    return [f"{path}: left out {'; '.join(left_out)}"] if left_out else []


class _Writing:
    def __init__(self, file: BinaryIO, target: Target) -> None:
        self._file, self._target, self._format = file, target, output_format(target.path)
        self._writer = cast(Writer, import_module(f"{__package__}.writers.{self._format}"))
        self._ranges: dict[Any, Range] = {}
        self._left_out: dict[str, None] = {}

    def whole(self, cloud: Cloud) -> list[str]:
        def batches() -> Iterator[Cloud]:
            for batch in parallel.blocks(len(cloud), BATCH):
                yield cloud.view(batch)
                progress.report(batch.stop, len(cloud))

        self._measure(cloud)
        return self._write(self._plan(), batches())

    def streamed(self, chunks: Iterable[Cloud]) -> list[str]:
        remaining, first = iter(chunks), list[Cloud]()
        # Gathering a batch first means that a small result is never written twice.
        while sum(map(len, first)) < BATCH // 2 and (chunk := next(remaining, None)) is not None:
            self._measure(chunk)
            first += [chunk] if len(chunk) else []
        plan = self._plan()

        def as_planned() -> Iterator[Cloud]:
            while first:
                yield first.pop(0)
            for chunk in remaining:
                self._measure(chunk)
                if self._plan() != plan:
                    raise _PlanChangedError
                yield chunk

        try:
            return self._write(plan, as_planned())
        except _PlanChangedError:
            pass
        for chunk in remaining:
            self._measure(chunk)
        self._file.seek(0)
        self._file.truncate()
        return self._write(self._plan(), chunks)

    def _measure(self, cloud: Cloud) -> None:
        self._head = cloud.emptied()
        self._left_out |= dict.fromkeys(cloud.origin.left_out)
        self._ranges = merged_ranges(self._ranges, self._writer.measure(cloud))

    def _plan(self) -> Any:
        return self._writer.plan(self._head, self._ranges, self._target)

    def _write(self, plan: Any, chunks: Iterable[Cloud]) -> list[str]:
        unfit = self._writer.write(self._file, plan, filter(len, chunks))
        return list(
            dict.fromkeys(chain(self._left_out, lost_in_format(self._head, self._format), unfit))
        )


def lost_in_format(cloud: Cloud, format_name: str) -> Iterator[str]:
    """What a format has no place for, whatever the points."""
    if cloud.origin.comments and format_name != "ply":
        yield "the header's comments"
    is_las = format_name in ("las", "copc")
    if cloud.las and not is_las and cloud.las.layout.other_records:
        yield LAS_RECORDS
    if (
        cloud.system
        and not (cloud.las and is_las)
        and not (cloud.crs and (is_las or format_name == "ply"))
    ):
        yield "the reference system"
