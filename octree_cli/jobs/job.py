"""What a job is. The command, `octree run`, tiled runs and Python all use this one definition.

A job is a frozen dataclass of its options, which it checks in `__post_init__`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.crs import ReferenceSystem
from octree_cli.cloud.mesh import Mesh
from octree_cli.cloud.selection import EVERY_POINT, Selection
from octree_cli.engines import effort
from octree_cli.jobs.inputs import Inputs
from octree_cli.jobs.pieces import Piece, Pieces, Values
from octree_cli.jobs.subject import Frame, Subject
from octree_cli.tree.arrays import Tree

Facts = Mapping[str, Any]  # for the summary
Measure = Callable[[Subject, Subject | None], Values]  # of some points, and of any reference


class Report(NamedTuple):
    facts: Mapping[str, Any] = {}
    notes: Sequence[str] = ()
    has_passed: bool = True  # False if the job is also a test, which the cloud failed


class Outcome(NamedTuple):
    """Of a job on a cloud, or on some of its rows."""

    cloud: Cloud
    counts: Mapping[str, int] = {}  # which add up over the rows
    notes: Sequence[str] = ()
    removed: Cloud | None = None  # for the job's side output


class Surroundings(NamedTuple):
    """What a point's values depend on: the points within `radius`, or else its `nearest`."""

    radius: float | None = None
    nearest: int = 0
    ties: int = 0  # more points, if they are as near as the last


class Parts(Pieces, Protocol):
    """A cloud that is divided in space, so that each part fits in a worker's memory."""

    frame: Frame

    def measure(self, values: Measure, needed: Surroundings, linked: str | None = None) -> None:
        """Give each point the values that it would get in the whole cloud."""

    def links(self) -> list[NDArray[np.int64]]:
        """The `linked` value that each part gave to points of others.

        A part has a row for each different case: that value, the point's own part, and its value.
        """

    def revise(self, revisions: Sequence[Callable[[Piece], Values]]) -> None:
        """Replace the values, by a function for each part."""

    def references(self) -> tuple[Pieces, Pieces]:
        """The points that the parts lie `among`, and those of the reference."""

    def __len__(self) -> int: ...


class Job:
    def check(self, heads: Sequence[Cloud]) -> None:
        """Raise an error if the job cannot work on files with these fields."""

    def effort(self) -> int:
        """For each point, in the units of `engines.effort`."""
        return 0

    def reference_path(self) -> str | None:
        """A second input, against which the points are measured."""
        return None

    def among_paths(self) -> tuple[str, ...] | None:
        """For a job that needs, beside its reference, the cloud around each of its own points.

        That is the job's own cloud if there are no paths. See `Subject.among`.
        """
        return None

    def reference_selection(self) -> Selection:
        """Which points of these other inputs count."""
        return EVERY_POINT

    def require_divisible(self) -> None:
        """Raise an error if the job cannot work on a cloud in parts."""

    def side_output(self) -> str | None:
        return None


class PointwiseJob(Job, ABC):
    """A job that treats each point on its own, so that a file can pass through it in chunks."""

    @abstractmethod
    def transform(self, chunk: Cloud) -> Cloud: ...

    @abstractmethod
    def report(self, rows_before: int, rows_after: int) -> Report: ...

    def region(self, system: ReferenceSystem | None) -> NDArray[np.float64] | None:
        """The corners of a box outside which no point is kept, if there is one."""
        return None


class SpatialJob(Job, ABC):
    """A job that finds values for each point from those around it, and then applies them."""

    uses_cells: ClassVar[bool] = False  # and so needs z up; see `Subject.work`
    no_value: ClassVar[int] = 0  # for a row that is not finite, in a type without NaN

    def effort(self) -> int:
        return effort.SEARCH

    @abstractmethod
    def values(self, subject: Subject, reference: Subject | None) -> Values:
        """For each row. Of no points, it is quick and gives the same names and types."""

    def needs_whole_reference(self, inputs: Inputs) -> bool:
        """Whether it needs more of the reference than the points around each of its own."""
        return False

    def read_reference(self, inputs: Inputs) -> Tree | Cloud | Mesh:
        return inputs.tree_or_cloud(self.reference_selection())

    def facts(self, values: Values) -> Facts:
        """Those about all the values that are not sums."""
        return {}

    @abstractmethod
    def across(self, parts: Parts) -> Facts:
        """Give the parts their `values`, and return the `facts`."""

    @abstractmethod
    def finish(self, cloud: Cloud, values: Values) -> Outcome:
        """Apply the values to any rows of the cloud."""

    def report(self, facts: Facts, rows: int) -> Report:
        """From the `facts` and the outcomes' counts, for a cloud that had so many rows."""
        return Report(facts)


def kept_and_removed(rows_before: int, rows_after: int) -> dict[str, int]:
    return {"kept": rows_after, "removed": rows_before - rows_after}


def adding(cloud: Cloud, fields: Values, **counts: Any) -> Outcome:
    """The outcome of a job that adds fields, with a note if they replace some."""
    replaced = [name for name in fields if name in cloud.fields]
    notes = [f"new values replace the source's {', '.join(replaced)}"] if replaced else []
    return Outcome(cloud.with_fields(fields), {n: int(c) for n, c in counts.items()}, notes)
