"""From shards that were built apart to one tree: the nodes' final numbers."""

from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from octree_cli.engines.nodes import Nodes
from octree_cli.runtime.arrays import Array
from octree_cli.survey import files
from octree_cli.survey.array import ShardedArray
from octree_cli.survey.borders import neighbour_table
from octree_cli.survey.layout import Layout, index_dtype
from octree_cli.survey.shard import Shard
from octree_cli.tree.arrays import level_stats

NUMBERING = "numbering.npz"

_OPEN_SHARDS = 32


class Numbering(NamedTuple):
    layout: Layout
    shifts: NDArray[np.int64]  # (depth + 1, s): from the engine's node numbers to the tree's
    ends: NDArray[np.int64]  # (depth + 1, s): where the points of a span's last cell end

    @classmethod
    def of(cls, shards: list[Shard]) -> Self:
        last = shards[-1]
        points = last.span.first_point + last.points
        sizes = np.array([shard.nodes for shard in shards] + [[0] * len(last.nodes)]).T
        layout = Layout(
            np.array([*(shard.span.start for shard in shards), last.span.stop], np.uint64),
            np.array([*(shard.span.first_point for shard in shards), points]),
            sizes.cumsum().reshape(sizes.shape) - sizes,
        )
        # A span's last cell ends where the next one starts, however many shards on that is.
        cell_starts = np.array(
            [shard.cell_starts for shard in shards[1:]] + [[points] * len(last.nodes)]
        )
        ends = np.minimum.accumulate(cell_starts[::-1])[::-1].T
        shifts = layout.shard_nodes[:, :-1] - np.array([shard.first_nodes for shard in shards]).T
        return cls(layout, shifts, ends)

    def save(self, scratch: Path) -> None:
        tables = {**self.layout._asdict(), "shifts": self.shifts, "ends": self.ends}
        files.save(scratch / NUMBERING, tables)

    @classmethod
    def load(cls, scratch: Path) -> Self:
        *tables, shifts, ends = files.mapped(scratch / NUMBERING, *Layout._fields, *cls._fields[1:])
        return cls(Layout(*tables), shifts, ends)

    @property
    def node_dtype(self) -> type[np.signedinteger[Any]]:
        return index_dtype(int(self.layout.shard_nodes[-1, -1]))

    def renumbered(self, nodes: Array, level: int, shard: int) -> Array:
        """The tree's numbers for nodes of one level that are given in a shard's own numbers."""
        shift = self.shifts[level, shard] if 0 <= level < len(self.shifts) else 0
        return np.where(nodes < 0, -1, nodes + np.int64(shift))


def link_shard(shard: int, scratch: Path, folder: Path, neighbours: bool, compress: bool) -> Array:
    """The task that writes a shard's final node file. It returns their `level_stats`."""
    numbering = Numbering.load(scratch)
    layout = numbering.layout
    if (path := layout.file(folder, "nodes", shard)).exists():
        return files.mapped(path, "level_stats")[0].copy()

    @lru_cache(_OPEN_SHARDS)
    def unnumbered(shard: int) -> tuple[Nodes, NDArray[np.int64]]:
        arrays = files.mapped(layout.file(scratch, "nodes", shard), *Nodes._fields)
        return Nodes(*arrays), layout.level_starts(shard)

    def first_children(level: int, shard: int) -> Array:
        nodes, starts = unnumbered(shard)
        return _Shifted(nodes.first_child[starts[level] :], numbering, level + 1, shard)

    first_child = ShardedArray(layout.shard_nodes, first_children, numbering.node_dtype)
    arrays = numbered(numbering, shard, unnumbered(shard)[0], first_child if neighbours else None)
    files.save(path, arrays, compress)
    return arrays["level_stats"]


def joined_stats(of_shards: list[Array]) -> NDArray[np.int64]:
    """The tree's `level_stats`, from those of its shards."""
    stats = np.array(of_shards)
    return np.column_stack([stats[..., :2].sum(axis=0), stats[..., 2].max(axis=0)])


class _Shifted(NamedTuple):
    """A shard's `first_child`, of which only the entries that are read get renumbered."""

    nodes: Array
    numbering: Numbering
    level: int
    shard: int

    def take(self, rows: Array, axis: int) -> Array:
        return self.numbering.renumbered(self.nodes.take(rows, axis), self.level, self.shard)


def numbered(
    numbering: Numbering, shard: int, nodes: Nodes, first_child: ShardedArray | None
) -> dict[str, Array]:
    """The arrays of a shard's node file. With the whole tree's `first_child`, neighbours too."""
    layout, starts = numbering.layout, numbering.layout.level_starts(shard)
    point_dtype, node_dtype = index_dtype(int(layout.shard_points[-1])), numbering.node_dtype
    dtypes = nodes.keys.dtype, point_dtype, point_dtype, node_dtype, node_dtype
    own = Nodes(*map(np.ndarray.astype, nodes, dtypes, strict=True))
    for level, (start, stop) in enumerate(pairwise(starts.tolist())):
        part, cell = slice(start, stop), 8 ** (len(starts) - 2 - level)
        own.parent[part] = numbering.renumbered(nodes.parent[part], level - 1, shard)
        own.first_child[part] = numbering.renumbered(nodes.first_child[part], level + 1, shard)
        if start < stop and int(own.keys[stop - 1]) + cell >= int(layout.shard_keys[shard + 1]):
            own.point_count[stop - 1] = numbering.ends[level, shard] - own.first_point[stop - 1]
    arrays = own._asdict()
    if first_child is not None:
        arrays["neighbours"] = neighbour_table(layout, shard, own.first_child, first_child)
    return arrays | {"level_stats": level_stats(own.point_count, starts)}
