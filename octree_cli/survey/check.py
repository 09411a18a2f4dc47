"""Verifies a sharded tree, one shard at a time: as for a file, by building it again."""

import numpy as np

from octree_cli.engines import choice
from octree_cli.engines.nodes import Nodes
from octree_cli.runtime import memory, progress
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.errors import DataError, naming
from octree_cli.space.bounds import host_bounds
from octree_cli.survey.numbering import Numbering, joined_stats, numbered
from octree_cli.survey.plan import Span, TreeSpec
from octree_cli.survey.shard import Shard, describe
from octree_cli.survey.tree import ShardedTree
from octree_cli.tree.check import compare, verify_cube, verify_fields, verify_rows
from octree_cli.tree.file import member_of
from octree_cli.tree.npz_reader import Archive


def verify(tree: ShardedTree) -> None:
    for path in tree.files():
        with naming(path):
            Archive(path).verify_checksums()
    with progress.task("checking the points"):
        shards = _verify_points(tree)
    verify_fields(tree)
    numbering, stats = Numbering.of(shards), []
    compare("shard_nodes", tree.layout.shard_nodes, numbering.layout.shard_nodes)
    compare("shard_boxes", tree.shard_boxes, np.array([shard.boxes for shard in shards]))
    first_child = tree.first_child if tree.has_neighbours else None
    # Neighbours follow from `first_child`, so all of that is checked before any is followed.
    for links in dict.fromkeys([False, tree.has_neighbours]):
        with progress.task(f"checking the {'neighbours' if links else 'nodes'}"):
            for shard in range(len(shards)):
                nodes = _rebuilt(tree, shard)[2]
                arrays = numbered(numbering, shard, nodes, first_child if links else None)
                stats.append(arrays.pop("level_stats"))
                _verify_nodes(tree, shard, arrays)
                progress.report(shard + 1, len(shards))
    compare("level_stats", tree.level_stats, joined_stats(stats[: len(shards)]))


def _verify_points(tree: ShardedTree) -> list[Shard]:
    memory.require(tree.input_rows // 8, "checking the tree")
    named = np.zeros(tree.input_rows // 8 + 1, np.uint8)
    shards, last = [], (0, -1)
    for number in range(tree.layout.shards):
        rows = tree.shard_array("point_index", number)
        for name in tree.fields:
            tree.shard_array(member_of(name), number)  # which checks its shape and type
        with naming(tree.layout.file(tree.shard_folder, "points", number)):
            keys, shard, _ = _rebuilt(tree, number)
            verify_rows(tree, rows)
            ties_in_order = ((keys[1:] > keys[:-1]) | (rows[1:] > rows[:-1])).all()
            # Only a run of equal keys that was cut may continue from the shard before.
            starts_right = keys[0] >= shard.span.start or keys[0] == last[0] == shard.span.start - 1
            if not (ties_in_order and starts_right and last < (keys[0], rows[0])):
                raise DataError("damaged: the points are out of order")
        np.bitwise_or.at(named, rows >> 3, (1 << (rows & 7)).astype(np.uint8))
        shards.append(shard)
        last = keys[-1], rows[-1]
        progress.report(number + 1, tree.layout.shards)
    if np.bitwise_count(named).sum() != len(tree.points):
        raise DataError("damaged: point_index names a row twice")
    corners = np.array([shard.boxes for shard in shards]).reshape(-1, 3)
    verify_cube(tree, host_bounds(corners)._replace(finite=len(tree.points)))
    return shards


def _rebuilt(tree: ShardedTree, shard: int) -> tuple[Array, Shard, Nodes]:
    """The shard's keys, and the description and nodes that its points give."""
    engine, points, layout = choice.cpu_engine(), tree.shard_array("points", shard), tree.layout
    finite = host_bounds(points).finite
    keys, order = engine.sort_by_key(points, finite, tree.cube, tree.depth)
    start, stop = layout.shard_keys[shard : shard + 2].tolist()
    span = Span(start, stop, int(layout.shard_points[shard]))
    if not np.array_equal(order, np.arange(len(points))) or keys[-1] >= span.stop:
        raise DataError("damaged: the points are out of order, or not finite")
    spec = TreeSpec(tree.cube, tree.depth, tree.leaf_size, tree.input_rows, points.itemsize)
    keys = keys.astype(np.uint64)
    return keys, *describe(engine, spec, span, keys, points)


def _verify_nodes(tree: ShardedTree, shard: int, expected: dict[str, Array]) -> None:
    with naming(tree.layout.file(tree.shard_folder, "nodes", shard)):
        for name, array in expected.items():
            compare(name, tree.shard_array(name, shard), array)
        upper = slice(tree.layout.level_starts(shard)[-2])
        is_full = expected["point_count"][upper] > tree.leaf_size
        if (is_full != (expected["first_child"][upper] >= 0)).any():
            raise DataError("damaged: a node across a shard's border is split wrongly")
