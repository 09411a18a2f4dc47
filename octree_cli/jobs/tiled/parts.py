"""The `Parts` that a job works across: a partition, and a file of values for each part."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from octree_cli.engines import choice
from octree_cli.jobs.job import Measure, Surroundings
from octree_cli.jobs.pieces import Piece, Pieces, Values
from octree_cli.jobs.subject import Frame, Subject
from octree_cli.jobs.tiled.halos import HALO, Measuring
from octree_cli.jobs.tiled.partition import Partition
from octree_cli.jobs.tiled.scratch import Scratch
from octree_cli.survey import files


@dataclass(frozen=True)
class StoredValues:
    partition: Partition
    version: int = 0  # 0 before there are any

    def path(self, part: int) -> Path:
        return self.partition.folder / f"values-{self.version}-{part}.npz"

    def of_part(self, part: int) -> Values:
        values = files.every_array(self.path(part)) if self.version else {}
        return {name: array for name, array in values.items() if name != HALO}

    def piece(self, part: int) -> Piece:
        points = self.partition.points_of(part)
        return Piece(points.cartesian, points.rows, self.of_part(part))

    def of_chunk(self, chunk: int, first_row: int, rows: int, no_value: int) -> Values:
        """The values of a chunk's rows, gathered from the parts. Rows in no part get a filler."""
        stretches, values = self.partition.stretches, Values()
        for name, array in self.of_part(0).items():
            filler = math.nan if array.dtype.kind == "f" else no_value
            values[name] = np.full((rows, *array.shape[1:]), filler, array.dtype)
        is_earlier = stretches["chunk"] < chunk
        for stretch in stretches[stretches["chunk"] == chunk]:
            earlier = stretches[is_earlier & (stretches["part"] == stretch["part"])]
            start = (earlier["stop"] - earlier["start"]).sum()
            own = self.partition.read(stretch).rows
            for name, array in self.of_part(int(stretch["part"])).items():
                values[name][own - first_row] = array[start : start + len(own)]
        return values


class WholeReference(NamedTuple):
    """A reference with faces or normals. It is not divided, and each task reads all of it."""

    path: Path

    @classmethod
    def saved(cls, path: Path, reference: Subject) -> Self:
        points, faces, normals = reference.in_input_order(), reference.faces, reference.normals
        arrays = {"points": points, "faces": faces, "normals": normals}
        files.save(path, {name: array for name, array in arrays.items() if array is not None})
        return cls(path)

    def measure(self, values: Measure, subject: Subject, _: Subject | None) -> Values:
        arrays = files.every_array(self.path)
        reference = Subject.in_frame(arrays["points"], subject.device, subject.frame)
        reference.faces, reference.normals = arrays.get("faces"), arrays.get("normals")
        return values(subject, reference)


class ClusterParts:
    def __init__(
        self,
        scratch: Scratch,
        own: Partition,
        reference: Partition | WholeReference | None,
        among: Partition | None,
        frame: Frame,
        device: str,
    ) -> None:
        self._scratch, self._reference, self._device = scratch, reference, device
        self.frame, self.bounds, self.values = frame, own.bounds, StoredValues(own)
        self._among, self._linked = among, ""

    def __len__(self) -> int:
        return len(self.values.partition)

    def each[Summary](self, summarise: Callable[[Piece], Summary]) -> list[Summary]:
        tasks = [partial(_summary, summarise, self.values, part) for part in range(len(self))]
        return self._scratch.ask(tasks)

    def measure(self, values: Measure, needed: Surroundings, linked: str | None = None) -> None:
        own = self.values.partition
        new = self._next_values()
        self._linked = linked or ""
        reference = self._reference
        if isinstance(reference, WholeReference):
            values, needed, reference = partial(reference.measure, values), Surroundings(0.0), None
        how = values, needed, self.frame, self._device, self._scratch.most_points
        save = Measuring(own, reference, self._among, *how).save
        tasks = [partial(save, part, linked, new.path(part)) for part in range(len(self))]
        choice.note_used(self._run("measuring", tasks, new))

    def references(self) -> tuple[Pieces, Pieces]:
        assert self._among and isinstance(self._reference, Partition)
        among = ClusterParts(self._scratch, self._among, None, None, self.frame, self._device)
        reference = ClusterParts(
            self._scratch, self._reference, None, None, self.frame, self._device
        )
        return among, reference

    def links(self) -> list[NDArray[np.int64]]:
        tasks = [partial(_links, self.values, self._linked, part) for part in range(len(self))]
        return self._scratch.ask(tasks)

    def revise(self, revisions: Sequence[Callable[[Piece], Values]]) -> None:
        new = self._next_values()
        tasks = [
            partial(_revise, own, self.values, new, part) for part, own in enumerate(revisions)
        ]
        self._run("applying the statistics of the whole", tasks, new)

    def _next_values(self) -> StoredValues:
        return StoredValues(self.values.partition, self.values.version + 1)

    def _run(
        self, label: str, tasks: Sequence[Callable[[], object]], new: StoredValues
    ) -> list[str]:
        self.values = new
        return self._scratch.run(f"{new.partition.folder.name}-values{new.version}", label, tasks)


def _summary[Summary](
    summarise: Callable[[Piece], Summary], values: StoredValues, part: int
) -> Summary:
    return summarise(values.piece(part))


def _revise(
    revision: Callable[[Piece], Values], old: StoredValues, new: StoredValues, part: int
) -> None:
    files.save(new.path(part), revision(old.piece(part)))


def _links(values: StoredValues, name: str, part: int) -> NDArray[np.int64]:
    """For a part's halo, the distinct rows that `Parts.links` describes."""
    (halo,) = files.mapped(values.path(part), HALO)
    links = [np.zeros((0, 3), np.int64)]
    for other in np.unique(halo[:, 1]).tolist():
        rows, parts, given = halo[halo[:, 1] == other].T
        theirs = values.piece(other)
        their_values = theirs.values[name][theirs.rows.searchsorted(rows)]
        links.append(np.column_stack([given, parts, their_values]))
    return np.unique(np.concatenate(links), axis=0)
