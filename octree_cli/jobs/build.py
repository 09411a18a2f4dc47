"""From cloud files to tree files: one for all of them, or one for each."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from octree_cli.cloud.selection import Selection
from octree_cli.jobs.inputs import Inputs
from octree_cli.runtime import memory, parallel
from octree_cli.runtime.errors import naming
from octree_cli.runtime.output import free_space, replacing
from octree_cli.tree import fields, file
from octree_cli.tree.arrays import Tree
from octree_cli.tree.builder import build_somewhere
from octree_cli.tree.options import Options
from octree_cli.tree.sizing import Disk

Result = TypeVar("Result")

# Of memory for each byte of an input: LAZ has 5 to a point, and a deep tree 2,000.
_MOST_GROWTH = 400
_MOST_AT_ONCE = 8  # more threads only queue for the interpreter


@dataclass(frozen=True)
class FileBuild:
    options: Options
    columns: str | None
    selection: Selection
    fields: bool | tuple[str, ...]
    compress: bool
    device: str

    def write(self, clouds: Sequence[str], out: str) -> Tree:
        """Builds the tree of the clouds together, writes it, and returns it."""
        with replacing(out) as written:
            options = replace(self.options, disk=Disk(free_space(out), self.compress))
            tree = self._tree(Inputs(clouds, self.columns), options)
            file.write(tree, written, compress=self.compress)
        return tree

    def _tree(self, inputs: Inputs, options: Options) -> Tree:
        if self.fields and self.fields is not True:  # a wrong name is refused before a long read
            with naming(inputs.name):
                fields.chosen_names(inputs.head(), self.fields)
        cloud = inputs.masked(self.selection) if self.fields else inputs.bare(self.selection)
        with naming(inputs.name):
            tree = build_somewhere(cloud.measured_points(), options, self.device)
            tree.system = cloud.system
            fields.store(tree, cloud, fields.chosen_names(cloud, self.fields))
        return tree


def overlapping(
    work: Callable[[str], Result], clouds: Sequence[str]
) -> Generator[Future[Result], None, None]:
    """Works on several files at once, as far as memory surely allows, and yields them in order.

    So one is read while another is built and a third is written.
    """
    threads, room = min(parallel.THREADS + 1, _MOST_AT_ONCE), memory.available() / _MOST_GROWTH
    started: deque[tuple[Future[Result], int]] = deque()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="octree-file")

    def oldest() -> Future[Result]:
        wait([future := started.popleft()[0]])
        return future

    try:
        for cloud in clouds:
            size = _size_of(cloud)
            while started and (
                len(started) >= 2 * threads or size + sum(own for _, own in started) > room
            ):
                yield oldest()
            started.append((pool.submit(work, cloud), size))
        while started:
            yield oldest()
    finally:
        pool.shutdown(cancel_futures=True)


def _size_of(cloud: str) -> int:
    with suppress(OSError):  # reading it will say what is wrong
        return Path(cloud).stat().st_size
    return 0
