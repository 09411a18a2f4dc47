"""How large a tree is before it is built, and which options would make it fit."""

import math
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from octree_cli.adjacency import COLUMNS
from octree_cli.limits import MAX_INDEX
from octree_cli.memory import size_text
from octree_cli.morton import key_dtype


def level_offsets(splits_per_level: list[int]) -> list[int]:
    return [0, *accumulate((8 * splits for splits in splits_per_level), initial=1)]


def fitting_depth(offsets: list[int], points: int) -> int:
    """The deepest cut of a tree that leaves no more nodes than points; at least 1."""
    return max(1, sum(nodes <= points for nodes in offsets[2:]))


def node_bytes(depth: int, neighbours: bool) -> int:
    return np.dtype(key_dtype(depth)).itemsize + 4 * (4 + COLUMNS * neighbours)


class Disk(NamedTuple):
    """Deflating leaves about a quarter of a tree, but how much is known only afterwards."""

    free: float
    compress: bool = False

    @property
    def sure_room(self) -> float:
        return self.free * (2 if self.compress else 1)

    @property
    def utmost_room(self) -> float:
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

    def refusal(self, obstacle: str, room: float) -> str:
        """The message for a tree that is over `room` bytes or over int32, with ways out."""

        def fits(size: Size) -> bool:
            return size.nodes <= MAX_INDEX and size.bytes <= room

        shallower = [replace(self, offsets=self.offsets[: d + 2]) for d in range(1, self.depth)]
        options = [f"depth {size.depth}" for size in filter(fits, shallower)][-1:]
        if self.neighbours and fits(replace(self, neighbours=False)):
            options.append("no neighbours (--no-neighbours)")
        advice = (
            f"it would fit with {' or with '.join(options)}, and a larger --leaf-size shrinks it"
            if options
            else "even its points alone would not fit"
        )
        return (
            f"the tree of depth {self.depth} has {self.nodes:,} nodes and takes "
            f"{size_text(self.bytes)}, but {obstacle}; {advice}"
        )
