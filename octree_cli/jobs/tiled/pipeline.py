"""Runs jobs on a cluster. The results are those of `jobs.pipeline`.

1. Each input is decoded once, into chunks. The pointwise jobs at the start are applied on the way.
2. For any other job the points are divided in space, and the job finds their values across the
   parts. Each chunk then fetches its rows' values, and the job makes the next chunk from them.
3. The chunks are written in order.
"""

import hashlib
import os
import pickle
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.crs import common_system
from octree_cli.cloud.formats.paths import Target, output_format
from octree_cli.cloud.formats.writing import left_out_note
from octree_cli.cloud.merging import Schema
from octree_cli.cloud.metric import metric_for, sample_step
from octree_cli.cloud.storage import portable
from octree_cli.jobs.inputs import Inputs, TreeFile
from octree_cli.jobs.job import Facts, Job, SpatialJob
from octree_cli.jobs.outputs import Destination, Outputs
from octree_cli.jobs.pieces import Values
from octree_cli.jobs.select import Select
from octree_cli.jobs.steps import Context, Result, Steps, done_by
from octree_cli.jobs.subject import Frame, Subject
from octree_cli.jobs.tiled import chunks as chunk_files
from octree_cli.jobs.tiled.chunks import Chunk, Loaded, Reader
from octree_cli.jobs.tiled.partition import Partition, divide
from octree_cli.jobs.tiled.parts import ClusterParts, StoredValues, WholeReference
from octree_cli.jobs.tiled.scratch import Scratch, claiming_scratch
from octree_cli.runtime import progress
from octree_cli.runtime.checksum import package_checksum
from octree_cli.space.bounds import require_points
from octree_cli.survey.dask_cluster import connect
from octree_cli.survey.request import ClusterSettings, require_unchanged, states_of
from octree_cli.survey.workspace import LOCK

_WORK = ".octree-work"


def run_on_cluster(
    inputs: Inputs,
    jobs: Sequence[Job],
    outputs: Outputs,
    context: Context,
    settings: ClusterSettings,
) -> Result:
    for job in jobs:
        job.require_divisible()
    out = outputs.main
    references = filter(None, [*map(context.reference_of, jobs), *map(context.among_of, jobs)])
    states = states_of(path for own in (inputs, *references) for path in _files_of(own))
    # The pickle is only hashed, never loaded. It is made before the jobs cache anything.
    command = hashlib.sha256(pickle.dumps((jobs, context.columns))).hexdigest()
    recipe = package_checksum(), states, command, list(outputs.by_name.values())
    steps = Steps(jobs, outputs.merges, out is not None)
    heads = list(map(portable, inputs.heads(steps.with_fields)))
    notes = steps.rehearse(heads, inputs.name, context)
    with claiming_scratch(_work_folder(out)) as folder, connect(settings, folder / LOCK) as cluster:
        cluster.require_device(context.device)
        scratch = Scratch(folder, recipe, cluster, settings)
        stages = _Stages(inputs, steps, outputs, context, scratch)
        return stages.run(notes, partial(require_unchanged, states))


def _files_of(inputs: Inputs) -> list[str]:
    """A path for each input. That of a sharded tree is its index."""
    paths = list[str]()
    for file in inputs.files:
        paths += map(str, file.tree.files()[:1] if isinstance(file, TreeFile) else [file.path])
    return paths


def _work_folder(out: Destination | None) -> Path:
    """The scratch folder: beside the output, where the workers can write and there is room."""
    if out is None:
        return Path(_WORK)
    path = Path(out.name)
    return path / _WORK if out.is_folder else path.with_name(f".{path.name[:200]}{_WORK}")


