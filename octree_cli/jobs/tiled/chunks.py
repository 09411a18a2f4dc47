"""The survey as scratch files of consecutive rows, so that each input is decoded only once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from octree_cli.cloud import storage
from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.crs import ReferenceSystem
from octree_cli.cloud.formats.reading import CloudFile
from octree_cli.cloud.formats.source import Part
from octree_cli.cloud.merging import Schema
from octree_cli.jobs.inputs import TreeFile
from octree_cli.jobs.tiled.scratch import Scratch
from octree_cli.runtime import parallel
from octree_cli.runtime.errors import naming
from octree_cli.space.bounds import host_bounds
from octree_cli.survey import files
from octree_cli.survey.stages import file_parts
from octree_cli.tree.check import verify_rows

Reader = Callable[[], Iterable[Cloud]]


class Chunk(NamedTuple):
    """A scratch file of consecutive rows. It is plain data, so that a resumed run can reload it."""

    path: str
    tile: int  # the number of its input
    rows: int
    finite: int

    def load(self) -> Cloud:
        """The cloud, whose arrays are mapped and so read-only."""
        arrays = files.every_array(Path(self.path))
        origin, layout, facts = storage.described(arrays)
        fields = {name: arrays[f"field_{place}"] for place, name in enumerate(facts["unpacked"])}
        system = facts["system"] and ReferenceSystem.from_json(facts["system"])
        cloud = Cloud(arrays["points"], crs=system)
        cloud = cloud.replaced(unpacked=storage.from_columns(fields), origin=origin)
        if layout:
            from octree_cli.cloud.las.points import LasPoints

            cloud.las = LasPoints(layout, arrays["las"])
        return cloud.with_origin(name=facts["file"])


def save(path: Path, tile: int, cloud: Cloud) -> Chunk:
    columns = storage.columns(cloud, list(cloud.unpacked)).values()
    arrays = {"points": cloud.points, **{f"field_{i}": own for i, own in enumerate(columns)}}
    arrays |= {"las": cloud.las.rows} if cloud.las else {}
    more = {"system": cloud.system and astuple(cloud.system), "file": cloud.name}
    files.save(path, arrays | storage.description(storage.portable(cloud.emptied()), **more))
    return Chunk(str(path), tile, len(cloud), host_bounds(cloud.measured_points()).finite)


def from_json(values: Iterable[Sequence[Any]]) -> list[Chunk]:
    return [Chunk(*own) for own in values]


@dataclass(frozen=True)
class Loaded:
    """Chunks for a writer, which may ask for them twice. Those of several inputs need a schema."""

    chunks: Sequence[Chunk]
    schema: Schema | None = None

    def __iter__(self) -> Iterator[Cloud]:
        for chunk in self.chunks:
            yield self.schema.conform(chunk.load()) if self.schema else chunk.load()


def readers(
    file: CloudFile | TreeFile, columns: str | None, with_fields: bool, scratch: Scratch
) -> list[Reader]:
    """Tasks that each yield some of a file's rows, in chunks."""
    path, rows = str(Path(file.name).absolute()), scratch.task_points
    if isinstance(file, CloudFile):
        parts = file_parts(Path(path).stat().st_size, rows)
        return [partial(_of_cloud, path, columns, with_fields, part) for part in parts]
    stretches = parallel.blocks(len(file.tree.points), rows)
    low, high = np.array(scratch.ask([partial(_row_range, path, own) for own in stretches])).T
    tasks = list[Reader]()
    for block in parallel.blocks(file.tree.input_rows, rows):
        holding = [stretches[i] for i in np.flatnonzero((low < block.stop) & (high >= block.start))]
        tasks.append(partial(_of_tree, path, range(block.start, block.stop), holding, with_fields))
    return tasks


def _of_cloud(path: str, columns: str | None, with_fields: bool, part: Part) -> Iterable[Cloud]:
    return CloudFile(path, columns).chunks(with_fields, part)


def _row_range(path: str, stretch: slice) -> tuple[int, int]:
    """The least and the greatest input row in a stretch of a tree's points."""
    tree = TreeFile(path).tree
    with naming(path):
        verify_rows(tree, rows := tree.point_index[stretch])
    return int(rows.min()), int(rows.max())


def _of_tree(path: str, rows: range, stretches: list[slice], with_fields: bool) -> Iterable[Cloud]:
    return [TreeFile(path).rows(rows, stretches, with_fields)]
