"""Many small trees at once, so that each step is launched once and not once for each cloud."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from octree_cli.engines.base import Engine
from octree_cli.engines.forest import TREE, ForestSplits, Table
from octree_cli.engines.nodes import Nodes
from octree_cli.engines.transfer import to_host
from octree_cli.runtime.arrays import Array, namespace, on_gpu, on_its_device
from octree_cli.runtime.errors import DataError, TooLargeError, naming
from octree_cli.runtime.limits import MAX_DEPTH, MAX_DEPTH_OF_SHORT_KEYS, MAX_INDEX
from octree_cli.space.adjacency import COLUMNS
from octree_cli.space.morton import key_dtype
from octree_cli.tree.arrays import POINT_ARRAYS, Tree
from octree_cli.tree.cube import Piece, cube_for
from octree_cli.tree.options import Options
from octree_cli.tree.sizing import fitting_depth, node_bytes

LARGEST_CLOUD = 1 << 20  # rows; a larger one keeps an engine busy on its own
_MOST_ROWS, _MOST_TREES = 1 << 24, 1 << 12  # in one forest


@dataclass(frozen=True)
class Forest:
    trees: Table
    arrays: dict[str, Array]  # the large arrays of a `Tree`, for all of them
    leaf_size: int

    def tree[AnyTree: Tree](self, number: int, kind: type[AnyTree]) -> AnyTree:
        """One tree, in views of the forest's arrays."""
        tree = self.trees[number]  # unpacked at once, which is quicker than by name
        origin, size, _, rows, first_point, count, depth, root, total, offsets = tree.item()
        points, nodes = slice(first_point, first_point + count), slice(root, root + total)
        own = {n: array[points if n in POINT_ARRAYS else nodes] for n, array in self.arrays.items()}
        if own["keys"].dtype != key_dtype(depth):
            with on_its_device(own["keys"]):
                own["keys"] = own["keys"].astype(key_dtype(depth))
        return kind(
            depth=depth,
            leaf_size=self.leaf_size,
            input_rows=rows,
            origin=origin.copy(),
            size=size,
            level_offsets=offsets[: depth + 2].astype(np.int64),
            neighbours=own.pop("neighbours", None),
            **own,
            verified=True,
        )

    def to_host(self) -> Forest:
        return replace(self, arrays={name: to_host(a) for name, a in self.arrays.items()})


def groups(clouds: Sequence[Array]) -> Iterator[list[int]]:
    """The numbers of clouds that can form a forest: small ones of one type, in one memory."""
    filling: dict[object, tuple[list[int], int]] = {}
    for number, cloud in enumerate(clouds):
        if len(cloud) > LARGEST_CLOUD:
            yield [number]
            continue
        kind = cloud.itemsize, cloud.data.device_id if on_gpu(cloud) else None
        members, rows = filling.get(kind, ([], 0))
        if rows + len(cloud) > _MOST_ROWS or len(members) == _MOST_TREES:
            yield members
            members, rows = [], 0
        members.append(number)
        filling[kind] = members, rows + len(cloud)
    yield from (members for members, _ in filling.values())


def make_forest(engine: Engine, clouds: dict[int, Array], options: Options) -> Forest:
    """The steps of `make_tree`. The clouds come by their numbers, which errors name."""
    kernels, trees, joined = engine.forest, np.zeros(len(clouds), TREE), list(clouds.values())
    trees["rows"] = list(map(len, joined))
    trees["first_row"] = _starts(trees["rows"])
    points = engine.adopt(namespace(joined[0]).concatenate(joined))
    _fit_cubes(engine, points, clouds, trees, options)
    if not trees["depth"].all():
        _fit_depths(engine, points, trees)

    keys, point_index, sorted_points = kernels.sort(points, trees)
    splits = kernels.count_splits(keys, trees, options.leaf_size)
    count = _place_nodes(trees, splits)
    engine.reserve(count * node_bytes(trees["depth"].max(), options.neighbours))
    nodes = Nodes(*(engine.empty((count,), kind) for kind in (keys.dtype, *[np.int32] * 4)))
    kernels.emit_nodes(keys, trees, options.leaf_size, splits, nodes)
    arrays = {"points": sorted_points, "point_index": point_index, **nodes._asdict()}
    if options.neighbours:
        arrays["neighbours"] = engine.empty((count, COLUMNS), np.int32)
        kernels.link(trees, nodes, arrays["neighbours"])
    return Forest(trees, arrays, options.leaf_size)


def _fit_cubes(
    engine: Engine, points: Array, clouds: dict[int, Array], trees: Table, options: Options
) -> None:
    """Fill in the cubes, the finite points and any depths that the options fix."""
    cubes, every = [], engine.forest.bounds(points, trees)
    for (number, cloud), bounds in zip(clouds.items(), every, strict=True):
        try:
            whole = Piece(0, bounds.not_empty(len(cloud)), partial(clouds.get, number))
            cubes.append(cube_for([whole], options, cloud.dtype))
        except DataError:
            with naming(cloud_name(number)):
                raise
    trees["origin"], trees["size"] = zip(*cubes, strict=True)
    trees["depth"] = [options.depth_in(cube) or 0 for cube in cubes]
    trees["points"] = [bounds.finite for bounds in every]
    trees["first_point"] = _starts(trees["points"])


def cloud_name(number: int) -> str:
    return f"cloud {number}"


def _fit_depths(engine: Engine, points: Array, trees: Table) -> None:
    """Fill in the default depths. A sort at one depth tells the nodes of every lesser one."""
    for tried in (MAX_DEPTH_OF_SHORT_KEYS, MAX_DEPTH):
        trees["depth"] = tried
        splits = engine.forest.count_splits(engine.forest.sort(points, trees)[0], trees, 0)
        offsets = _level_offsets(splits)[:, : tried + 2].tolist()
        trees["depth"] = list(map(fitting_depth, offsets, trees["points"].tolist(), strict=True))
        if trees["depth"].max() < tried:
            return


def _level_offsets(splits: ForestSplits) -> Array:
    offsets = np.zeros((len(splits.per_level), MAX_DEPTH + 2), np.int64)
    offsets[:, 1], offsets[:, 2:] = 1, 8 * splits.per_level
    return offsets.cumsum(axis=1)


def _place_nodes(trees: Table, splits: ForestSplits) -> int:
    """Fill in where the nodes go, and return the length of their arrays."""
    offsets = _level_offsets(splits)
    room = offsets[:, -1] + 7  # before the root, so that siblings are aligned
    if (count := int(room.sum())) > MAX_INDEX:
        raise TooLargeError(f"int32 can number only {MAX_INDEX:,} nodes")
    trees["level_offsets"], trees["nodes"] = offsets, offsets[:, -1]
    trees["first_node"] = _starts(room) + 7
    return count


def _starts(sizes: Array) -> Array:
    return sizes.cumsum() - sizes
