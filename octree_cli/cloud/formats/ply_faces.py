"""The faces of a PLY. plyfile reads a list at a time, so the usual layouts are read as tables."""

import io
from typing import Any, Literal

import numpy as np
from plyfile import PlyData, PlyElement, PlyListProperty, PlyParseError, PlyProperty

from octree_cli.cloud.faces import Faces
from octree_cli.cloud.formats.ply import CORNER_LISTS, walk
from octree_cli.cloud.formats.ply_header import Element, Header, parse_header
from octree_cli.cloud.formats.source import Bytes, Source
from octree_cli.runtime.errors import DataError


def has_faces(source: Source) -> bool:
    elements = parse_header(source.data).elements
    return any(e.count and e.name.lower() in ("face", "tristrips") for e in elements)


def read_faces(source: Source) -> Faces:
    header = parse_header(source.data)
    elements = [e for e in header.elements if e.count and e.properties]
    place = next((i for i, e in enumerate(elements) if e.name.lower() == "face"), None)
    properties = [] if place is None else elements[place].properties
    lists = [prop.name if prop.length_size else None for prop in properties]
    if place is None or not (names := [name for name in CORNER_LISTS if name in lists]):
        raise DataError(f"faces are read only from the list {CORNER_LISTS[0]} of an element face")
    before, face, column = elements[:place], elements[place], lists.index(names[0])
    if face.properties[column].dtype.kind not in "iu":
        raise DataError("a face's vertices must be integers")
    try:
        if header.encoding == "ascii":
            return _from_text(source.data, header, before, face, column)
        return _from_binary(source.data, header, before, face, column)
    except (ValueError, OverflowError, PlyParseError) as error:
        if isinstance(error, DataError):
            raise
        raise DataError(f"the faces are damaged or cut short: {error}") from None


def _from_text(
    data: Bytes, header: Header, before: list[Element], face: Element, column: int
) -> Faces:
    lines = [line for line in data[header.length :].splitlines() if line.strip()]
    rows = lines[sum(element.count for element in before) :][: face.count]
    _require_all(face, len(rows))
    if any(prop.length_size for prop in face.properties[:column]):
        return _row_by_row(b"\n".join(rows), header, face, column)

    def table(some: list[bytes], start: int, stop: int) -> Any:
        return np.loadtxt(some, np.int64, usecols=range(column + start, column + stop), ndmin=2)

    sizes = table(rows, 0, 1)[:, 0]
    if not 0 <= sizes.min() <= sizes.max() <= max(map(len, rows)):
        raise ValueError("a face has a wrong number of corners")
    corners, starts = np.empty(sizes.sum(), np.int64), sizes.cumsum() - sizes
    for size in filter(None, np.unique(sizes).tolist()):
        faces = np.flatnonzero(sizes == size)
        of_size = table([rows[i] for i in faces], 1, 1 + size)
        corners[starts[faces, None] + np.arange(size)] = of_size
    return Faces(corners, sizes)


def _from_binary(
    data: Bytes, header: Header, before: list[Element], face: Element, column: int
) -> Faces:
    start = header.length
    for element in before:
        _, start = walk(data, header, element, start)
    if (table := _as_table(data, header, face, start)) is not None:
        corners = table[str(column)]
        return Faces(corners.astype(np.int64).ravel(), np.full(len(table), corners.shape[1]))
    held, stop = walk(data, header, face, start)
    _require_all(face, held)
    return _row_by_row(data[start:stop], header, face, column)


def _as_table(data: Bytes, header: Header, face: Element, start: int) -> Any:
    """The faces as a structured array, or None if their lists vary in length."""
    fields, lengths, at = list[tuple[Any, ...]](), {}, start
    order: Literal["big", "little"] = "big" if header.byte_order == ">" else "little"
    for place, prop in enumerate(face.properties):
        length = 1
        if prop.length_size:
            name = f"length {place}"
            fields.append((name, f"{header.byte_order}u{prop.length_size}"))
            lengths[name] = length = int.from_bytes(data[at : at + prop.length_size], order)
        at += prop.length_size + length * prop.dtype.itemsize
        fields.append((str(place), prop.dtype, (length,)))
    if start + face.count * (at - start) > len(data):
        return None
    table = np.ndarray(face.count, fields, data, start)
    return table if all((table[name] == length).all() for name, length in lengths.items()) else None


def _row_by_row(body: bytes, header: Header, face: Element, column: int) -> Faces:
    """The faces as plyfile reads them, under a new header, since it refuses many in use."""
    properties = [
        PlyListProperty(f"p{place}", f"u{prop.length_size}", prop.dtype.str[1:])
        if prop.length_size
        else PlyProperty(f"p{place}", prop.dtype.str[1:])
        for place, prop in enumerate(face.properties)
    ]
    element = PlyElement("face", properties, face.count)
    layout = PlyData([element], header.encoding == "ascii", header.byte_order)
    rings = PlyData.read(io.BytesIO(f"{layout.header}\n".encode() + body))["face"][f"p{column}"]
    return Faces(np.concatenate(rings).astype(np.int64), np.array([len(ring) for ring in rings]))


def _require_all(face: Element, held: int) -> None:
    if held < face.count:
        raise DataError(
            f"cut short: the header declares {face.count:,} faces, the file holds {held:,}"
        )
