"""`build_sharded`: claims a folder and a cluster, and runs the stages."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from octree_cli.errors import ClusterError, DataError, StrPath
from octree_cli.sharded.order import Order
from octree_cli.sharded.tree import ShardedTree
from octree_cli.steps import Options

try:
    from octree_cli.sharded.cluster import LOCAL, connect
    from octree_cli.sharded.stages import Build
    from octree_cli.sharded.workspace import LOCK, claiming
except ImportError as missing:
    raise ClusterError(
        f"a sharded build needs Dask ({missing}); "
        "run: pip install distributed cryptography filelock"
    ) from None


class Outcome(NamedTuple):
    tree: ShardedTree
    engines: list[str]  # that built the shards
    reused: int  # shards that an earlier run had built


def build_sharded(
    paths: StrPath | Iterable[StrPath],
    out: StrPath,
    depth: int | None = None,
    leaf_size: int = 0,
    neighbours: bool = True,
    device: str = "auto",
    *,
    cell_size: float | None = None,
    columns: str | None = None,
    compress: bool = False,
    scheduler: str = "local",
    workers: int | None = None,
    memory_limit: int | None = None,
    shard_points: int | None = None,
) -> ShardedTree:
    """Build the tree of some files on Dask, in the folder `out`, and open it.

    scheduler: "local" for a cluster on this machine, or the address of a running one.
    workers, memory_limit: for "local", how many, and the bytes of each.
    shard_points: the most points in a shard. By default what suits the workers' memory.
    """
    paths = [paths] if isinstance(paths, str | os.PathLike) else paths
    options = Options.of(depth, leaf_size, neighbours, cell_size)
    order = Order(list(paths), columns, options, compress, device, shard_points)
    return carry_out(order, out, scheduler, workers, memory_limit).tree


def carry_out(
    order: Order, out: StrPath, scheduler: str, workers: int | None, memory_limit: int | None
) -> Outcome:
    if scheduler != LOCAL and (workers or memory_limit):
        raise DataError("workers and memory_limit are for the scheduler 'local'")
    inputs = order.input_states()
    with claiming(out) as folder:
        with connect(scheduler, workers, memory_limit, folder / LOCK) as cluster:
            build = Build(order, inputs, folder, cluster)
            reused = len(list(build.work.shards.glob("points-*.npz")))
            engines = [] if build.work.is_finished() else build.run()
        return Outcome(ShardedTree(out), engines, reused)
