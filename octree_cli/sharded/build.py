"""The stages of a sharded build. Points travel through files; Dask carries only small results."""

import logging
import math
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from octree_cli import progress
from octree_cli.bounds import joined_bounds
from octree_cli.errors import ClusterError, DataError, DiskFullError, StrPath
from octree_cli.formats.source import Share
from octree_cli.limits import MAX_DEPTH, MAX_SHARD_POINTS, require_count
from octree_cli.memory import size_text
from octree_cli.morton import Cube
from octree_cli.sharded import plan, runs
from octree_cli.sharded.index import write_index
from octree_cli.sharded.numbering import Numbering, joined_stats, link_shard
from octree_cli.sharded.plan import Bucket, Frame
from octree_cli.sharded.shard import Shard, build_bucket
from octree_cli.sharded.tree import ShardedTree
from octree_cli.sizing import Disk, node_bytes
from octree_cli.steps import Options
from octree_cli.version import source_checksum

try:
    from octree_cli.sharded import histogram
    from octree_cli.sharded.cluster import LOCAL, Cluster, connect
    from octree_cli.sharded.workspace import LOCK, Workspace, claiming
except ImportError as missing:
    raise ClusterError(
        f"a sharded build needs the extra `distributed` ({missing}); "
        "run: pip install distributed cryptography filelock"
    ) from None

log = logging.getLogger(__name__)

# A task's peak memory, and sizes past which larger tasks gain nothing.
_BYTES_PER_POINT, _BYTES_PER_NODE = 160, 500
USUAL_POINTS, USUAL_NODES = 1 << 21, 1 << 23
PART_BYTES = 1 << 27  # of an input, for one task

_SMALLER_TREES = "; a lower depth, a larger --leaf-size or --no-neighbours makes it smaller"
_STAGES = "reading", "sorting", "splitting", "building shards", "linking shards"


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


@dataclass(frozen=True)
class Order:
    clouds: list[StrPath]
    columns: str | None
    options: Options
    compress: bool
    device: str
    shard_points: int | None

    def __post_init__(self) -> None:
        if self.shard_points is not None:
            require_count("shard_points", self.shard_points, 1, MAX_SHARD_POINTS)

    def input_states(self) -> list[tuple[str, int, int, int]]:
        """The time of the last status change also shows a copy that kept the size and the date."""
        states = []
        for cloud in self.clouds:
            status = None if cloud == "-" else Path(cloud).stat()
            if status is None or not Path(cloud).is_file():
                raise DataError(f"{cloud}: workers can read only files, not a pipe or a folder")
            times = status.st_mtime_ns, status.st_ctime_ns
            states.append((str(Path(cloud).absolute()), status.st_size, *times))
        return states


def carry_out(
    order: Order, out: StrPath, scheduler: str, workers: int | None, memory_limit: int | None
) -> Outcome:
    if scheduler != LOCAL and (workers or memory_limit):
        raise DataError("workers and memory_limit are for the scheduler 'local'")
    inputs = order.input_states()
    with claiming(out) as folder:
        with connect(scheduler, workers, memory_limit, folder / LOCK) as cluster:
            build = _Build(order, inputs, folder, cluster)
            reused = len(list(build.work.shards.glob("points-*.npz")))
            engines = [] if build.work.is_finished() else build.run()
        return Outcome(ShardedTree(out), engines, reused)


