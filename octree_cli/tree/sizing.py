"""How large a tree is before it is built, and which options would make it fit."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from octree_cli.engines.base import Engine
from octree_cli.runtime.errors import DiskFullError, Option, Phrase, TooLargeError
from octree_cli.runtime.limits import MAX_INDEX
from octree_cli.runtime.memory import size_text
from octree_cli.space.adjacency import COLUMNS
from octree_cli.space.morton import key_dtype


def level_offsets(splits_per_level: list[int]) -> list[int]:
    return [0, *accumulate([8 * splits for splits in splits_per_level], initial=1)]


def fitting_depth(offsets: list[int], points: int) -> int:
    """The greatest depth at which the tree has no more nodes than points; at least 1."""
    return max(1, sum(nodes <= points for nodes in offsets[2:]))


def node_bytes(depth: int, neighbours: bool) -> int:
    return np.dtype(key_dtype(depth)).itemsize + 4 * (4 + COLUMNS * neighbours)


class Disk(NamedTuple):
    """Room for a tree's file. Compression leaves about a quarter, but that is only an estimate."""

    free: float
    compress: bool = False

    @property
    def sure_room(self) -> float:
        return self.free * (2 if self.compress else 1)

    @property
    def most_room(self) -> float:
        return self.free * (20 if self.compress else 1)


NO_DISK = Disk(math.inf)


@dataclass(frozen=True)
class Size:
    points: int
    point_bytes: int
    offsets: list[int]
    neighbours: bool

    @property
    def depth(self) -> int:
        return len(self.offsets) - 2

    @property
    def nodes(self) -> int:
        return self.offsets[-1]

    @property
    def node_bytes(self) -> int:
        return self.nodes * node_bytes(self.depth, self.neighbours)

    @property
    def bytes(self) -> int:
        return self.points * (self.point_bytes + 4) + self.node_bytes

    def refusal(self, obstacle: str, engine: Engine, disk: Disk) -> tuple[str, Phrase | str]:
        """The cause and the advice for a tree that does not fit.

        Whatever the obstacle, the advice must suit the memory, the disk and int32.
        """
        # While it is built, a tree shares the memory with the sorted keys and perhaps the input.
        free = engine.free_bytes() - self.points * (8 + self.point_bytes)
        room = min(free, disk.sure_room, self.bytes - 1)

        def fits(size: Size) -> bool:
            return size.nodes <= MAX_INDEX and size.bytes <= room

        shallower = [replace(self, offsets=self.offsets[: d + 2]) for d in range(1, self.depth)]
        options = [Option("depth", size.depth) for size in filter(fits, shallower)][-1:]
        if self.neighbours and fits(replace(self, neighbours=False)):
            options.append(Option("neighbours", False))
        cause = (
            f"the tree of depth {self.depth} has {self.nodes:,} nodes and takes "
            f"{size_text(self.bytes)}, but {obstacle}"
        )
        if not options:
            return cause, "even its points alone would not fit"
        ways = " or ".join(["with {}"] * len(options))
        advice = f"it would fit {ways}, and a larger {{}} shrinks it"
        return cause, Phrase(advice, *options, Option("leaf_size"))


class NodesDoNotFitError(MemoryError):
    """Memory ran out once the tree's size was known."""

    def __init__(self, size: Size) -> None:
        self.size = size


@contextmanager
def room_for(size: Size, engine: Engine, disk: Disk) -> Iterator[None]:
    """The context in which to allocate a tree's nodes. It first refuses a tree that cannot fit."""
    if size.nodes > MAX_INDEX:
        obstacle = f"int32 can number only {MAX_INDEX:,} nodes"
        raise TooLargeError(*size.refusal(obstacle, engine, disk))
    if size.bytes > disk.most_room:
        obstacle = f"the disk has {size_text(disk.free)} free"
        raise DiskFullError(*size.refusal(obstacle, engine, disk))
    try:
        engine.reserve(size.node_bytes)
        yield
    except MemoryError:
        raise NodesDoNotFitError(size) from None
