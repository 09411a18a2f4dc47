"""A PLY header, as forgivingly as it can be read without guessing.

plyfile's prop parser refuses stray spaces, comments that are not ASCII, and types such as `bool`.
"""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from plyfile import PlyProperty

from octree_cli.cloud.crs import ReferenceSystem
from octree_cli.cloud.formats.source import Bytes
from octree_cli.runtime.errors import DataError

_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_UNOFFICIAL_TYPES = {"bool": "u1", "int64": "i8", "uint64": "u8", "half": "f2", "float16": "f2"}
_LONGEST_HEADER = 1 << 24
# PLY has no place for a reference system, so comments hold it: a code, or WKT in pieces.
_SYSTEM_COMMENT = re.compile(rb'comment crs "(.*)"')
_LONGEST_PIECE = 200  # the rply library refuses long lines
TIME_COMMENTS = b'comment gps_time "week"', b'comment gps_time "adjusted standard"'


class Property(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    length_size: int = 0  # in a list, the bytes of its length


@dataclass
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)

    @property
    def has_lists(self) -> bool:
        return any(prop.length_size for prop in self.properties)


class Header(NamedTuple):
    encoding: str
    elements: list[Element]
    length: int
    comments: tuple[bytes, ...]

    @property
    def byte_order(self) -> str:
        return _BYTE_ORDERS[self.encoding]


def parse_header(data: Bytes) -> Header:
    # The body's first byte may be a line feed, so take no more than the header's prop line end.
    line_end = rb"\r" if re.match(rb"[^\r\n]*\r(?![\r\n])", data) else rb"\r*\n"
    last_line = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(?:%s|\Z)" % line_end)
    if not (end := last_line.search(data, 0, _LONGEST_HEADER)):
        raise DataError("cut short or damaged: the PLY header has no end_header line")

    encoding, elements = "", list[Element]()
    for number, line in enumerate(data[: end.start()].splitlines(), 1):
        text = line.decode("utf-8", "replace")
        try:
            match text.split():
                case ["format", encoding, *_] if encoding in _BYTE_ORDERS:
                    pass
                case ["element", name, count] if int(count) >= 0:
                    elements.append(Element(name, int(count)))
                case ["property", "list", length, kind, name]:
                    dtype, length_size = _dtype(kind, encoding), _dtype(length, encoding).itemsize
                    elements[-1].properties.append(Property(name, dtype, length_size))
                case ["property", kind, first_word, *more]:
                    name = " ".join([first_word, *more])
                    elements[-1].properties.append(Property(name, _dtype(kind, encoding)))
                case ["format" | "element" | "property", *_]:
                    raise ValueError
                # Any other line is a comment, or the rest of one that held a line break.
        except ValueError, LookupError:
            raise DataError(f"line {number} of the PLY header is malformed: {text!r}") from None
    comments = re.findall(rb"[\r\n][ \t]*((?:comment|obj_info)[ \t][^\r\n]*)", data[: end.start()])
    return Header(encoding, elements, end.end(), tuple(comments))


def split_comments(
    comments: tuple[bytes, ...],
) -> tuple[tuple[bytes, ...], ReferenceSystem | None, bool | None]:
    """The ordinary comments; the reference system; and whether `gps_time` is standard time."""
    pieces = [found[1] for line in comments if (found := _SYSTEM_COMMENT.fullmatch(line))]
    text = b"".join(pieces).decode("unicode_escape", "replace")
    kinds = [bool(TIME_COMMENTS.index(line)) for line in comments if line in TIME_COMMENTS]
    others = (c for c in comments if not _SYSTEM_COMMENT.fullmatch(c) and c not in TIME_COMMENTS)
    return tuple(others), ReferenceSystem(text) if text else None, next(iter(kinds), None)


def system_comments(system: ReferenceSystem | None) -> list[bytes]:
    if system is None or system.crs is None:
        return []
    text = (system.code or system.crs.to_wkt()).encode("unicode_escape")
    starts = range(0, len(text), _LONGEST_PIECE)
    return [b'comment crs "%s"' % text[start : start + _LONGEST_PIECE] for start in starts]


def _dtype(kind: str, encoding: str) -> np.dtype[Any]:
    code: str = _UNOFFICIAL_TYPES.get(kind) or PlyProperty("value", kind).val_dtype
    return np.dtype(_BYTE_ORDERS[encoding] + code)
