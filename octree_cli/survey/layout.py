"""Which shard holds what. docs/file-format.md describes the folder.

A shard is a stretch of the sorted points, and on every level the nodes with keys in one range. So
an array of the tree is its shards' arrays joined: the points as they are, the nodes level by level.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from octree_cli.runtime.limits import MAX_INDEX


class Layout(NamedTuple):
    """Each table has an entry for the start of each of the s shards, and one for the end."""

    shard_keys: NDArray[np.uint64]  # (s + 1,)
    shard_points: NDArray[np.int64]  # (s + 1,)
    shard_nodes: NDArray[np.int64]  # (depth + 1, s + 1)

    @property
    def shards(self) -> int:
        return len(self.shard_points) - 1

    def level_offsets(self) -> NDArray[np.int64]:
        return np.append(self.shard_nodes[:, 0], self.shard_nodes[-1, -1])

    def level_starts(self, shard: int) -> NDArray[np.int64]:
        """Where each level starts in a shard's own arrays, and where the last ends."""
        return np.append(0, np.diff(self.shard_nodes[:, shard : shard + 2]).cumsum())

    def file(self, folder: Path, kind: str, shard: int) -> Path:
        return shard_file(folder, kind, int(self.shard_points[shard]))


def shard_file(folder: Path, kind: str, first_point: int) -> Path:
    return folder / f"{kind}-{first_point:013}.npz"


def index_dtype(count: int) -> type[np.signedinteger[Any]]:
    return np.int32 if count <= MAX_INDEX else np.int64
