"""One level of a tree as a sparse grid: its occupied nodes, and values on them."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from octree_cli.engines.transfer import as_array, moved_to
from octree_cli.runtime.arrays import Array, blockwise, namespace, on_gpu, on_its_device
from octree_cli.runtime.checks import require_count
from octree_cli.runtime.errors import DataError
from octree_cli.runtime.indexing import joined_ranges
from octree_cli.space import morton
from octree_cli.space.adjacency import CHILD_TABLE, PARENT_TABLE, ROOT_ROW
from octree_cli.tree import lookup
from octree_cli.tree.arrays import Tree
from octree_cli.tree.check import verify_points
from octree_cli.tree.pooling import Pooling


class Level:
    """The m occupied nodes of a level, in key order. They are numbered from 0 within the level.

    Its arrays live where the tree's do, and are made when they are first used.
    """

    def __init__(self, tree: Tree, number: int) -> None:
        require_count("level", number, 0, tree.depth)
        self._tree, self._xp, self.number = tree, namespace(tree.point_count), int(number)
        self._all = slice(*tree.level_offsets[number : number + 2].tolist())
        with on_its_device(tree.point_count):
            occupied = self._xp.flatnonzero(tree.point_count[self._all]) + self._all.start
            self.nodes: Array = occupied.astype(tree.parent.dtype)  # their numbers in the tree
        self._poolings: dict[int | None, Pooling] = {}  # by GPU

    def __len__(self) -> int:
        return len(self.nodes)

    def __repr__(self) -> str:
        return f"<Level {self.number}: {len(self):,} occupied nodes>"

    @cached_property
    def cells(self) -> Array:
        """(m, 3): each node's x, y and z, from 0 to 2**level - 1."""
        return blockwise(lambda nodes: morton.decode(self._keys(nodes)).astype("int32"), self.nodes)

    @cached_property
    def counts(self) -> Array:
        """The number of points in each node."""
        return blockwise(self._tree.point_count.take, self.nodes)

    @cached_property
    def neighbours(self) -> Array:
        """(m, 27): the nodes around each, or -1 where a cell is empty or absent."""
        if (table := self._tree.neighbours) is None:
            return self._derived_neighbours()
        numbers = self._numbers
        return blockwise(
            lambda nodes: numbers.take(self._places(table.take(nodes, axis=0))), self.nodes
        )

    @cached_property
    def parents(self) -> Array:
        """Each node's parent, numbered within the level above; -1 for the root."""
        above = Level(self._tree, self.number - 1) if self.number else self
        numbers = above._numbers
        return blockwise(
            lambda nodes: numbers.take(above._places(self._tree.parent.take(nodes))), self.nodes
        )

    @cached_property
    def point_nodes(self) -> Array:
        """The node of each row of the input; -1 if it was dropped, or lies in a higher leaf."""
        firsts, counts = self._ranges()
        with on_its_device(self.nodes):
            places, nodes = joined_ranges(firsts, counts)
            by_row = self._xp.full(self._tree.input_rows, -1, np.int32)
            by_row[self._tree.point_index[:][places]] = nodes
        return by_row

    def pool(self, values: Any, how: str = "mean") -> Array:
        """The "mean", "sum", "min" or "max" in each node, of values for each row of the input."""
        values = _one_for_each(values, self._tree.input_rows, "row of the input")
        with on_its_device(values):
            if (place := values.device.id if on_gpu(values) else None) not in self._poolings:
                arrays = *self._ranges(), self._tree.point_index[:]
                self._poolings[place] = Pooling(*(moved_to(array, values) for array in arrays))
            return self._poolings[place].apply(values, how)

    def spread(self, values: Any, fill: Any = None) -> Array:
        """For each row of the input, the value of its node.

        A row without one gets `fill`: by default NaN, or -1 in signed integers, or else 0.
        """
        values = _one_for_each(values, len(self), "node")
        fill = {"f": math.nan, "i": -1}.get(values.dtype.kind, 0) if fill is None else fill
        xp, nodes = namespace(values), moved_to(self.point_nodes, values)
        with on_its_device(values):
            padded = xp.concatenate([values, xp.full((1, *values.shape[1:]), fill, values.dtype)])
        return blockwise(lambda some: padded.take(some, axis=0), nodes)

    @cached_property
    def _numbers(self) -> Array:
        """The number in the level of each of its nodes, empty ones too; and last, -1."""
        with on_its_device(self.nodes):
            numbers = self._xp.full(self._all.stop - self._all.start + 1, -1, np.int32)
            numbers[self._places(self.nodes)] = self._xp.arange(len(self), dtype=np.int32)
        return numbers

    def _places(self, nodes: Array) -> Array:
        """Where nodes of the tree, or -1, are in `_numbers`."""
        return self._xp.maximum(nodes - self._all.start, -1)

    def _keys(self, nodes: Array) -> Array:
        """Without the digits of deeper levels."""
        return self._tree.keys.take(nodes) >> 3 * (self._tree.depth - self.number)

    def _ranges(self) -> tuple[Array, Array]:
        """Where the nodes' points start, and how many they are. A kernel can rely on them."""
        verify_points(self._tree)
        with on_its_device(self.nodes):
            return lookup.point_ranges(self._tree, self.nodes)

    def _derived_neighbours(self) -> Array:
        """For a tree without the table: from the level above, as `adjacency` describes."""
        xp = self._xp
        with on_its_device(self.nodes):
            if not self.number:
                return xp.array(ROOT_ROW[None])
            around, parents = Level(self._tree, self.number - 1).neighbours, self.parents
            numbers, octants = xp.arange(len(self), dtype=np.int32), self._keys(self.nodes) & 7
            children = xp.full((len(around) + 1, 8), -1, np.int32)  # the last row is for -1
            children[parents, octants] = numbers
            uncles, cousins = xp.asarray(PARENT_TABLE), xp.asarray(CHILD_TABLE)

        def rows(some: Array) -> Array:
            own = octants[some]
            return children[around[parents[some][:, None], uncles[own]], cousins[own]]

        return blockwise(rows, numbers)


def _one_for_each(given: Any, count: int, unit: str) -> Array:
    values = as_array(given)
    if values.shape[:1] != (count,) or values.dtype.kind not in "biuf":
        raise DataError(
            f"values must be numbers for each {unit}, {count:,} in all, not {values.dtype} of "
            f"shape {values.shape}"
        )
    return values
