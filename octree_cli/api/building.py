"""`build`, `build_many` and `build_sharded`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, overload

from octree_cli.api.tree import ShardedTree, Tree
from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.formats.paths import cloud_files
from octree_cli.engines.transfer import as_points
from octree_cli.runtime.arrays import on_gpu
from octree_cli.runtime.errors import DataError, StrPath, naming
from octree_cli.runtime.limits import WORKER_TIMEOUT
from octree_cli.survey.request import ClusterSettings, Request
from octree_cli.tree import arrays
from octree_cli.tree.builder import build_each, build_somewhere, device_for_host_trees
from octree_cli.tree.fields import Wanted, chosen_names, store
from octree_cli.tree.forest import cloud_name
from octree_cli.tree.options import Options


def build(
    points: Any,
    depth: int | None = None,
    leaf_size: int = 0,
    neighbours: bool = True,
    device: str = "auto",
    *,
    cell_size: float | None = None,
    cube: Any = None,
    fields: Wanted = False,
) -> Tree:
    """Build the octree of a `Cloud`, or of an (n, 3) NumPy, CuPy or DLPack array.

    depth: 1 to 21. By default the deepest that gives no more nodes than points, or 21 with a
        `leaf_size`.
    leaf_size: nodes with at most this many points are not split.
    neighbours: whether to make the (m, 27) neighbour table.
    device: "gpu", "cpu", or "auto" for the GPU where it is likely to be quicker and the tree fits.
    cell_size: instead of `depth`, the exact edge of the deepest cells.
    cube: `(origin, size)`, a grid that holds every point, such as another tree's `cube`.
    fields: True to store all of a `Cloud`'s fields in the tree, or the names of some.

    Rows with NaN or infinity are left out. The tree's arrays are CuPy arrays if the points are on
    a GPU and it builds the tree, and NumPy arrays otherwise.
    """
    options = Options.of(depth, leaf_size, neighbours, cell_size, cube)
    names, coordinates = _field_names(points, _wanted(fields)), as_points(points)
    builder = device_for_host_trees(device, options, coordinates)
    tree = build_somewhere(coordinates, options, builder)
    return _finished(tree if on_gpu(coordinates) else tree.to_host(), device, points, names)


def build_many(
    clouds: Iterable[Any],
    depth: int | None = None,
    leaf_size: int = 0,
    neighbours: bool = True,
    device: str = "auto",
    *,
    cell_size: float | None = None,
    cube: Any = None,
    fields: Wanted = False,
) -> Sequence[Tree]:
    """The tree that `build` gives for each cloud. Small clouds are built together, much faster.

    Such trees share their memory, which is freed with the last of them.
    """
    options, wanted = Options.of(depth, leaf_size, neighbours, cell_size, cube), _wanted(fields)
    if isinstance(clouds, Cloud):  # its items would be single points
        raise DataError("build_many takes several clouds", "put this one in a list, or call build")
    clouds, names, coordinates = list(clouds), [], []
    for number, cloud in enumerate(clouds):
        try:
            names.append(_field_names(cloud, wanted))
            coordinates.append(as_points(cloud))
        except DataError:
            with naming(cloud_name(number)):
                raise
    builder = device_for_host_trees(device, options, *coordinates)
    trees = _Trees(build_each(coordinates, options, builder, Tree), device)
    for number, cloud in enumerate(clouds):
        if isinstance(cloud, Cloud):
            _finished(trees[number], device, cloud, names[number])
    return trees


class _Trees(Sequence[Tree]):
    """All are built. Making a tree's views takes longer than that did, so it waits for its use."""

    def __init__(self, views: list[Callable[[], Tree]], device: str) -> None:
        self._views, self._device, self._made = views, device, dict[int, Tree]()

    def __len__(self) -> int:
        return len(self._views)

    def __repr__(self) -> str:
        return f"<{len(self):,} trees>"

    @overload
    def __getitem__(self, index: int) -> Tree: ...
    @overload
    def __getitem__(self, index: slice) -> list[Tree]: ...
    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[number] for number in chosen]
        if chosen not in self._made:
            self._made.setdefault(chosen, _finished(self._views[chosen](), self._device))
        return self._made[chosen]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self[:],)


def _wanted(fields: Wanted) -> bool | tuple[str, ...]:
    if isinstance(fields, bool):
        return fields
    if isinstance(fields, str):
        return (fields,)
    return tuple(fields) if isinstance(fields, Iterable) else bool(fields)


def _field_names(cloud: Any, wanted: bool | tuple[str, ...]) -> list[str]:
    if wanted and not isinstance(cloud, Cloud):
        raise DataError("an array has no fields to store", "give a Cloud")
    return chosen_names(cloud, wanted) if wanted else []


def _finished(
    tree: arrays.Tree, device: str, cloud: Any = None, field_names: Sequence[str] = ()
) -> Tree:
    tree.device = device
    if isinstance(cloud, Cloud):
        tree.system = cloud.system
        store(tree, cloud, list(field_names))
    return Tree.of(tree)


def build_sharded(
    paths: StrPath | Iterable[StrPath],
    out: StrPath,
    depth: int | None = None,
    leaf_size: int = 0,
    neighbours: bool = True,
    device: str = "auto",
    *,
    cell_size: float | None = None,
    cube: Any = None,
    fields: Wanted = False,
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

    options = Options.of(depth, leaf_size, neighbours, cell_size, cube)
    cluster = ClusterSettings(scheduler, workers, memory_limit, shard_points, worker_timeout)
    how = options, compress, device, cluster
    build_in_shards(Request(cloud_files(paths), columns, *how, fields=_wanted(fields)), out)
    return ShardedTree(out)
