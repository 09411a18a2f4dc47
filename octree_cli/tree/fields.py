"""A cloud's fields in a tree, and the way back to that cloud.

`Tree.fields` has an array for each field, in the order of the tree's points. `Tree.source` has what
else a writer needs to know: the cloud's `Origin` as JSON, and of LAS, a file with no points.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from octree_cli.cloud.cloud import Cloud, Origin, unknown_field
from octree_cli.cloud.fields import AXES, Fields
from octree_cli.cloud.ranges import Range
from octree_cli.engines.transfer import to_host
from octree_cli.runtime import memory
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.errors import DataError
from octree_cli.runtime.indexing import take_rows
from octree_cli.tree.arrays import Tree
from octree_cli.tree.file import SOURCE_FACTS, SOURCE_LAS

Wanted = bool | str | Iterable[str]  # all fields or none, or some by name


def chosen_names(cloud: Cloud, wanted: Wanted) -> list[str]:
    if isinstance(wanted, bool):
        return cloud.fields if wanted else []
    spellings = [wanted] if isinstance(wanted, str) else list(wanted)
    for spelling in spellings:
        if spelling not in cloud:
            raise unknown_field(spelling, cloud.fields)
    return [name for name in dict.fromkeys(map(cloud.name_for, spellings)) if name not in AXES]


def store(tree: Tree, cloud: Cloud, names: list[str]) -> None:
    """Give a tree these fields of the cloud that it was built from."""
    if names:
        rows, las = to_host(tree.point_index), cloud.las
        size = sum(values.itemsize for values in columns(cloud.emptied(), names).values())
        memory.require(len(rows) * (size + (las.rows.shape[1] if las else 0)), "sorting the fields")
        unpacked = {name: take_rows(v, rows) for name, v in cloud.unpacked.items() if name in names}
        ordered = cloud.replaced(unpacked=unpacked, las=las and las.take(rows))
        tree.fields, tree.source = columns(ordered, names), source_arrays(cloud, names)


def columns(cloud: Cloud, names: list[str]) -> Fields:
    """Fields as a file can hold them: contiguous, and text at a fixed width."""
    fields = Fields()
    for name in names:
        values = cloud.field(name)
        if values.dtype.hasobject:
            width = max((len(str(text)) for text in values), default=1)
            memory.require(
                4 * width * len(values), f"storing {name}, of up to {width:,} characters,"
            )
            values = values.astype(f"U{max(width, 1)}")
        fields[name] = np.ascontiguousarray(values)
    return fields


def source_arrays(cloud: Cloud, names: list[str]) -> dict[str, Array]:
    """A LAS layout is kept only with all its fields; it would make up zeros for any others."""
    head, arrays = portable(cloud.emptied()), {}
    if unstored := [name for name in head.fields if name not in names]:
        head = head.with_left_out(
            f"the fields that the tree does not store ({', '.join(unstored)})"
        )
    if head.las and set(head.las.layout.names) <= set(names):
        from octree_cli.cloud.formats.writers.las import empty_file

        arrays[SOURCE_LAS] = np.frombuffer(empty_file(head.las.layout), np.uint8)
    elif head.las and head.las.layout.other_records:
        head = head.with_left_out("the LAS records")
    facts = asdict(head.origin) | {
        "comments": [line.decode("latin-1") for line in head.origin.comments],
        "ranges": {name: r for name, r in head.origin.ranges.items() if r.low <= r.high},
        "unpacked": list(head.unpacked),
    }
    del facts["name"], facts["notes"]
    return arrays | {SOURCE_FACTS: np.array(json.dumps(facts))}


def portable(head: Cloud) -> Cloud:
    """Without waveforms, which may be larger than the points, and not tied to a mapped file."""
    if head.las is None:
        return head
    las = replace(head.las, layout=head.las.layout.without_waveforms())
    if len(las.layout.extended_records) < len(head.las.layout.extended_records):
        head = head.with_left_out("the waveforms")
    return head.replaced(las=las)


def restored(tree: Tree, points: Array, pick: Callable[[Array], Array]) -> Cloud:
    """A cloud of some of a tree's points. `pick` takes their values from a stored field."""
    fields = {name: pick(values) for name, values in tree.fields.items()}
    fields = {name: v.astype(object) if v.dtype.kind == "U" else v for name, v in fields.items()}
    cloud = Cloud(points, crs=tree.system).replaced(unpacked=fields)
    try:
        return _as_in_source(cloud, tree.source)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
        raise DataError(f"damaged: the fields do not fit their description ({error})") from None


def _as_in_source(cloud: Cloud, source: Mapping[str, Array]) -> Cloud:
    if SOURCE_FACTS not in source:
        return cloud
    facts: dict[str, Any] = json.loads(source[SOURCE_FACTS].item())
    origin = Origin(
        format=facts["format"],
        comments=tuple(line.encode("latin-1") for line in facts["comments"]),
        spellings=dict(facts["spellings"]),
        left_out=tuple(facts["left_out"]),
        offsets=tuple(facts["offsets"]),
        ranges={name: Range(*values) for name, values in facts["ranges"].items()},
        intensity_limits=tuple(map(tuple, facts["intensity_limits"])),
        has_standard_time=facts["has_standard_time"],
        has_las=facts["has_las"],
    )
    if SOURCE_LAS not in source:
        return cloud.replaced(origin=origin)
    from octree_cli.cloud.formats.las import layout_of
    from octree_cli.cloud.las.points import LasPoints

    packed = {name: v for name, v in cloud.unpacked.items() if name not in facts["unpacked"]}
    las, exact = LasPoints.packing(layout_of(source[SOURCE_LAS].tobytes()), len(cloud), packed)
    unpacked = {name: values for name, values in cloud.unpacked.items() if name not in exact}
    return cloud.replaced(origin=origin, las=las, unpacked=unpacked)
