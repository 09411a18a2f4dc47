"""The GPU's side of consistent normals: buffers and launch shapes."""

from typing import Any

import cupy
import numpy as np

from octree_cli.engines.gpu.launch import blocks_for, kernel
from octree_cli.engines.gpu.sources import BLOCK
from octree_cli.engines.gpu.structs import pointers_and_ints
from octree_cli.engines.orienting import FULL_VOTE, Links, Voters
from octree_cli.runtime.arrays import Array


class GpuOrientation:
    def vote(self, voters: Voters, places: Array, nearest: Array, links: Links) -> None:
        count = len(links.votes)
        kernel("orientation", "vote", real_size=voters.points.itemsize)(
            blocks_for(count), BLOCK,
            pointers_and_ints(voters), places, nearest, nearest.shape[1], count // len(places),
            np.float32(FULL_VOTE), pointers_and_ints(links), count,
        )  # fmt: skip

    def join_groups(self, links: Links, sizes: Array, least: float, marks: Array) -> Array:
        groups, count = len(sizes), len(links.votes)
        best, steps, joined = cupy.zeros(groups, np.uint64), *map(cupy.empty_like, (marks, marks))
        _launch("find_best", count, pointers_and_ints(links), count, best)
        _launch("choose", groups, best, sizes, least, groups, steps)
        _launch("follow", groups, steps, groups, sizes, joined, marks)
        return joined

    def merge_links(self, links: Links, count: int, marks: Array) -> tuple[Links, int]:
        room, taken = count + count // 4 + 1, cupy.zeros(1, np.int64)
        merged = Links(cupy.zeros((room, 2), np.int32), cupy.zeros(room, np.int64))
        job = len(links.votes), marks, pointers_and_ints(merged), room, taken
        _launch("merge_links", len(links.votes), pointers_and_ints(links), *job)
        return merged, taken.item()


def _launch(name: str, threads: int, *arguments: Any) -> None:
    kernel("orientation", name)(blocks_for(threads), BLOCK, *arguments)
