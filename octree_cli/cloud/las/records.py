"""The variable length records of a LAS file, and the reference system that they declare."""

import mmap
import struct
from collections.abc import Iterable
from typing import NamedTuple

from octree_cli.cloud import geokeys
from octree_cli.cloud.crs import ReferenceSystem

EXTRA_BYTES = b"LASF_Spec", 4
LASZIP = b"laszip encoded", 22204
WAVEFORMS = 65535
COPC_INFO, COPC_HIERARCHY = (b"copc", 1), (b"copc", 1000)
INDEXES = {COPC_INFO, COPC_HIERARCHY, (b"LAStools", 30)}  # they point into their own file
POSITIONS = struct.Struct("<94xHII")  # the header's size, the points' start, the number of records

_WKT, _GEOKEYS = (b"LASF_Projection", 2112), (b"LASF_Projection", 34735)
_GEOKEY = struct.Struct("<4H")  # its number, the record with its value or 0, a count, the value
_HEADS = {False: struct.Struct("<2s16sHH32s"), True: struct.Struct("<2s16sHQ32s")}
_LARGEST_COPIED = 1 << 20  # a larger record, such as the waveforms, stays in the mapped file


class Record(NamedTuple):
    user: bytes
    number: int
    content: bytes | memoryview
    description: bytes = b""
    reserved: bytes = b""

    @property
    def kind(self) -> tuple[bytes, int]:
        return self.user, self.number

    @property
    def declares_system(self) -> bool:
        return self.user == _WKT[0] or self.kind == (b"liblas", _WKT[1])

    def head(self, extended: bool) -> bytes:
        fields = self.reserved, self.user, self.number, len(self.content), self.description
        return _HEADS[extended].pack(*fields)


def read_records(data: bytes | mmap.mmap) -> tuple[list[Record], int]:
    """The records between a file's header and its points, and where they end."""
    header_size, points_start, count = POSITIONS.unpack_from(data)
    return _read(data, header_size, points_start, count, extended=False)


def read_extended_records(data: bytes | mmap.mmap, start: int, count: int) -> list[Record]:
    return _read(data, start, len(data), count, extended=True)[0]


def _read(
    data: bytes | mmap.mmap, start: int, stop: int, count: int, extended: bool
) -> tuple[list[Record], int]:
    """The first `count` records, or as many as are whole, and where they end."""
    head, records = _HEADS[extended], list[Record]()
    while len(records) < count and start + head.size <= stop:
        reserved, user, number, size, description = head.unpack_from(data, start)
        if (end := start + head.size + size) > stop:
            break
        # The standard asks for ASCII here, and laspy opens no file that has other bytes.
        user = user.split(b"\0")[0].decode("ascii", "replace").encode("ascii", "replace")
        content = (data if size <= _LARGEST_COPIED else memoryview(data))[end - size : end]
        records.append(Record(user, number, content, description, reserved))
        start = end
    return records, start


def declared_system(records: Iterable[Record]) -> ReferenceSystem | None:
    contents = {r.kind: bytes(r.content) for r in records if r.kind in (_WKT, _GEOKEYS)}
    text = contents.get(_WKT, b"").split(b"\0")[0].decode(errors="replace").strip()
    directory = contents.get(_GEOKEYS, b"")
    entries = _GEOKEY.iter_unpack(directory[_GEOKEY.size : len(directory) // 8 * 8])
    keys = tuple((number, value) for number, elsewhere, _, value in entries if not elsewhere)
    return ReferenceSystem(text, keys) if text or keys else None


def wkt_record(text: str) -> Record:
    return Record(*_WKT, text.encode() + b"\0", b"OGC coordinate system WKT")


def geokeys_record(keys: geokeys.Keys) -> Record:
    entries = [(1, 1, 0, len(keys)), *((number, 0, 1, value) for number, value in keys)]
    content = b"".join(_GEOKEY.pack(*entry) for entry in entries)
    return Record(*_GEOKEYS, content, b"GeoKeyDirectoryTag")
