"""The CPU's side of a forest: each thread takes whole trees, which stay in its cache."""

import numpy as np

from octree_cli.engines.base import Engine, gathered
from octree_cli.engines.cpu.neighbours import link_families
from octree_cli.engines.forest import ForestSplits, Table, part_of
from octree_cli.engines.nodes import Nodes, Splits
from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.limits import MAX_DEPTH
from octree_cli.space.adjacency import ROOT_ROW
from octree_cli.space.bounds import Bounds
from octree_cli.space.morton import Cube, key_dtype


class CpuForest:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def bounds(self, points: Array, trees: Table) -> list[Bounds]:
        return [self._engine.bounds(points[part_of(tree, "row")]) for tree in trees]

    def sort(self, points: Array, trees: Table) -> tuple[Array, Array, Array]:
        count = int(trees["points"].sum())
        keys, rows = np.empty(count, key_dtype(trees["depth"].max())), np.empty(count, np.int32)
        ordered = np.empty((count, 3), points.dtype)

        def sort(tree: np.void) -> None:
            cloud, own = points[part_of(tree, "row")], part_of(tree, "point")
            cube = Cube(tuple(tree["origin"].tolist()), float(tree["size"]))
            sorting = int(tree["points"]), cube, int(tree["depth"])
            keys[own], rows[own] = self._engine.sort_by_key(cloud, *sorting)
            ordered[own] = gathered(self._engine, cloud, rows[own])

        parallel.each(sort, trees)
        return keys, rows, ordered

    def count_splits(self, keys: Array, trees: Table, leaf_size: int) -> ForestSplits:
        def count(tree: np.void) -> Splits:
            own = keys[part_of(tree, "point")]
            return self._engine.count_splits(own, int(tree["depth"]), leaf_size)

        found = parallel.each(count, trees)
        padded = [own.per_level + [0] * (MAX_DEPTH - len(own.per_level)) for own in found]
        return ForestSplits(np.array(padded), found)

    def emit_nodes(
        self, keys: Array, trees: Table, leaf_size: int, splits: ForestSplits, nodes: Nodes
    ) -> None:
        def emit(number: int) -> None:
            tree, counted = trees[number], splits.before_span[number]
            own = Nodes(*(array[part_of(tree, "node")] for array in nodes))
            depth = int(tree["depth"])
            self._engine.emit_nodes(keys[part_of(tree, "point")], depth, leaf_size, counted, own)

        parallel.each(emit, range(len(trees)))

    def link(self, trees: Table, nodes: Nodes, neighbours: Array) -> None:
        def link(tree: np.void) -> None:
            own = part_of(tree, "node")
            neighbours[own.start] = ROOT_ROW
            links = nodes.parent[own], nodes.first_child[own], neighbours[own].reshape(-1)
            link_families(1, int(tree["nodes"]), *links)

        parallel.each(link, trees)
