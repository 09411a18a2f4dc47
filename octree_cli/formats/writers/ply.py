"""Binary PLY, with coordinates in the precision that they have."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from octree_cli import parallel, progress
from octree_cli.formats.scan import Fields, Scan, holds, unused_name
from octree_cli.formats.writers.names import COLOURS, DEEP, colour_range, with_usual_names

_TYPES = {
    np.dtype(code): name
    for code, name in {
        "i1": "char", "u1": "uchar", "<i2": "short", "<u2": "ushort",
        "<i4": "int", "<u4": "uint", "<f4": "float", "<f8": "double",
    }.items()
}  # fmt: skip
_STAND_INS = {"b": ["u1"], "f": ["<f4", "<f8"], "i": ["<i4", "<f8"], "u": ["<u4", "<f8"]}


def write(file: BinaryIO, scan: Scan, suffix: str) -> list[str]:
    properties, left_out = dict(zip("xyz", scan.points.T, strict=True)), []
    fields = scan.all_fields()
    if scan.format_name != "ply":
        fields = _with_byte_colours(with_usual_names(fields))
    for name, values in fields.items():
        if (stored := _storable(values)) is None:
            left_out.append(f"the field {name}")
        else:
            word = re.sub(r"[^!-~]", "_", _ascii(name)) or "_"
            properties[unused_name(word, properties)] = stored
    comments = (_ascii(line.decode("utf-8", "backslashreplace")) for line in scan.comments)
    write_elements(file, {"vertex": properties}, comments)
    return left_out


def write_elements(
    file: BinaryIO, elements: Mapping[str, Fields], comments: Iterable[str] = ()
) -> None:
    """A property of shape (n, length) becomes a list."""
    header = ["ply", "format binary_little_endian 1.0", *comments]
    for element, properties in elements.items():
        header.append(f"element {element} {_count(properties)}")
        for name, values in properties.items():
            kind = "list uchar " * (values.ndim > 1) + _TYPES[values.dtype.newbyteorder("<")]
            header.append(f"property {kind} {name}")
    file.write("\n".join([*header, "end_header\n"]).encode("ascii"))

    for properties in elements.values():
        for block in parallel.blocks(_count(properties)):
            columns = []
            for values in (values[block] for values in properties.values()):
                lengths = [np.full(len(values), values.shape[-1], "u1")] if values.ndim > 1 else []
                columns += [*lengths, values]
            layout = [("", column.dtype.newbyteorder("<"), column.shape[1:]) for column in columns]
            file.write(np.rec.fromarrays(columns, dtype=layout).tobytes())
            progress.report(block.stop, _count(properties))


def _count(properties: Fields) -> int:
    return len(next(iter(properties.values())))


def _ascii(text: str) -> str:
    """plyfile opens no header with other characters."""
    return text.encode("ascii", "backslashreplace").decode()


def _storable(values: NDArray[Any]) -> NDArray[Any] | None:
    if values.dtype.newbyteorder("<") in _TYPES:
        return values
    fitting = (dtype for dtype in _STAND_INS.get(values.dtype.kind, ()) if holds(dtype, values))
    return next((values.astype(dtype) for dtype in fitting), None)


def _with_byte_colours(fields: Fields) -> Fields:
    """Viewers take colours as bytes. 16-bit colours that hold more are kept beside those."""
    full, fields = colour_range(fields), dict(fields)
    if full == 65535:
        deep = {name: fields[name].astype(np.uint16) for name in COLOURS}
        fields |= {name: (values >> 8).astype(np.uint8) for name, values in deep.items()}
        if any((values & 255).any() for values in deep.values()):
            fields |= {name + DEEP: values for name, values in deep.items()}
    elif full == 255:
        fields |= {name: fields[name].astype(np.uint8) for name in COLOURS}
    return fields
