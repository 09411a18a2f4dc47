"""A cloud as plain arrays, for tree files and scratch files. Nothing is pickled.

Beside its fields, a writer needs the cloud's `Origin`, which is kept as JSON, and any LAS layout,
which is kept as a LAS file with no points.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from octree_cli.cloud.cloud import Cloud, Origin
from octree_cli.cloud.fields import Fields
from octree_cli.cloud.formats.paths import SOURCE_FACTS, SOURCE_LAS
from octree_cli.cloud.ranges import Range
from octree_cli.runtime import memory
from octree_cli.runtime.arrays import Array

if TYPE_CHECKING:
    from octree_cli.cloud.las.layout import Layout


def columns(cloud: Cloud, names: list[str]) -> Fields:
    """Fields as a file can hold them: contiguous, and text at a fixed width."""
    fields: Fields = {}
    for name in names:
        values = cloud.field(name)
        if values.dtype.hasobject:
            width = max((len(str(text)) for text in values), default=1)
            size = 4 * width * len(values)
            memory.require(size, f"storing {name}, of up to {width:,} characters,")
            values = values.astype(f"U{max(width, 1)}")
        fields[name] = np.ascontiguousarray(values)
    return fields


def from_columns(stored: Mapping[str, Array]) -> Fields:
    return {name: v.astype(object) if v.dtype.kind == "U" else v for name, v in stored.items()}


def portable(head: Cloud) -> Cloud:
    """The head without waveforms, which may be huge, and with no reference to a mapped file."""
    if head.las is None:
        return head
    las = replace(head.las, layout=head.las.layout.without_waveforms())
    if len(las.layout.extended_records) < len(head.las.layout.extended_records):
        head = head.with_left_out("the waveforms")
    return head.replaced(las=las)


def description(head: Cloud, **more: Any) -> dict[str, Array]:
    """The arrays that describe a `portable` head. `more` is added to their JSON."""
    arrays = {}
    if head.las:
        from octree_cli.cloud.formats.writers.las import empty_file

        arrays[SOURCE_LAS] = np.frombuffer(empty_file(head.las.layout), np.uint8)
    facts = asdict(head.origin) | {
        "comments": [line.decode("latin-1") for line in head.origin.comments],
        "ranges": {name: r for name, r in head.origin.ranges.items() if r.low <= r.high},
        "unpacked": list(head.unpacked),
    }
    del facts["name"], facts["notes"]
    return arrays | {SOURCE_FACTS: np.array(json.dumps(facts | more))}


def described(arrays: Mapping[str, Array]) -> tuple[Origin, Layout | None, dict[str, Any]]:
    """The origin, any LAS layout and the whole JSON, from the arrays of `description`."""
    facts = json.loads(arrays[SOURCE_FACTS].item())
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
    if SOURCE_LAS not in arrays:
        return origin, None, facts
    from octree_cli.cloud.formats.las import layout_of

    return origin, layout_of(arrays[SOURCE_LAS].tobytes()), facts