class _Stages:
    def __init__(
        self, inputs: Inputs, steps: Steps, outputs: Outputs, context: Context, scratch: Scratch
    ) -> None:
        self._inputs, self._steps, self._outputs = inputs, steps, outputs
        self._context, self._scratch = context, scratch

    def run(self, notes: list[str], check_inputs: Callable[[], None]) -> Result:
        steps, scratch = self._steps, self._scratch
        name = "chunks"
        chunks, counts = self._read(name, self._inputs, steps)
        check_inputs()
        reports, sides = [], []
        for index in steps.later:
            with steps.naming_inputs(index, self._inputs.name):
                facts, found = scratch.once(f"step{index}", partial(self._step, index, chunks))
            scratch.remove(name)
            for used in ("parts", "reference", "reference-parts", "among", "among-parts"):
                scratch.remove(f"{used}{index}")
            kept, removed, done = zip(*found, strict=True)
            name, chunks = f"chunks{index}", chunk_files.from_json(kept)
            reports.append(steps.report(index, done, facts))
            if (path := steps.jobs[index].side_output()) is not None:
                sides.append((self._outputs.by_name[path], chunk_files.from_json(removed)))
        check_inputs()
        main = [(self._outputs.main, chunks)] if self._outputs.main else []
        for number, (to, own) in enumerate([*sides, *main]):
            notes += left_out_note(to.name, self._write(f"output{number}", to, own))
        return steps.result(counts, sum(chunk.rows for chunk in chunks), reports, notes)

    def _read(self, name: str, inputs: Inputs, steps: Steps) -> tuple[list[Chunk], list[Any]]:
        folder, tasks, subjects = self._scratch.folder(name), list[Callable[[], Any]](), []
        for tile, file in enumerate(inputs.files):
            out = self._outputs.path_for(tile) if inputs is self._inputs else None
            columns = self._context.columns
            for reader in chunk_files.readers(file, columns, steps.with_fields, self._scratch):
                tasks.append(partial(_read, reader, steps, out, tile, folder / str(len(tasks))))
                subjects.append(file.name)
        found = chain.from_iterable(self._scratch.run(name, "reading", tasks, subjects))
        chunks, counts = zip(*found, strict=True)
        return chunk_files.from_json(chunks), list(counts)

    def _step(self, index: int, chunks: list[Chunk]) -> tuple[Facts, list[Any]]:
        """The job's facts, and for each chunk what `_apply` returns."""
        job, scratch = self._steps.jobs[index], self._scratch
        facts: Facts = {}
        *first_rows, rows = accumulate((chunk.rows for chunk in chunks), initial=0)
        values: Sequence[Callable[[], Values]] = [dict] * len(chunks)
        if isinstance(job, SpatialJob) and rows:
            measure = partial(self._across, index, job, chunks)
            facts, version = scratch.once(f"values{index}", measure)
            fetch = StoredValues(Partition(scratch.folder(f"parts{index}")), version).of_chunk
            values = [
                partial(fetch, number, first, chunk.rows, job.no_value)
                for number, (chunk, first) in enumerate(zip(chunks, first_rows, strict=True))
            ]
        elif isinstance(job, SpatialJob):
            none = Steps.values_of_no_points(job, _heads(chunks), self._context)
            facts, values = job.facts(none), [partial(dict, none)] * len(chunks)
        folders = scratch.folder(f"chunks{index}"), scratch.folder(f"removed{index}")
        tasks = []
        for chunk, of_chunk in zip(chunks, values, strict=True):
            out = self._outputs.path_for(chunk.tile)
            tasks.append(partial(_apply, self._steps, index, chunk, of_chunk, out, *folders))
        used_up = [chunk.path for chunk in chunks if rows]
        return facts, scratch.run(f"apply{index}", "collecting the results", tasks, used_up=used_up)

    def _across(self, index: int, job: SpatialJob, chunks: list[Chunk]) -> tuple[Facts, int]:
        """Measure the parts. Returns the job's facts, and the version of the values' files."""
        scratch, context = self._scratch, self._context
        inputs, whole = context.reference_of(job), None
        if inputs and job.needs_whole_reference(inputs):
            path = scratch.folder(f"reference{index}") / "whole.npz"
            whole = WholeReference.saved(path, Subject(job.read_reference(inputs), None))
        selection, clouds = job.reference_selection(), {"": chunks}
        to_read = {"reference": None if whole else inputs, "among": context.among_of(job)}
        for name, other in to_read.items():
            if other:
                steps = Steps([Select(selection)] if selection else [], False, False)
                clouds[f"{name}-"], _ = self._read(f"{name}{index}", other, steps)
        for some in clouds.values():
            require_points(sum(chunk.finite for chunk in some), sum(chunk.rows for chunk in some))

        heads = [head for some in clouds.values() for head in _heads(some)]
        heads += inputs.heads(with_fields=False) if inputs and whole else []
        frame = self._frame(index, job, heads, clouds.get("reference-", chunks))
        parted = {
            name: divide(scratch, f"{name}parts{index}", some, frame, _dtype(_heads(some)))
            for name, some in clouds.items()
        }
        among = None if job.among_paths() is None else parted.get("among-", parted[""])
        others = parted.get("reference-", whole), among
        parts = ClusterParts(scratch, parted[""], *others, frame, context.device)
        return job.across(parts), parts.values.version

    def _frame(self, index: int, job: SpatialJob, heads: list[Cloud], chunks: list[Chunk]) -> Frame:
        """The frame that `Subject.frame` would give for the whole cloud."""
        system, tree = common_system((one.name, one.system) for one in heads), self._inputs.tree
        *first_rows, rows = accumulate((chunk.rows for chunk in chunks), initial=0)
        if metric_for(system, np.zeros((1, 3))):
            tasks = [
                partial(_sample, *own, sample_step(rows))
                for own in zip(chunks, first_rows, strict=True)
            ]
            regular, first_finite = map(np.concatenate, zip(*self._scratch.ask(tasks), strict=True))
            sample = regular if np.isfinite(regular).all(axis=1).any() else first_finite
            if metric := metric_for(system, sample):
                rotation = metric.rotation_to_level(sample) if job.uses_cells else None
                return Frame(metric, rotation, None)
        return Frame(None, None, tree.cube if tree and not index else None)

    def _write(self, name: str, to: Destination, chunks: list[Chunk]) -> list[str]:
        """Write the chunks to a file or a folder. Returns the names of what could not be held."""
        if not to.is_folder:
            schema = None if self._outputs.merges else Schema(_heads(chunks))
            return self._write_here(name, to.targets[0], Loaded(chunks, schema))
        by_tile: list[list[Chunk]] = [[] for _ in to.targets]
        for chunk in chunks:
            by_tile[chunk.tile].append(chunk)
        left_out, tasks, paths = list[str](), [], list[str]()
        for tile, (target, own) in enumerate(zip(to.targets, by_tile, strict=True)):
            is_large = sum(chunk.rows for chunk in own) > self._scratch.most_points
            if is_large and output_format(target.path) == "copc":
                left_out += self._write_here(f"{name}-{tile}", target, Loaded(own))
                continue
            paths.append(os.path.abspath(target.path))  # noqa: PTH100
            absolute = target._replace(path=paths[-1])
            tasks.append(partial(Outputs(None, {}, {}).write, absolute, Loaded(own)))

        def is_missing(task: int) -> bool:
            return not Path(paths[task]).exists()

        found = self._scratch.run(name, "writing", tasks, paths, is_stale=is_missing)
        return list(dict.fromkeys([*left_out, *chain.from_iterable(found)]))

    def _write_here(self, name: str, target: Target, chunks: Loaded) -> list[str]:
        if output_format(target.path) != "copc":
            with progress.task(f"writing {target.path}"):
                return self._outputs.write(target, chunks)
        from octree_cli.jobs.tiled import copc

        with self._outputs.file(target) as file:
            return copc.write(file, target, chunks, self._scratch, name)


