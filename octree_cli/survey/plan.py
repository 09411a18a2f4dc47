"""The plan that is fixed once the runs are sorted: the `TreeSpec`, and each bucket's points.

A bucket becomes one shard, or several if it has too many nodes for a worker.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from octree_cli.space.morton import Cube
from octree_cli.survey.cuts import Cuts, Keys


class TreeSpec(NamedTuple):
    """What the shards of a tree have in common."""

    cube: Cube
    depth: int
    leaf_size: int
    input_rows: int
    point_size: int  # the bytes of one coordinate
    field_types: Mapping[str, str] = {}  # by the names of their arrays

    @classmethod
    def from_json(cls, values: list[Any]) -> Self:
        (origin, size), *others = values
        return cls(Cube(tuple(origin), size), *others)


class Span(NamedTuple):
    """The range of keys of a shard's nodes, and the number of its first point."""

    start: int
    stop: int
    first_point: int


class Stretch(NamedTuple):
    run: int
    first_row: int  # of the run's chunk, in the input
    start: int
    stop: int


class Bucket(NamedTuple):
    span: Span
    stretches: list[Stretch]  # points with equal keys come in the input's order

    @classmethod
    def from_json(cls, values: list[Any]) -> Self:
        return cls(Span(*values[0]), [Stretch(*stretch) for stretch in values[1]])

    @property
    def points(self) -> int:
        return sum(stretch.stop - stretch.start for stretch in self.stretches)


def run_file(scratch: Path, run: int) -> Path:
    return scratch / f"run-{run}.npz"


def cut(span: Span, cuts: Cuts) -> list[Span]:
    """The spans into which the cuts divide `span`."""
    keys = [span.start, *cuts.keys.tolist(), span.stop]
    firsts = [0, *cuts.points.tolist()]
    return [Span(keys[i], keys[i + 1], span.first_point + first) for i, first in enumerate(firsts)]


def edges_for(cuts: Cuts, depth: int) -> Keys:
    """The keys at which to divide the runs.

    The key before each cut gets its own range, since points with that key may lie on both sides of
    the cut.
    """
    return np.unique(np.concatenate([np.array([0, 8**depth], np.uint64), cuts.keys - 1, cuts.keys]))


def buckets(spans: list[Span], stretches: NDArray[np.int64], first_rows: list[int]) -> list[Bucket]:
    """A bucket for each span, from the stretches that `runs.stretches` found at `edges_for`."""
    found = [Bucket(span, []) for span in spans]
    bucket = 0
    dealt = 0
    ends = [*(span.first_point for span in spans[1:]), int(np.diff(stretches[:, 2:]).sum())]
    for _, run, start, stop in sorted(stretches.tolist()):
        while start < stop:
            taken = min(ends[bucket] - dealt, stop - start)
            found[bucket].stretches.append(Stretch(run, first_rows[run], start, start + taken))
            start, dealt = start + taken, dealt + taken
            bucket += dealt == ends[bucket]
    return found
