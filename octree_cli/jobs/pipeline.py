"""Runs jobs one after another, with one read of the inputs and one write of each output.

Pointwise jobs at the start work on chunks. If there are no others, the chunks go straight to the
writer, and memory does not grow with the inputs.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import takewhile
from typing import BinaryIO, NamedTuple, cast

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.formats.paths import Target, display_name, output_format
from octree_cli.cloud.formats.writing import left_out_note, write_chunks, write_cloud
from octree_cli.cloud.merging import Schema, concatenated, merged
from octree_cli.jobs.inputs import Inputs, TreeFile
from octree_cli.jobs.job import Context, Job, PointwiseJob, Report
from octree_cli.jobs.select import Select
from octree_cli.runtime import progress
from octree_cli.runtime.errors import naming
from octree_cli.space.bounds import host_bounds


class Result(NamedTuple):
    points: int  # the inputs' finite points
    dropped: int  # their other rows
    kept: int  # the rows that the last job leaves
    reports: list[Report]  # one for each job
    notes: list[str]  # about the inputs and the outputs


class Pipeline:
    def __init__(
        self, inputs: Inputs, jobs: Sequence[Job], out: str | None, context: Context
    ) -> None:
        self._inputs, self._jobs, self._out, self._context = inputs, jobs, out, context
        leading = takewhile(lambda job: isinstance(job, PointwiseJob), jobs)
        self._streamed = cast(list[PointwiseJob], list(leading))
        self._first_step = 1 + len(list(takewhile(lambda job: isinstance(job, Select), jobs)))
        # A pointwise first step sees each file on its own, so that it can reproject each.
        self._merge_after = min(self._first_step, len(self._streamed))
        self._with_fields = any(
            [out is not None, *(isinstance(job, Select) or job.side_outputs() for job in jobs)]
        )
        self._schema: Schema | None = None
        self._finite = 0
        self._rows: list[int] = []  # before each streamed job, and after the last

    def run(self, files: Mapping[str, BinaryIO]) -> Result:
        """`files` has the output and the jobs' side outputs, open, by their paths."""
        notes = self._rehearse() if self._streamed or len(self._jobs) > 1 else []
        if self._out is not None and len(self._streamed) == len(self._jobs):
            notes += self._write(files, self._out, self)
            return self._result(self._rows[-1], [], notes)

        cloud, reports = self._read(), []
        notes += cloud.origin.notes
        for index in range(len(self._streamed), len(self._jobs)):
            self._context.tree = None if index else self._inputs.tree
            with self._naming_inputs(self._jobs[index]), progress.task("working"):
                cloud = self._between_steps(cloud, index)
                cloud, report, side_outputs = self._jobs[index].apply(cloud, self._context)
            reports.append(report)
            for path, side in side_outputs.items():
                notes += self._write(files, path, side)
        if self._out is not None:
            notes += self._write(files, self._out, cloud)
        return self._result(len(cloud), reports, notes)

    def __iter__(self) -> Iterator[Cloud]:
        """The inputs' chunks after the streamed jobs. A writer may ask for them twice."""
        self._finite, self._rows = 0, [0] * (len(self._streamed) + 1)
        for chunk in self._source_chunks():
            with naming(chunk.origin.name):
                chunk = self._after(range(self._merge_after), chunk)
                chunk = self._schema.conform(chunk) if self._schema else chunk
                chunk = self._after(range(self._merge_after, len(self._streamed)), chunk)
            yield chunk

    def _write(
        self, files: Mapping[str, BinaryIO], path: str, points: "Cloud | Pipeline"
    ) -> list[str]:
        """Returns the note on what the file could not hold."""
        to = files[path], Target(path, self._context.scalar_prefix)
        left_out = (
            write_cloud(*to, points) if isinstance(points, Cloud) else write_chunks(*to, points)
        )
        return left_out_note(path, left_out)

    def _after(self, streamed_jobs: range, chunk: Cloud) -> Cloud:
        for index in streamed_jobs:
            chunk = self._streamed[index].transform(self._between_steps(chunk, index))
            self._rows[index + 1] += len(chunk)
        return chunk

    def _source_chunks(self) -> Iterator[Cloud]:
        first = next((job for job in self._streamed if not isinstance(job, Select)), None)
        for file in self._inputs.files:
            if (
                first
                and isinstance(file, TreeFile)
                and (region := first.region(file.tree.system)) is not None
            ):
                self._count(len(file.tree.points), file.tree.input_rows)
                yield file.within(region)
                continue
            for chunk in file.chunks(self._with_fields):
                self._count(host_bounds(chunk.measured_points()).finite, len(chunk))
                yield chunk

    def _read(self) -> Cloud:
        if self._streamed:
            return concatenated(list(self))
        cloud, self._rows = self._inputs.read(self._with_fields), [0]
        self._count(host_bounds(cloud.measured_points()).finite, len(cloud))
        return cloud

    def _rehearse(self) -> list[str]:
        """Run all jobs on no points, so that they raise their errors before any work.

        This also finds the schema in which the streamed chunks of several files merge.
        Returns the notes on that merge.
        """
        heads = self._inputs.heads(self._with_fields)
        for job in self._streamed[: self._merge_after]:
            job.check(heads)
            for index, head in enumerate(heads):
                with naming(head.origin.name):
                    heads[index] = job.transform(head)
        if self._streamed and len(heads) > 1:
            self._schema = Schema(heads)
        head = merged(heads)
        for later in self._jobs[self._merge_after :]:
            with self._naming_inputs(later):
                later.check([head])
                head = later.apply(head, self._context).cloud
        return list(head.origin.notes)

    def _between_steps(self, cloud: Cloud, next_job: int) -> Cloud:
        """Separate commands would hand on a LAS file, in which moved points lie on its grid."""
        writes_las = self._out is not None and output_format(self._out) == "las"
        if next_job < self._first_step or not (cloud.las and writes_las):
            return cloud
        from octree_cli.cloud.las import grid

        points, error = grid.snapped(
            cloud.points, cloud.las.layout.scales, cloud.las.layout.offsets
        )
        return cloud.replaced(points=points).with_left_out(*grid.rounding_loss(error))

    def _naming_inputs(self, job: Job) -> AbstractContextManager[None]:
        return naming(" and ".join([self._inputs.name, *map(display_name, job.other_inputs())]))

    def _count(self, finite: int, rows: int) -> None:
        self._finite += finite
        self._rows[0] += rows

    def _result(self, kept: int, later_reports: list[Report], notes: list[str]) -> Result:
        reports = [job.report(*self._rows[i : i + 2]) for i, job in enumerate(self._streamed)]
        dropped = self._rows[0] - self._finite
        return Result(
            self._finite, dropped, kept, reports + later_reports, list(dict.fromkeys(notes))
        )
