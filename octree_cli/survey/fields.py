"""The fields that a sharded build stores. They travel beside the points, from chunk to shard."""

from collections.abc import Sequence
from functools import reduce
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from octree_cli.cloud.cloud import Cloud, Origin
from octree_cli.cloud.formats.reading import CloudFile
from octree_cli.cloud.merging import Schema, merged
from octree_cli.cloud.ranges import merged_ranges
from octree_cli.cloud.storage import columns, portable
from octree_cli.runtime.arrays import Array
from octree_cli.survey.request import Request
from octree_cli.tree import fields
from octree_cli.tree.file import field_arrays


class ChunkFields(NamedTuple):
    """What a chunk shows about the fields."""

    types: dict[str, str]  # by the names of their arrays; the width of text varies
    origin: Origin


class StoredFields(NamedTuple):
    """The fields that a build stores, and the schema in which its inputs merge."""

    names: list[str]
    head: Cloud  # of all inputs together
    schema: Schema | None  # None for a single input

    @classmethod
    def of(cls, request: Request) -> Self | None:
        if not request.fields:
            return None
        heads = [portable(CloudFile(p, request.columns).head()) for p in request.clouds]
        schema = Schema(heads) if len(heads) > 1 else None
        head = merged(heads)
        names = fields.chosen_names(head, request.fields)
        return cls(names, head, schema) if names else None

    @property
    def point_bytes(self) -> int:
        return sum(self.head.field(name).itemsize for name in self.names)

    def arrays(self, chunk: Cloud) -> tuple[dict[str, Array], ChunkFields]:
        """A chunk's arrays to save, and their types and origin."""
        chunk = self.schema.conform(chunk) if self.schema else chunk
        arrays = field_arrays(columns(chunk, self.names), {})
        return arrays, ChunkFields({name: a.dtype.str for name, a in arrays.items()}, chunk.origin)

    def index_arrays(self, found: Sequence[ChunkFields]) -> dict[str, Array]:
        """An empty array of each field's type, and the description of the source."""
        types = {name: {chunk.types[name] for chunk in found} for name in found[0].types}
        lost = chain(self.head.origin.left_out, *(chunk.origin.left_out for chunk in found))
        ranges = reduce(merged_ranges, (chunk.origin.ranges for chunk in found))
        head = self.head.with_origin(left_out=tuple(dict.fromkeys(lost)), ranges=ranges)
        empty = {name: np.zeros(0, np.result_type(*own)) for name, own in types.items()}
        return empty | fields.source_arrays(head, self.names)
