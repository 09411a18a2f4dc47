"""`build` and `build_sharded`."""

from collections.abc import Iterable
from typing import Any

from octree_cli.api.tree import ShardedTree, Tree
from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.formats.paths import cloud_files
from octree_cli.engines.transfer import as_points
from octree_cli.runtime.arrays import on_gpu
from octree_cli.runtime.errors import StrPath
from octree_cli.runtime.limits import WORKER_TIMEOUT
from octree_cli.survey.request import Request
from octree_cli.tree.builder import build_somewhere
from octree_cli.tree.options import Options


def build(
    points: Any,
    depth: int | None = None,
    leaf_size: int = 0,
    neighbours: bool = True,
    device: str = "auto",
    *,
    cell_size: float | None = None,
) -> Tree:
    """Build the octree of a `Cloud`, or of an (n, 3) NumPy, CuPy or DLPack array.

    depth: 1 to 21. By default the deepest that gives no more nodes than points, or 21 with a
        `leaf_size`.
    leaf_size: nodes with at most this many points are not split.
    neighbours: whether to make the (m, 27) neighbour table.
    device: "gpu", "cpu", or "auto" for the GPU where one is usable and the tree fits.
    cell_size: instead of `depth`, the exact edge of the deepest cells.

    Rows with NaN or infinity are left out. The tree's arrays are CuPy arrays if the points are on
    a GPU and it builds the tree, and NumPy arrays otherwise.
    """
    options = Options.of(depth, leaf_size, neighbours, cell_size)
    system = points.system if isinstance(points, Cloud) else None
    points = as_points(points)
    tree = build_somewhere(points, options, device)
    tree.device, tree.system = device, system
    return Tree.of(tree if on_gpu(points) else tree.to_host())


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
    worker_timeout: float = WORKER_TIMEOUT,
) -> ShardedTree:
    """Build the tree of some files on Dask, in the folder `out`, and open it.

    scheduler: "local" for a cluster on this machine, or the address of a running one.
    workers, memory_limit: for "local", how many, and the bytes of each.
    shard_points: the most points in a shard. By default what suits the workers' memory.
    worker_timeout: the seconds to wait while the cluster has no worker.
    """
    from octree_cli.survey.build import build_in_shards

    options = Options.of(depth, leaf_size, neighbours, cell_size)
    cluster = scheduler, workers, memory_limit, shard_points, worker_timeout
    build_in_shards(Request(cloud_files(paths), columns, options, compress, device, *cluster), out)
    return ShardedTree(out)
