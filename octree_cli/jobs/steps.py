"""The jobs of one command, as they apply to any rows: a cloud, a tile or a chunk of one."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, NamedTuple, cast

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.crs import common_system
from octree_cli.cloud.formats.paths import display_name, output_format
from octree_cli.cloud.merging import Schema, merged
from octree_cli.jobs.inputs import Inputs
from octree_cli.jobs.job import Facts, Job, Outcome, PointwiseJob, Report, SpatialJob
from octree_cli.jobs.pieces import Values
from octree_cli.jobs.select import Select
from octree_cli.jobs.subject import Subject
from octree_cli.runtime.errors import naming
from octree_cli.space.bounds import host_bounds

# What a job did to some rows, as plain data: their number before and after, its counts, its notes.
Done = tuple[int, int, dict[str, int], list[str]]


@dataclass
class Context:
    """What the jobs of one command share."""

    device: str = "auto"
    columns: str | None = None
    _opened: dict[tuple[str, ...], Inputs] = field(default_factory=dict)

    def reference_of(self, job: Job) -> Inputs | None:
        return None if (path := job.reference_path()) is None else self._inputs((path,))

    def among_of(self, job: Job) -> Inputs | None:
        return self._inputs(paths) if (paths := job.among_paths()) else None

    def _inputs(self, paths: tuple[str, ...]) -> Inputs:
        """The inputs at these paths. They are opened once, since a pipe cannot be read twice."""
        if paths not in self._opened:
            self._opened[paths] = Inputs(paths, self.columns)
        return self._opened[paths]


class Result(NamedTuple):
    points: int  # the inputs' finite points
    dropped: int  # their other rows
    kept: int  # the rows that the last job leaves
    reports: list[Report]  # one for each job
    notes: list[str]  # about the inputs and the outputs


class Steps:
    """A command's jobs. The pointwise ones at the start are streamed: applied to chunks as read."""

    def __init__(self, jobs: Sequence[Job], merges: bool, has_output: bool) -> None:
        """`merges` is False if each input has an output of its own, and so keeps its own fields."""
        self.jobs, self._merges = jobs, merges
        self.streamed = len(list(takewhile(lambda job: isinstance(job, PointwiseJob), jobs)))
        self._first_step = 1 + len(list(takewhile(lambda job: isinstance(job, Select), jobs)))
        # A pointwise first step sees each file on its own, so that it can reproject each.
        self._merge_after = min(self._first_step, self.streamed)
        self._schema: Schema | None = None
        self.with_fields = has_output or any(isinstance(j, Select) or j.side_output() for j in jobs)

    @property
    def later(self) -> range:
        return range(self.streamed, len(self.jobs))

    def first_pointwise(self) -> PointwiseJob | None:
        """The first job that is no selection, if it is streamed."""
        job = self.jobs[self._first_step - 1] if self._first_step <= self.streamed else None
        return cast(PointwiseJob | None, job)

    def rehearse(self, heads: list[Cloud], name: str, context: Context) -> list[str]:
        """Run all jobs on no points, so that they raise their errors before any work.

        This also finds the schema in which several files merge, and returns its notes.
        """
        for index in range(self._merge_after):
            self.jobs[index].check(heads)
            for place, head in enumerate(heads):
                with naming(head.origin.name):
                    heads[place] = self.apply(index, head).cloud
        if self._merges and len(heads) > 1:
            self._schema, heads = Schema(heads), [merged(heads)]
        for index in range(self._merge_after, len(self.jobs)):
            job, values = self.jobs[index], Values()
            with self.naming_inputs(index, name):
                job.check(heads)
                if isinstance(job, SpatialJob):
                    values = self.values_of_no_points(job, heads, context)
                heads = [self.apply(index, head, values).cloud for head in heads]
        return list(heads[0].origin.notes)

    @staticmethod
    def values_of_no_points(job: SpatialJob, heads: list[Cloud], context: Context) -> Values:
        inputs = context.reference_of(job)
        others = inputs.heads(with_fields=False) if inputs else []
        around = among.heads(with_fields=False) if (among := context.among_of(job)) else []
        common_system((one.name, one.system) for one in (*heads, *others, *around))
        reference = Subject(others[0], context.device) if others else None
        return job.values(Subject(heads[0], context.device), reference)

    def take_in(self, chunk: Cloud, out: str | None) -> tuple[Cloud, list[int]]:
        """The chunk after the streamed jobs; its finite points, and its rows at each step."""
        counts = [host_bounds(chunk.measured_points()).finite, len(chunk)]
        with naming(chunk.origin.name):
            for index in range(self.streamed + 1):
                if index == self._merge_after and self._schema:
                    chunk = self._schema.conform(chunk)
                if index < self.streamed:
                    chunk = self.apply(index, self.handed_to(index, chunk, out)).cloud
                    counts.append(len(chunk))
        return chunk, counts

    def handed_to(self, index: int, cloud: Cloud, out: str | None) -> Cloud:
        """The cloud as job `index` gets it: for a LAS output, with its points snapped to the grid.

        Separate commands would hand on a LAS file, and one run must give the same result.
        """
        writes_las = out is not None and output_format(out) in ("las", "copc")
        if not (self._first_step <= index < len(self.jobs) and cloud.las and writes_las):
            return cloud
        from octree_cli.cloud.las import grid

        layout = cloud.las.layout
        points, error = grid.snapped(cloud.points, layout.scales, layout.offsets)
        return cloud.replaced(points=points).with_left_out(*grid.rounding_loss(error))

    def apply(self, index: int, cloud: Cloud, values: Values | None = None) -> Outcome:
        if isinstance(job := self.jobs[index], SpatialJob):
            return job.finish(cloud, values or {})
        return Outcome(cast(PointwiseJob, job).transform(cloud))

    def report(self, index: int, done: Iterable[Done], facts: Facts) -> Report:
        before, after, counts, notes = zip(*done, strict=True)
        if isinstance(job := self.jobs[index], PointwiseJob):
            return job.report(sum(before), sum(after))
        totals = Counter[str]()
        for own in counts:
            totals.update(own)
        report = cast(SpatialJob, job).report({**facts, **totals}, sum(before))
        own_notes = dict.fromkeys(note for some in notes for note in some)
        return report._replace(notes=[*own_notes, *report.notes])

    def result(
        self, counts: Iterable[Any], kept: int | None, later: list[Report], notes: list[str]
    ) -> Result:
        """The run's result. `counts` are from `take_in`; `kept` is None if all jobs stream."""
        finite, *rows = map(sum, zip(*counts, strict=True))
        streamed = [
            self.report(i, [(rows[i], rows[i + 1], {}, [])], {}) for i in range(self.streamed)
        ]
        kept = rows[-1] if kept is None else kept
        return Result(finite, rows[0] - finite, kept, streamed + later, list(dict.fromkeys(notes)))

    def naming_inputs(self, index: int, name: str) -> AbstractContextManager[None]:
        reference = self.jobs[index].reference_path()
        return naming(name if reference is None else f"{name} and {display_name(reference)}")


def done_by(outcome: Outcome, rows_before: int) -> Done:
    return rows_before, len(outcome.cloud), dict(outcome.counts), list(outcome.notes)
