"""The task that builds a bucket's shards on an engine: their points, and their nodes.

The nodes keep the numbers of the engine's small tree, until `numbering` knows all shards' sizes.
"""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from octree_cli.engines import choice
from octree_cli.engines.base import Engine
from octree_cli.engines.nodes import Nodes, Splits
from octree_cli.engines.transfer import to_host
from octree_cli.runtime.arrays import Array
from octree_cli.space.bounds import host_bounds
from octree_cli.space.morton import key_dtype
from octree_cli.survey import files
from octree_cli.survey.cuts import Keys, even_cuts
from octree_cli.survey.layout import index_dtype, shard_file
from octree_cli.survey.plan import Bucket, Span, TreeSpec, cut, run_file
from octree_cli.tree.sizing import level_offsets
from octree_cli.tree.steps import make_nodes, sorted_points

UNKNOWN = 2**63 - 1


class Shard(NamedTuple):
    span: Span
    points: int
    nodes: list[int]  # on each level
    first_nodes: list[int]  # on each level, in the engine's numbers
    cell_starts: list[int]  # on each level; see `_cell_start`
    boxes: list[list[list[float]]]  # two, which hold the points
    engine: str

    @classmethod
    def from_json(cls, values: list[Any]) -> Self:
        return cls(Span(*values[0]), *values[1:])


def build_bucket(
    bucket: Bucket,
    spec: TreeSpec,
    scratch: Path,
    folder: Path,
    most_nodes: int,
    compress: bool,
    device: str,
) -> list[Shard]:
    def build(engine: Engine) -> list[Shard]:
        keys, arrays = _merged(engine, bucket, spec, scratch)
        shards = []
        for span, part in _small_enough(engine, spec, bucket.span, keys, most_nodes):
            shard, nodes = describe(engine, spec, span, keys[part], arrays["points"][part])
            if not (path := shard_file(folder, "points", span.first_point)).exists():
                files.save(path, {name: array[part] for name, array in arrays.items()}, compress)
            files.save(shard_file(scratch, "nodes", span.first_point), nodes._asdict())
            shards.append(shard)
        return shards

    return choice.first_that_fits(device, build, "a shard")


def describe(
    engine: Engine, spec: TreeSpec, span: Span, keys: Keys, points: Array
) -> tuple[Shard, Nodes]:
    """A shard of sorted points, and its nodes. Their `first_point` is that of the whole tree."""
    padded, before, splits = _splits(engine, spec, span, keys)
    made, _ = make_nodes(engine, padded, spec.depth, spec.leaf_size, splits)
    made = Nodes(*map(to_host, made))
    ends = np.array([span.start, span.stop], np.uint64)
    own = [
        slice(*(start + made.keys[start:stop].searchsorted(ends)).tolist())
        for start, stop in pairwise(level_offsets(splits.per_level))
    ]
    nodes = Nodes(*(np.concatenate([array[level] for level in own]) for array in made))
    shift = np.int64(span.first_point - before)
    shard = Shard(
        span,
        len(keys),
        [level.stop - level.start for level in own],
        [level.start for level in own],
        [_cell_start(span, keys, 8 ** (spec.depth - level)) for level in range(spec.depth + 1)],
        _boxes(keys, points),
        engine.name,
    )
    return shard, nodes._replace(first_point=nodes.first_point + shift)


def _merged(
    engine: Engine, bucket: Bucket, spec: TreeSpec, scratch: Path
) -> tuple[Keys, dict[str, Array]]:
    """The bucket's sorted keys, and in that order the arrays of its file of points."""
    points = np.empty((bucket.points, 3), f"f{spec.point_size}")
    rows, filled = np.empty(bucket.points, index_dtype(spec.input_rows)), 0
    fields = {name: np.empty(bucket.points, kind) for name, kind in spec.field_types.items()}
    for run, first_row, start, stop in bucket.stretches:
        run_rows, *others = files.mapped(run_file(scratch, run), "rows", "points", *fields)
        room = slice(filled, filled + stop - start)
        filled = room.stop
        np.add(run_rows[start:stop], rows.dtype.type(first_row), out=rows[room])
        for joined, of_run in zip((points, *fields.values()), others, strict=True):
            joined[room] = of_run[start:stop]
    found = sorted_points(engine, engine.adopt(points), len(points), spec.cube, spec.depth)
    keys, order, points = map(to_host, found)
    arrays = {name: array.take(order) for name, array in ({"point_index": rows} | fields).items()}
    return keys.astype(np.uint64, copy=False), {"points": points} | arrays


def _small_enough(
    engine: Engine, spec: TreeSpec, span: Span, keys: Keys, most_nodes: int, first: int = 0
) -> Iterator[tuple[Span, slice]]:
    """The span, cut until each part has at most `most_nodes`, and each part's slice of `keys`."""
    nodes = 8 * sum(_splits(engine, spec, span, keys)[2].per_level)
    most = len(keys) if nodes <= most_nodes else max(1, len(keys) * 4 * most_nodes // (5 * nodes))
    cuts = even_cuts(keys.searchsorted, len(keys), spec.depth, spec.leaf_size, most)
    if not len(cuts.points):
        yield span, slice(first, first + len(keys))
        return
    ends = pairwise([0, *cuts.points.tolist(), len(keys)])
    for smaller, (start, stop) in zip(cut(span, cuts), ends, strict=True):
        part = keys[start:stop]
        yield from _small_enough(engine, spec, smaller, part, most_nodes, first + start)


def _splits(engine: Engine, spec: TreeSpec, span: Span, keys: Keys) -> tuple[Array, int, Splits]:
    """The shard's keys between sentinels, the number of leading sentinels, and the splits.

    A node that reaches past the span has children, whatever its points in this shard. A full leaf
    of sentinel keys just outside each end tells the engine so. Their own nodes lie outside too.
    """
    before = (spec.leaf_size + 1) * (span.start > 0)
    after = (spec.leaf_size + 1) * (span.stop < 8**spec.depth)
    padded = np.empty(before + len(keys) + after, key_dtype(spec.depth))
    padded[:before] = max(span.start - 1, 0)
    padded[before : before + len(keys)] = keys
    padded[before + len(keys) :] = span.stop
    padded = engine.adopt(padded)
    return padded, before, engine.count_splits(padded, spec.depth, spec.leaf_size)


def _cell_start(span: Span, keys: Keys, cell: int) -> int:
    """The points before the first cell of `cell` keys that starts in the span, or UNKNOWN."""
    key = -(-span.start // cell) * cell
    return span.first_point + int(keys.searchsorted(np.uint64(key))) if key < span.stop else UNKNOWN


def _boxes(keys: Keys, points: Array) -> list[list[list[float]]]:
    """Two boxes around the points: one for each side of the widest jump of their Morton order."""
    low_bits = max((int(keys[0]) ^ int(keys[-1])).bit_length() - 1, 0)
    plane = keys.searchsorted(keys[-1] >> low_bits << low_bits)
    sides = points[: plane or None], points[plane:]
    return [list(host_bounds(side)[:2]) for side in sides]
