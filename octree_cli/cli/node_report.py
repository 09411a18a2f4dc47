"""What `octree neighbours` prints about each node."""

import json
import math
import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from octree_cli.cli import output
from octree_cli.cloud.fields import unused_name
from octree_cli.space.adjacency import COLUMNS, OFFSETS, SELF
from octree_cli.tree import lookup
from octree_cli.tree.arrays import Tree

Record = dict[str, Any]

_BATCH = 4096
_OFFSETS = OFFSETS.tolist()
_RELATIONS = [("self", "face", "edge", "corner")[steps] for steps in abs(OFFSETS).sum(axis=1)]
_SELF_FIRST = sorted(range(COLUMNS), key=lambda column: column != SELF)

_NEIGHBOUR_COLUMNS = ("dx", "dy", "dz", "relation", "node", "point_count")
_OWN_FIELDS = ("level", "key", "parent", "first_child", "first_point")
_BOX_COLUMNS = ("x0", "y0", "z0", "x1", "y1", "z1")
_POINT_COLUMNS = ("node", "row", "x", "y", "z")


def show(tree: Tree, nodes: list[int], with_points: bool, as_json: bool) -> None:
    records = _records(tree, nodes)
    if as_json:
        for record in records:
            _print_json(tree, record, with_points)
    elif output.is_terminal():
        for record in records:
            _draw(tree, record, with_points)
    elif with_points:
        rows = ((record["node"], *row) for record in records for row in _points(tree, record))
        output.table(("query", *_point_columns(tree)), rows)
    else:
        _pipe(records)


def _records(tree: Tree, nodes: list[int]) -> Iterator[Record]:
    for start in range(0, len(nodes), _BATCH):
        batch = np.array(nodes[start : start + _BATCH])
        rows = lookup.neighbour_rows(tree, batch)
        columns = {
            "node": batch,
            "level": lookup.levels(tree, batch),
            "key": tree.keys[batch],
            "box": lookup.boxes(tree, batch),
            "parent": tree.parent[batch],
            "first_child": tree.first_child[batch],
            "first_point": tree.first_point[batch],
            "point_count": tree.point_count[batch],
            "neighbours": rows,
            "neighbour_point_counts": np.where(rows < 0, 0, tree.point_count[rows.clip(0)]),
        }
        for values in zip(*(column.tolist() for column in columns.values()), strict=True):
            yield dict(zip(columns, values, strict=True))


def _neighbours(nodes: list[Any], counts: list[Any]) -> list[list[Any]]:
    """The node itself, then its 26 neighbours."""
    return [[*_OFFSETS[j], _RELATIONS[j], nodes[j], counts[j]] for j in _SELF_FIRST]


def _points(tree: Tree, record: Record) -> Iterator[list[Any]]:
    nodes = [node for column in _SELF_FIRST if (node := record["neighbours"][column]) >= 0]
    firsts, counts = lookup.point_ranges(tree, np.array(nodes))
    for node, first, count in zip(nodes, firsts.tolist(), counts.tolist(), strict=True):
        places = range(first, first + count)
        for start in places[::_BATCH]:
            block = slice(start, min(start + _BATCH, places.stop))
            rows, points = tree.point_index[block].tolist(), tree.points[block].tolist()
            fields = (_plain(values[block]) for values in tree.fields.values())
            for row, point, *values in zip(rows, points, *fields, strict=True):
                yield [node, row, *point, *values]


def _point_columns(tree: Tree) -> list[str]:
    columns = list(_POINT_COLUMNS)
    for name in tree.fields:
        columns.append(unused_name(name, ["query", *columns]))
    return columns


def _plain(values: Any) -> list[Any]:
    """Python's values, with None for NaN and infinity, which JSON lacks."""
    if values.dtype.kind != "f":
        return list(values.tolist())
    return [value if math.isfinite(value) else None for value in values.astype(float).tolist()]


def _pipe(records: Iterator[Record]) -> None:
    """27 rows for each node. Only its own row goes on to its level, key, links and box."""
    details = (*_OWN_FIELDS, *_BOX_COLUMNS)
    output.table(("query", *_NEIGHBOUR_COLUMNS, *details), ())

    # One format call for a node is five times as fast as one for each value. Its arguments are
    # the neighbours, their counts and the details.
    slots = [f"{{{index}}}" for index in range(2 * COLUMNS + len(details))]
    own, *others = _neighbours(slots[:COLUMNS], slots[COLUMNS:])
    rows = [own + slots[2 * COLUMNS :], *(row + [""] * len(details) for row in others)]
    template = "".join("\t".join(map(str, [slots[SELF], *row])) + "\n" for row in rows)
    for record in records:
        values = [*(record[name] for name in _OWN_FIELDS), *record["box"][0], *record["box"][1]]
        sys.stdout.write(
            template.format(*record["neighbours"], *record["neighbour_point_counts"], *values)
        )


def _print_json(tree: Tree, record: Record, with_points: bool) -> None:
    if not with_points:
        output.json_line(record)
        return
    # In pieces, since a node near the root holds the whole cloud.
    columns = _point_columns(tree)
    points = (dict(zip(columns, row, strict=True)) for row in _points(tree, record))
    sys.stdout.write(json.dumps(record | {"points": []}).removesuffix("]}"))
    separator = ""
    while some := list(islice(points, _BATCH)):
        sys.stdout.write(separator + json.dumps(some)[1:-1])
        separator = ", "
    sys.stdout.write("]}\n")


def _draw(tree: Tree, record: Record, with_points: bool) -> None:
    first, (low, high) = record["first_child"], record["box"]
    output.fields(
        {
            "node": record["node"],
            "level": record["level"],
            "key": record["key"],
            "box_from": low,
            "box_to": high,
            "parent": record["parent"] if record["node"] else "none",
            "children": f"{first} to {first + 7}" if first >= 0 else "none",
            "first_point": record["first_point"],
            "point_count": record["point_count"],
        }
    )
    _, *around = _neighbours(record["neighbours"], record["neighbour_point_counts"])
    print()
    output.table(_NEIGHBOUR_COLUMNS, around)
    if with_points:
        print()
        output.table(_point_columns(tree), _points(tree, record))
    print()
