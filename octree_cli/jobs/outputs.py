"""Where a command's clouds go: to one file, or to a folder with a file for each input."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO, NamedTuple

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.formats.paths import Target, output_format
from octree_cli.cloud.formats.writing import write_chunks, write_cloud
from octree_cli.engines import effort
from octree_cli.runtime.output import replacing, require_writable


class Destination(NamedTuple):
    name: str  # as it was given
    is_folder: bool
    targets: Sequence[Target]  # one, or one for each input

    def path_for(self, tile: int) -> str:
        return os.fspath(self.targets[tile if self.is_folder else 0].path)


class Outputs(NamedTuple):
    main: Destination | None
    by_name: Mapping[str, Destination]  # side outputs too
    opened: Mapping[str, BinaryIO]  # those that are one file

    @property
    def merges(self) -> bool:
        """Whether the inputs become one cloud, and not a file each."""
        return not (self.main and self.main.is_folder)

    def path_for(self, tile: int) -> str | None:
        return self.main and self.main.path_for(tile)

    def effort(self) -> int:
        """For each point. Only COPC, which is sorted, needs an engine."""
        paths = (target.path for one in self.by_name.values() for target in one.targets)
        return effort.SORT * any(output_format(path) == "copc" for path in paths)

    def on(self, device: str) -> Outputs:
        """The same outputs, sorted on this device."""
        by_name = {
            name: one._replace(targets=[target._replace(device=device) for target in one.targets])
            for name, one in self.by_name.items()
        }
        return Outputs(self.main and by_name[self.main.name], by_name, self.opened)

    def file(self, target: Target) -> AbstractContextManager[BinaryIO]:
        opened = self.opened.get(os.fspath(target.path))
        return replacing(target.path) if opened is None else nullcontext(opened)

    def write(self, target: Target, points: Cloud | Iterable[Cloud]) -> list[str]:
        """Returns the names of what the file could not hold. Chunks may be asked for twice."""
        with self.file(target) as file:
            if isinstance(points, Cloud):
                return write_cloud(file, target, points)
            return write_chunks(file, target, points)


@contextmanager
def opening(destinations: Sequence[Destination], out: str | None) -> Iterator[Outputs]:
    """Refuses what cannot be written before any work. Single files appear when the block ends."""
    with ExitStack() as stack:
        opened = {}
        for name, is_folder, targets in destinations:
            if not is_folder:
                opened[name] = stack.enter_context(replacing(name))
                continue
            stack.enter_context(_folder(Path(name)))
            for target in targets:
                require_writable(target.path)
        by_name = {destination.name: destination for destination in destinations}
        yield Outputs(None if out is None else by_name[out], by_name, opened)


@contextmanager
def _folder(path: Path) -> Iterator[None]:
    """One that is made here is removed again if it stays empty."""
    is_new = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        if is_new and not any(path.iterdir()):
            path.rmdir()