class _Build:
    def __init__(self, order: Order, inputs: list[Any], folder: Path, cluster: Cluster) -> None:
        def fitting(size: int) -> int:
            return 1 << int(math.log2(cluster.task_bytes / size))

        self.order, self.inputs, self.cluster = order, inputs, cluster
        self.chunk_rows = min(fitting(_BYTES_PER_POINT), USUAL_POINTS)
        self.most_points = order.shard_points or self.chunk_rows
        self.most_nodes = min(fitting(_BYTES_PER_NODE), USUAL_NODES)
        settings = order.columns, order.options, order.compress, self.most_points, self.most_nodes
        self.work = Workspace(folder, (source_checksum(), inputs, settings))

    def run(self) -> list[str]:
        self.work.prepare()
        if planned := self.work.recall("plan"):
            frame, buckets = Frame.from_json(planned[0]), list(map(Bucket.from_json, planned[1]))
            log.info("going on from the sorted points of an earlier run")
        else:
            frame, buckets = self._split(self._read())
            self.work.remember("plan", (frame, buckets))
        shards = self._build_shards(frame, buckets)
        numbering = Numbering.of(shards)
        level_stats = self._link(numbering)
        flags = self.order.options.neighbours, self.order.compress
        write_index(self.work.shards, frame, shards, numbering.layout, level_stats, *flags)
        return sorted({shard.engine for shard in shards})

    def _read(self) -> list[runs.Chunk]:
        tasks = list[partial[list[runs.Chunk]]]()
        for path, size, *_ in self.inputs:
            parts = max(1, -(-size // PART_BYTES))
            for part in range(parts):
                share = Share(part, parts, self.chunk_rows)
                stem = self.work.scratch / f"chunk-{len(tasks)}"
                tasks.append(partial(runs.read_part, stem, path, self.order.columns, share))
        with _stage("reading", len(self.inputs), "file"):
            chunks = [chunk for part in self.cluster.each("read", tasks) for chunk in part]
        for before, after in zip(self.inputs, self.order.input_states(), strict=True):
            if before != after:
                raise DataError(f"{before[0]}: the file changed while it was read")
        return chunks

    def _split(self, chunks: list[runs.Chunk]) -> tuple[Frame, list[Bucket]]:
        options, scratch = self.order.options, self.work.scratch
        *first_rows, rows = accumulate((chunk.rows for chunk in chunks), initial=0)
        low, high, points = joined_bounds([chunk.bounds for chunk in chunks], rows)
        cube = Cube.around(low, high, options.cell_size)
        point_size = max(chunk.point_size for chunk in chunks)
        self._require_disk(f"sorting {points:,} points", points * (3 * point_size + 12))
        first_rows = [row for row, c in zip(first_rows, chunks, strict=True) if c.bounds.finite]
        chunks = [chunk for chunk in chunks if chunk.bounds.finite]

        def split_at(depth: int) -> tuple[Frame, list[Bucket]]:
            frame = Frame(cube, depth, options.leaf_size, rows, point_size)
            sort = partial(runs.sort_chunk, cube=cube, depth=depth, device=self.order.device)
            tasks = [partial(sort, c, plan.run_file(scratch, run)) for run, c in enumerate(chunks)]
            with _stage("sorting", len(chunks), "chunk"):
                self.cluster.each("sort", tasks)
            with _stage("splitting", points, "point"):
                most = self.most_points
                return frame, histogram.buckets(
                    self.cluster, scratch, frame, first_rows, points, most
                )

        if (depth := options.depth_in(cube)) is None:
            depth = histogram.depth_that_fits(self.cluster, scratch, split_at(MAX_DEPTH)[1])
            log.info("depth %d fits; with -d %d the points would be sorted only once", depth, depth)
        planned = split_at(depth)
        self._remove("chunk-*")
        return planned

    def _build_shards(self, frame: Frame, buckets: list[Bucket]) -> list[Shard]:
        work, order = self.work, self.order
        shards, unbuilt = list[Shard](), []
        for bucket in buckets:
            built = list(
                map(Shard.from_json, work.recall(f"bucket-{bucket.span.first_point}") or [])
            )
            shards += built
            unbuilt += [] if built else [bucket]
        settings = frame, work.scratch, work.shards, self.most_nodes, order.compress, order.device
        tasks = [partial(build_bucket, bucket, *settings) for bucket in unbuilt]
        nodes = 0
        with _stage("building shards", len(tasks), "task"):
            for _, built in self.cluster.as_done("build", tasks):
                work.remember(f"bucket-{built[0].span.first_point}", built)
                shards += built
                nodes += sum(sum(shard.nodes) for shard in built)
                size = nodes * node_bytes(frame.depth, order.options.neighbours)
                what = f"the tree has at least {nodes:,} nodes, and writing them"
                self._require_disk(what, size, order.compress, _SMALLER_TREES)
        self._remove("run-*")
        return sorted(shards)

    def _link(self, numbering: Numbering) -> Any:
        work, layout = self.work, numbering.layout
        numbering.save(work.scratch)
        settings = work.scratch, work.shards, self.order.options.neighbours, self.order.compress
        tasks = [partial(link_shard, shard, *settings) for shard in range(layout.shards)]
        with _stage("linking shards", len(tasks), "task"):
            return joined_stats(self.cluster.each("link", tasks))

    def _require_disk(self, what: str, size: int, compress: bool = False, advice: str = "") -> None:
        free = shutil.disk_usage(self.work.folder).free
        if size > Disk(free, compress).utmost_room:
            raise DiskFullError(
                f"{what} takes {size_text(size)}, but the disk has {size_text(free)} free{advice}"
            )

    def _remove(self, pattern: str) -> None:
        for path in self.work.scratch.glob(pattern):
            path.unlink()


@contextmanager
def _stage(name: str, count: int, unit: str) -> Iterator[None]:
    """A line for a log, and a bar for a terminal."""
    step = f"{_STAGES.index(name) + 1}/{len(_STAGES)} {name}"
    log.info("%s: %s %s%s", step, f"{count:,}", unit, "s" * (count != 1))
    with progress.task(step):
        yield
