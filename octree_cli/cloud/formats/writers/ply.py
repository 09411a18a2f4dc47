"""Binary PLY, with coordinates in the precision that they have. plyfile makes the header."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from plyfile import PlyData, PlyElement, PlyListProperty, PlyProperty

from octree_cli.cloud import colours
from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.faces import Triangles
from octree_cli.cloud.fields import AXES, Fields, is_numeric, unused_name
from octree_cli.cloud.formats.paths import Target
from octree_cli.cloud.formats.ply_header import TIME_COMMENTS, system_comments
from octree_cli.cloud.formats.writers.counted import interleaved, write_counted
from octree_cli.cloud.names import COLOURS, NORMALS
from octree_cli.cloud.ranges import Range

_TYPES = ("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8")
_SCALAR = "scalar_"
_ROWS, _LOW_BYTES = ("rows",), ("low bytes",)  # keys that no field can have


@dataclass(frozen=True)
class Plan:
    sources: tuple[str, ...]  # the field that each property comes from
    record: np.dtype[Any]
    narrows_colours: bool  # whether the colours are 16-bit, and must be cut to bytes
    comments: tuple[bytes, ...]
    left_out: tuple[str, ...]
    rows_so_far: int = field(compare=False)


def measure(cloud: Cloud) -> dict[Any, Range]:
    head = cloud.emptied()
    wide = [name for name in cloud.fields if _code(head.field(name).dtype) not in _TYPES]
    ranges: dict[Any, Range] = {name: Range.of(cloud.field(name)) for name in wide}
    # A PLY's own colours are written as they were read.
    if cloud.origin.format != "ply" and all(name in cloud.fields for name in COLOURS):
        ranges |= {name: cloud.range_in_source(name) for name in COLOURS}
        if all(ranges[name].fits(np.uint16) for name in COLOURS):
            low_bytes = [cloud.field(name).astype(np.uint16) & 255 for name in COLOURS]
            ranges[_LOW_BYTES] = Range.of(np.concatenate(low_bytes))
    return ranges | {_ROWS: Range(finite=len(cloud))}


def plan(head: Cloud, ranges: dict[Any, Range], target: Target) -> Plan:
    types = {
        name: _stored_type(head.field(name).dtype, ranges.get(name, Range()))
        for name in (*AXES, *head.fields)
    }
    sources = {name: name for name in types}
    has_whole_colours = _LOW_BYTES in ranges and colours.are_whole(ranges)
    full = colours.full_colour(head.field("red").dtype, ranges) if has_whole_colours else None
    if full in (colours.BYTES, colours.WORDS):  # viewers take colours as bytes
        types |= dict.fromkeys(COLOURS, "u1")
    if full == colours.WORDS and ranges[_LOW_BYTES].high:
        types |= {name + colours.DEEP: "u2" for name in COLOURS}
        sources |= {name + colours.DEEP: name for name in COLOURS}

    properties: dict[str, str] = {}
    for name, code in types.items():
        if code:
            word = re.sub(r"[^!-~]", "_", _ascii(head.name_in_files(name))) or "_"
            is_known = name in (*AXES, *COLOURS, *NORMALS) or name.endswith(colours.DEEP)
            if target.scalar_prefix and not is_known:
                word = _SCALAR + word.removeprefix(_SCALAR)
            properties[unused_name(word, properties)] = f"<{code}"
    time_kind = head.origin.has_standard_time
    time_comments = [] if time_kind is None else [TIME_COMMENTS[time_kind]]
    return Plan(
        sources=tuple(sources[name] for name in types if types[name]),
        record=np.dtype(list(properties.items())),
        narrows_colours=full == colours.WORDS,
        comments=(*head.origin.comments, *system_comments(head.system), *time_comments),
        left_out=tuple(f"the field {name}" for name in types if not types[name]),
        rows_so_far=ranges[_ROWS].finite,
    )


def write(file: BinaryIO, plan: Plan, chunks: Iterable[Cloud]) -> list[str]:
    names = plan.record.names or ()

    def header(rows: int) -> bytes:
        properties = [PlyProperty(name, _code(plan.record[name])) for name in names]
        return _header([PlyElement("vertex", properties, rows)], plan.comments)

    write_counted(file, header, plan.rows_so_far, (_table(plan, cloud) for cloud in chunks))
    return list(plan.left_out)


def write_with_faces(file: BinaryIO, target: Target, cloud: Cloud, faces: Triangles) -> list[str]:
    """The vertices as `write` stores them, and then the faces."""
    layout = plan(cloud.emptied(), measure(cloud), target)
    table = _table(layout, cloud)
    vertex = {name: table[name] for name in layout.record.names or ()}
    write_elements(file, {"vertex": vertex, "face": {"vertex_indices": faces}}, layout.comments)
    return list(layout.left_out)


def _table(plan: Plan, cloud: Cloud) -> NDArray[Any]:
    columns = [cloud.field(source) for source in plan.sources]
    for index, name in enumerate(plan.record.names or ()):
        if plan.narrows_colours and name in COLOURS:
            columns[index] = columns[index].astype(np.uint16) >> 8
    return interleaved(columns, plan.record)


def write_elements(
    file: BinaryIO, elements: Mapping[str, Fields], comments: Iterable[bytes] = ()
) -> None:
    """Write a PLY of several elements. A property of shape (n, length) becomes a list.

    plyfile would write lists one row at a time, a hundred times as slowly.
    """
    described, tables = [], []
    for element, fields in elements.items():
        properties, columns = [], []
        for name, values in fields.items():
            if values.ndim > 1:
                properties.append(PlyListProperty(name, "u1", _code(values.dtype)))
                columns.append(np.full(len(values), values.shape[1], np.uint8))
            else:
                properties.append(PlyProperty(name, _code(values.dtype)))
            columns.append(values)
        described.append(PlyElement(element, properties, len(columns[0])))
        tables.append(columns)
    file.write(_header(described, comments))
    for columns in tables:
        record = np.dtype([("", f"<{_code(c.dtype)}", c.shape[1:]) for c in columns])
        file.write(interleaved(columns, record).view(np.uint8).data)


def _header(elements: list[Any], lines: Iterable[bytes]) -> bytes:
    """The header's bytes. `lines` are whole `comment` and `obj_info` lines."""
    texts: dict[str, list[str]] = {"comment": [], "obj_info": []}
    for line in lines:
        escaped = _ascii(line.decode("utf-8", "backslashreplace"))
        keyword, text = re.split(r"[ \t]", escaped, maxsplit=1)
        texts[keyword].append(text)
    data = PlyData(elements, False, "<", texts["comment"], texts["obj_info"])
    return f"{data.header}\n".encode("ascii")


def _stored_type(dtype: np.dtype[Any], values: Range) -> str | None:
    """The PLY type that holds a field exactly, if there is one."""
    if not is_numeric(dtype):
        return None
    if (code := {"b1": "u1", "f2": "f4"}.get(_code(dtype), _code(dtype))) in _TYPES:
        return code
    if dtype.kind in "iu" and values.fits(f"{dtype.kind}4"):
        return f"{dtype.kind}4"
    return "f8" if values.fits_float64(dtype) else None


def _code(dtype: np.dtype[Any]) -> str:
    return dtype.str[1:]


def _ascii(text: str) -> str:
    """The text with non-ASCII characters escaped, since plyfile opens no header with them."""
    return text.encode("ascii", "backslashreplace").decode()
