"""The stages of a sharded build. Points travel through files; Dask carries only small results."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple
from functools import partial
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

from octree_cli.cloud.crs import ReferenceSystem, common_system
from octree_cli.cloud.formats.source import Part
from octree_cli.runtime import progress
from octree_cli.runtime.checksum import package_checksum
from octree_cli.runtime.errors import DataError, DiskFullError, Option, Phrase
from octree_cli.runtime.limits import MAX_DEPTH
from octree_cli.runtime.memory import size_text
from octree_cli.runtime.output import try_to_remove
from octree_cli.space.bounds import joined_bounds
from octree_cli.survey import files, histogram, plan, runs
from octree_cli.survey.dask_cluster import Cluster
from octree_cli.survey.fields import StoredFields
from octree_cli.survey.index import write_index
from octree_cli.survey.numbering import Numbering, joined_stats, link_shard
from octree_cli.survey.plan import Bucket, TreeSpec
from octree_cli.survey.request import Request, require_unchanged
from octree_cli.survey.shard import Shard, build_bucket
from octree_cli.survey.workspace import Workspace
from octree_cli.tree.cube import Piece, cube_for
from octree_cli.tree.sizing import Disk, node_bytes

log = logging.getLogger(__name__)

# A task's peak memory, and sizes past which larger tasks gain nothing.
_BYTES_PER_POINT, _BYTES_PER_NODE = 160, 500
_COPIES_OF_FIELDS = 4
USUAL_POINTS, USUAL_NODES = 1 << 21, 1 << 23
_KEY_AND_ROW_BYTES = 12  # for each point, by which a run is larger than its chunk
_MOST_SHARDS = 10**6
PART_BYTES = 1 << 27  # of an input, for one task

_SMALLER_TREES = Phrase(
    "a lower depth, a larger {} or {} makes it smaller",
    Option("leaf_size"),
    Option("neighbours", False),
)
_STAGES = "reading", "sorting", "splitting", "building shards", "linking shards"


def file_parts(size: int, chunk_rows: int) -> list[Part]:
    """A part for each task that reads a file of `size` bytes."""
    parts = max(1, -(-size // PART_BYTES))
    return [Part(number, parts, chunk_rows) for number in range(parts)]


class Build:
    def __init__(self, request: Request, inputs: list[Any], folder: Path, cluster: Cluster) -> None:
        self.request, self.inputs, self.cluster = request, inputs, cluster
        self.stored = StoredFields.of(request)
        field_bytes = _COPIES_OF_FIELDS * self.stored.point_bytes if self.stored else 0
        self.chunk_rows = min(cluster.fitting(_BYTES_PER_POINT + field_bytes), USUAL_POINTS)
        self.most_points = request.cluster.shard_points or self.chunk_rows
        self.most_nodes = min(cluster.fitting(_BYTES_PER_NODE), USUAL_NODES)
        settings = (
            request.columns,
            request.options,
            request.fields,
            request.compress,
            self.most_points,
            self.most_nodes,
        )
        self.work = Workspace(folder, (package_checksum(), inputs, request.selection, settings))
        self._fields_file = self.work.scratch / "fields.npz"

    def run(self) -> list[str]:
        """Build the tree, or resume its build. Returns the names of the engines that were used."""
        self.cluster.require_device(self.request.device)
        self.work.prepare()
        if planned := self.work.recall("plan"):
            spec = TreeSpec.from_json(planned[0])
            buckets = list(map(Bucket.from_json, planned[1]))
            system = planned[2] and ReferenceSystem.from_json(planned[2])
            log.info("going on from the sorted points of an earlier run")
        else:
            chunks, system = self._read()
            spec, buckets = self._split(chunks, self._describe_fields(chunks))
            self.work.remember("plan", (spec, buckets, system and astuple(system)))
        shards = self._build_shards(spec, buckets)
        numbering = Numbering.of(shards)
        level_stats = self._link(numbering)
        flags = self.request.options.neighbours, self.request.compress
        fields = files.every_array(self._fields_file) if self.stored else {}
        header = spec, system, fields
        write_index(self.work.shards, *header, shards, numbering.layout, level_stats, *flags)
        return sorted({shard.engine for shard in shards})

    def _read(self) -> tuple[list[runs.Chunk], ReferenceSystem | None]:
        tasks, subjects = list[partial[list[runs.Chunk]]](), []
        how = self.request.columns, self.request.selection, self.stored
        for path, size, *_ in self.inputs:
            for part in file_parts(size, self.chunk_rows):
                stem = self.work.scratch / f"chunk-{len(tasks)}"
                tasks.append(partial(runs.read_part, stem, path, *how, part))
                subjects.append(path)
        with _stage("reading", len(self.inputs), "file"):
            by_task = self.cluster.each("read", tasks, subjects)
        system = common_system(
            (path, c.system) for path, own in zip(subjects, by_task, strict=True) for c in own
        )
        require_unchanged(self.inputs)
        return list(chain.from_iterable(by_task)), system

    def _describe_fields(self, chunks: list[runs.Chunk]) -> dict[str, str]:
        """Keep what the index will say about the fields. Returns the types of their arrays."""
        if not self.stored:
            return {}
        found = [chunk.fields for chunk in chunks if chunk.fields]
        arrays = self.stored.index_arrays(found)
        files.save(self._fields_file, arrays)
        return {name: arrays[name].dtype.str for name in found[0].types}

    def _split(
        self, chunks: list[runs.Chunk], field_types: dict[str, str]
    ) -> tuple[TreeSpec, list[Bucket]]:
        options, scratch = self.request.options, self.work.scratch
        *first_rows, rows = accumulate((chunk.rows for chunk in chunks), initial=0)
        points = joined_bounds([chunk.bounds for chunk in chunks]).not_empty(rows).finite
        point_size = max(chunk.point_size for chunk in chunks)
        if points > self.most_points * _MOST_SHARDS:
            advice = Phrase("give a larger {}", Option("shard_points"))
            raise DataError(f"that is over {_MOST_SHARDS:,} shards", advice)
        self._require_disk(f"sorting {points:,} points", points * _KEY_AND_ROW_BYTES)
        first_rows = [row for row, c in zip(first_rows, chunks, strict=True) if c.bounds.finite]
        chunks = [chunk for chunk in chunks if chunk.bounds.finite]
        pieces = [Piece(row, c.bounds, c.points) for row, c in zip(first_rows, chunks, strict=True)]
        cube = cube_for(pieces, options, f"f{point_size}")

        def split_at(depth: int, is_final: bool) -> tuple[TreeSpec, list[Bucket]]:
            spec = TreeSpec(cube, depth, options.leaf_size, rows, point_size, field_types)
            sort = partial(runs.sort_chunk, cube=cube, depth=depth, device=self.request.device)
            tasks = [partial(sort, c, plan.run_file(scratch, run)) for run, c in enumerate(chunks)]
            with _stage("sorting", len(chunks), "chunk"):
                for run, _ in self.cluster.as_done("sort", tasks):
                    if is_final:
                        try_to_remove(chunks[run].path)
            with _stage("splitting", points, "point"):
                sizes = first_rows, points, self.most_points
                return spec, histogram.buckets(self.cluster, scratch, spec, *sizes)

        if (depth := options.depth_in(cube)) is None:
            depth = histogram.depth_that_fits(self.cluster, scratch, split_at(MAX_DEPTH, False)[1])
            log.info("depth %d fits; if it were given, the points would be sorted only once", depth)
        return split_at(depth, True)

    def _build_shards(self, spec: TreeSpec, buckets: list[Bucket]) -> list[Shard]:
        work, request = self.work, self.request
        shards, unbuilt = list[Shard](), []
        for bucket in buckets:
            if remembered := work.recall(f"bucket-{bucket.span.first_point}"):
                shards += map(Shard.from_json, remembered)
            else:
                unbuilt.append(bucket)
        how = spec, work.scratch, work.shards, self.most_nodes, request.compress, request.device
        tasks = [partial(build_bucket, bucket, *how) for bucket in unbuilt]
        nodes, readers = 0, Counter(s.run for bucket in unbuilt for s in bucket.stretches)
        with _stage("building shards", len(tasks), "task"):
            for place, built in self.cluster.as_done("build", tasks):
                work.remember(f"bucket-{built[0].span.first_point}", built)
                for run, *_ in unbuilt[place].stretches:
                    readers[run] -= 1
                    if not readers[run]:
                        try_to_remove(plan.run_file(work.scratch, run))
                shards += built
                nodes += sum(sum(shard.nodes) for shard in built)
                size = nodes * node_bytes(spec.depth, request.options.neighbours)
                what = f"the tree has at least {nodes:,} nodes, and writing them"
                self._require_disk(what, size, request.compress, _SMALLER_TREES)
        return sorted(shards)

    def _link(self, numbering: Numbering) -> Any:
        work, layout = self.work, numbering.layout
        for shard in range(layout.shards):  # those of an earlier run may have been removed
            layout.file(work.shards, "points", shard).stat()
        numbering.save(work.scratch)
        settings = work.scratch, work.shards, self.request.options.neighbours, self.request.compress
        tasks = [partial(link_shard, shard, *settings) for shard in range(layout.shards)]
        with _stage("linking shards", len(tasks), "task"):
            return joined_stats(self.cluster.each("link", tasks))

    def _require_disk(self, what: str, size: int, compress: bool = False, *advice: Phrase) -> None:
        free = shutil.disk_usage(self.work.folder).free
        if size > Disk(free, compress).most_room:
            raise DiskFullError(
                f"{what} takes {size_text(size)}, but the disk has {size_text(free)} free", *advice
            )


@contextmanager
def _stage(name: str, count: int, unit: str) -> Iterator[None]:
    """Announce a stage in the log, and show its progress."""
    step = f"{_STAGES.index(name) + 1}/{len(_STAGES)} {name}"
    log.info("%s: %s %s%s", step, f"{count:,}", unit, "s" * (count != 1))
    with progress.task(step):
        yield
