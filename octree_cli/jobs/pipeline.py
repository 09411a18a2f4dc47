"""Runs jobs in this process, with one read of the inputs and one write of each output.

If all jobs are pointwise, chunks go straight to the writer, in bounded memory.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.formats.reading import CloudFile
from octree_cli.cloud.formats.writing import left_out_note
from octree_cli.cloud.merging import concatenated, merged, merged_points
from octree_cli.jobs.inputs import Inputs, TreeFile
from octree_cli.jobs.job import Facts, Job, Report, SpatialJob
from octree_cli.jobs.outputs import Destination, Outputs
from octree_cli.jobs.pieces import Values
from octree_cli.jobs.steps import Context, Result, Steps, done_by
from octree_cli.jobs.subject import Subject
from octree_cli.runtime import progress
from octree_cli.runtime.overlap import for_each_file
from octree_cli.space.bounds import host_bounds


class _Tile:
    """The files that make one output. It yields their chunks after the streamed jobs."""

    def __init__(
        self, files: Sequence[CloudFile | TreeFile], steps: Steps, out: str | None
    ) -> None:
        self._files, self._steps, self._out = files, steps, out
        self.counts: list[list[int]] = []

    def __iter__(self) -> Iterator[Cloud]:
        self.counts, first = [], self._steps.first_pointwise()
        for file in self._files:
            # Some files can be read in part. Their other rows are only counted.
            part = first and file.within(first.region, self._steps.with_fields)
            for chunk in part.chunks if part else file.chunks(self._steps.with_fields):
                chunk, counts = self._steps.take_in(chunk, self._out)
                self.counts.append(counts)
                yield chunk
            if part:
                self.counts.append([*part.unread, *[0] * self._steps.streamed])

    def read(self) -> Cloud:
        if self._steps.streamed:
            return concatenated(list(self))
        cloud = merged([file.read(self._steps.with_fields) for file in self._files])
        self.counts = [[host_bounds(cloud.measured_points()).finite, len(cloud)]]
        return cloud


class Pipeline:
    def __init__(
        self, inputs: Inputs, jobs: Sequence[Job], outputs: Outputs, context: Context
    ) -> None:
        self._inputs, self._outputs, self._context = inputs, outputs, context
        self._steps = Steps(jobs, outputs.merges, outputs.main is not None)
        groups = [inputs.files] if outputs.merges else [[file] for file in inputs.files]
        self._tiles = [_Tile(own, self._steps, outputs.path_for(i)) for i, own in enumerate(groups)]
        self._names = [own[0].name for own in groups]
        self._notes: list[str] = []

    def run(self) -> Result:
        steps, out = self._steps, self._outputs.main
        if steps.streamed or len(steps.jobs) > 1:
            heads = self._inputs.heads(steps.with_fields)
            self._notes += steps.rehearse(heads, self._inputs.name, self._context)
        kept, reports = None, []
        if out and not steps.later:
            self._write(out, self._tiles)
        else:
            clouds = for_each_file("reading", lambda i: self._tiles[i].read(), self._names)
            self._notes += clouds[0].origin.notes
            reports = [self._apply(index, clouds) for index in steps.later]
            kept = sum(map(len, clouds))
            if out:
                self._write(out, clouds)
        counts = chain.from_iterable(tile.counts for tile in self._tiles)
        return steps.result(counts, kept, reports, self._notes)

    def _apply(self, index: int, clouds: list[Cloud]) -> Report:
        """Replaces the clouds by the job's results."""
        steps, job, done, removed = self._steps, self._steps.jobs[index], [], []
        with steps.naming_inputs(index, self._inputs.name), progress.task("working"):
            for tile, cloud in enumerate(clouds):
                clouds[tile] = steps.handed_to(index, cloud, self._outputs.path_for(tile))
            values, facts = (
                self._values(index, job, clouds) if isinstance(job, SpatialJob) else ({}, {})
            )
            for tile, (start, stop) in enumerate(pairwise([0, *accumulate(map(len, clouds))])):
                own = {name: array[start:stop] for name, array in values.items()}
                outcome = steps.apply(index, clouds[tile], own)
                done.append(done_by(outcome, stop - start))
                removed += [] if outcome.removed is None else [outcome.removed]
                clouds[tile] = outcome.cloud
        if (path := job.side_output()) is not None:
            side = self._outputs.by_name[path]
            self._write(side, removed if side.is_folder else [merged(removed)])
        return steps.report(index, done, facts)

    def _values(self, index: int, job: SpatialJob, clouds: list[Cloud]) -> tuple[Values, Facts]:
        context, inputs = self._context, self._context.reference_of(job)
        if not any(map(len, clouds)):
            values = Steps.values_of_no_points(job, clouds, context)
            return values, job.facts(values)
        tree = None if index else self._inputs.tree  # it saves sorting the points
        whole = tree or merged_points(clouds)
        reference = Subject(job.read_reference(inputs), context.device, whole) if inputs else None
        subject = Subject(whole, context.device)
        if among := context.among_of(job):
            subject.among = Subject(job.read_reference(among), context.device, whole)
        values = job.values(subject, reference)
        return values, job.facts(values)

    def _write(self, to: Destination, tiles: Sequence[Cloud | _Tile]) -> None:
        def write(tile: int) -> list[str]:
            return self._outputs.write(to.targets[tile], tiles[tile])

        left_out = for_each_file("writing", write, self._names[: len(tiles)])
        self._notes += left_out_note(to.name, list(dict.fromkeys(chain.from_iterable(left_out))))
