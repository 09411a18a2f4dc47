"""PLY: the vertices, in any of the three encodings. Only `ply_faces` parses what follows them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.faces import FACES
from octree_cli.cloud.formats.ply_header import Element, Header, parse_header, split_comments
from octree_cli.cloud.formats.source import (
    Bytes,
    Source,
    axis_positions,
    clouds_of_columns,
    count_mismatch,
    packed_columns,
    refuse_further_records,
    refuse_second_file,
)
from octree_cli.runtime import memory
from octree_cli.runtime.errors import DataError

CORNER_LISTS = "vertex_indices", "vertex_index"

_PROPERTIES = "vertex properties"
_HEADER = rb"ply\r?\n(?:format|comment) "


def read(source: Source) -> Iterator[Cloud]:
    header = parse_header(source.data)
    names = [element.name.lower() for element in header.elements]
    if "vertex" not in names:
        raise DataError("the PLY header declares no vertex element")
    index = names.index("vertex")
    before = [e for e in header.elements[:index] if e.properties]
    vertex = header.elements[index]
    is_last = not any(element.count for element in header.elements[index + 1 :])
    read_body = _read_ascii if header.encoding == "ascii" else _read_binary
    left_out = [f"the list {prop.name}" for prop in vertex.properties if prop.length_size]
    left_out += [part for e in header.elements if e.count and e is not vertex for part in _parts(e)]
    comments, system, time_kind = split_comments(header.comments)
    for cloud in read_body(source, header, before, vertex, is_last):
        yield cloud.replaced(system=system).with_origin(
            left_out=tuple(left_out), comments=comments, has_standard_time=time_kind
        )


def _parts(element: Element) -> list[str]:
    """The names under which an element is left out. A mesh keeps only the corners of its faces."""
    if element.name.lower() != "face":
        return [f"the element {element.name}"]
    others = [prop.name for prop in element.properties if prop.name not in CORNER_LISTS]
    return [FACES, *(f"the faces' {name}" for name in others)]


def _read_ascii(
    source: Source, header: Header, before: list[Element], vertex: Element, is_last: bool
) -> Iterator[Cloud]:
    from octree_cli.cloud.formats.text.declared import read_declared

    return read_declared(
        source,
        header.length,
        vertex.count,
        [(prop.name + "[]" * bool(prop.length_size), prop.dtype) for prop in vertex.properties],
        _PROPERTIES,
        _HEADER,
        lists=[place for place, prop in enumerate(vertex.properties) if prop.length_size],
        rows_before=sum(element.count for element in before),
        is_last=is_last,
    )


def _read_binary(
    source: Source, header: Header, before: list[Element], vertex: Element, is_last: bool
) -> Iterator[Cloud]:
    data, start = source.data, header.length
    for element in before:
        held, start = walk(data, header, element, start)
        if held < element.count:
            raise DataError(
                f"cut short: the header declares {element.count:,} of element {element.name}, "
                f"the file holds {held:,}"
            )

    scalars = [prop for prop in vertex.properties if not prop.length_size]
    names = [prop.name for prop in scalars]
    dtypes = [prop.dtype for prop in scalars]
    axis_positions(names, _PROPERTIES)  # this fault is named before any in the data
    record_size = sum(dtype.itemsize for dtype in dtypes)
    held, end = walk(data, header, vertex, start)
    if held < vertex.count:
        raise count_mismatch(vertex.count, held)
    # Faces are many, so only what follows them is searched.
    later = header.elements[header.elements.index(vertex) + 1 :]
    refuse_second_file(data, min(end + sum(map(_size_as_triangles, later)), len(data)), _HEADER)
    if vertex.has_lists:
        memory.require(vertex.count * record_size, f"reading {vertex.count:,} points")
        packed = np.empty(vertex.count * record_size, np.uint8)
        walk(data, header, vertex, start, packed)
        columns = packed_columns(packed, 0, vertex.count, dtypes)
    else:
        if is_last and end < len(data):
            _refuse_if_saved_as_text(data, start, end)
            refuse_further_records(data, start, vertex.count, record_size)
        columns = packed_columns(data, start, vertex.count, dtypes)
    return clouds_of_columns(source, names, columns, _PROPERTIES)


def _size_as_triangles(element: Element) -> int:
    """The bytes that an element takes if each of its lists has three values."""
    sizes = (
        prop.length_size + prop.dtype.itemsize * (3 if prop.length_size else 1)
        for prop in element.properties
    )
    return element.count * sum(sizes)


def walk(
    data: Bytes, header: Header, element: Element, start: int, scalars: Any = None
) -> tuple[int, int]:
    """How many of an element's records the file holds, and where they end."""
    if not element.has_lists:
        size = sum(prop.dtype.itemsize for prop in element.properties)
        held = min(element.count, (len(data) - start) // size)
        return held, start + held * size

    from octree_cli.cloud.formats.binary_kernels import walk_ply_records

    return walk_ply_records(
        np.frombuffer(data, np.uint8),
        start,
        min(element.count, len(data)),
        np.array([(prop.length_size, prop.dtype.itemsize) for prop in element.properties]),
        header.encoding == "binary_big_endian",
        np.empty(0, np.uint8) if scalars is None else scalars,
    )


def _refuse_if_saved_as_text(data: Bytes, start: int, end: int) -> None:
    if data[start - 2 : start] == b"\r\n" and data[end:] != b"\r\n":
        body = data[start:]
        if len(data) - end == body.count(b"\r\n") == body.count(b"\n"):
            raise DataError("damaged: its binary data was saved as text, with CR before each LF")
