"""What a job is. The command, `octree run` and the Python function all use this one definition.

A job is a frozen dataclass of its options, which it checks in `__post_init__`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.crs import ReferenceSystem
from octree_cli.cloud.fields import Fields
from octree_cli.jobs.inputs import Inputs
from octree_cli.jobs.subject import Subject
from octree_cli.tree.arrays import Tree


class Report(NamedTuple):
    facts: Mapping[str, Any] = {}  # for the summary
    notes: Sequence[str] = ()
    has_passed: bool = True  # False if the job is also a test, which the cloud failed


class Outcome(NamedTuple):
    cloud: Cloud
    report: Report = Report()
    side_outputs: Mapping[str, Cloud] = {}  # by path


@dataclass
class Context:
    """What the jobs of one command share."""

    device: str = "auto"
    columns: str | None = None
    scalar_prefix: bool = False
    tree: Tree | None = None  # if the cloud at hand is all the points of this tree
    _opened: dict[str, Inputs] = field(default_factory=dict)

    def subject(self, cloud: Cloud, queries: Cloud | None = None) -> Subject:
        """The points to compute on. A tree of them saves sorting them."""
        return Subject(self.tree or cloud, self.device, queries)

    def open(self, path: str) -> Inputs:
        """Another input. It is opened once, since a pipe cannot be read twice."""
        if path not in self._opened:
            self._opened[path] = Inputs([path], self.columns)
        return self._opened[path]


class Job(ABC):
    @abstractmethod
    def apply(self, cloud: Cloud, context: Context) -> Outcome:
        """Do the job. On a cloud of no points it is quick, and gives the same fields and errors."""

    def check(self, heads: Sequence[Cloud]) -> None:  # noqa: B027
        """Raise an error if the job cannot work on files with these fields."""

    def other_inputs(self) -> list[str]:
        return []

    def side_outputs(self) -> list[str]:
        return []


class PointwiseJob(Job):
    """A job that treats each point on its own, so that a file can pass through it in chunks."""

    @abstractmethod
    def transform(self, chunk: Cloud) -> Cloud: ...

    @abstractmethod
    def report(self, rows_before: int, rows_after: int) -> Report: ...

    def region(self, system: ReferenceSystem | None) -> NDArray[np.float64] | None:
        """The corners of a box outside which no point is kept, if there is one."""
        return None

    def apply(self, cloud: Cloud, context: Context) -> Outcome:
        result = self.transform(cloud)
        return Outcome(result, self.report(len(cloud), len(result)))


def kept_and_removed(rows_before: int, rows_after: int) -> dict[str, int]:
    return {"kept": rows_after, "removed": rows_before - rows_after}


def adding(cloud: Cloud, fields: Fields, report: Report) -> Outcome:
    """The outcome of a job that adds fields, with a note if they replace some."""
    replaced = [name for name in fields if name in cloud.fields]
    notes = [f"new values replace the source's {', '.join(replaced)}"] if replaced else []
    return Outcome(cloud.with_fields(fields), report._replace(notes=[*notes, *report.notes]))