def _heads(chunks: list[Chunk]) -> list[Cloud]:
    """An empty cloud with the fields of each input."""
    return [chunk.load().emptied() for chunk in {chunk.tile: chunk for chunk in chunks}.values()]


def _dtype(heads: list[Cloud]) -> np.dtype[Any]:
    return np.result_type(*{head.points.dtype for head in heads})


def _read(reader: Reader, steps: Steps, out: str | None, tile: int, stem: Path) -> list[Any]:
    """Read, apply the streamed jobs and save. Returns each chunk with its counts."""
    found = list[Any]()
    for cloud in reader():
        cloud, counts = steps.take_in(cloud, out)
        path = stem.with_name(f"{stem.name}-{len(found)}.npz")
        chunk = chunk_files.save(path, tile, steps.handed_to(steps.streamed, cloud, out))
        found.append((chunk, counts))
    return found


def _sample(chunk: Chunk, first_row: int, step: int) -> tuple[Any, Any]:
    """The chunk's share of every `step`-th row of the whole, and one finite point as a fallback."""
    points = chunk.load().measured_points()
    finite = points[np.isfinite(points).all(axis=1)]
    return np.array(points[-first_row % step :: step]), finite[:1].copy()


def _apply(
    steps: Steps,
    index: int,
    chunk: Chunk,
    values: Callable[[], Values],
    out: str | None,
    kept: Path,
    removed: Path,
) -> tuple[Any, ...]:
    """The next chunk, any chunk for the side output, and what was done."""
    outcome, name = steps.apply(index, chunk.load(), values()), Path(chunk.path).name
    cloud, side = steps.handed_to(index + 1, outcome.cloud, out), outcome.removed
    return (
        chunk_files.save(kept / name, chunk.tile, cloud),
        None if side is None else chunk_files.save(removed / name, chunk.tile, side),
        done_by(outcome, chunk.rows),
    )
