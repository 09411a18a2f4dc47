"""All of a LAS file, kept as bytes so that what this program does not understand survives."""

import struct
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import laspy
import numpy as np
from laspy.vlrs.known import ExtraBytesStruct
from numpy.typing import NDArray

from octree_cli.formats.scan import Fields, named_fields
from octree_cli.formats.source import Bytes, Points

EXTRA_BYTES = b"LASF_Spec", 4
WAVEFORMS = 65535
LASZIP = b"laszip encoded", 22204
DESCRIPTOR_SIZE = 192
LAYOUT = struct.Struct("<94xHII")  # the header's size, the points' start, the number of records

_INDEXES = {(b"copc", 1), (b"copc", 1000), (b"LAStools", 30)}  # they point into the old file
_RECORD_HEADS = {False: struct.Struct("<2s16sHH32s"), True: struct.Struct("<2s16sHQ32s")}


class Record(NamedTuple):
    """A variable length record."""

    user: bytes
    number: int
    content: bytes | memoryview
    description: bytes = b""
    reserved: bytes = b""

    @property
    def kind(self) -> tuple[bytes, int]:
        return self.user, self.number

    def head(self, extended: bool) -> bytes:
        fields = self.reserved, self.user, self.number, len(self.content), self.description
        return _RECORD_HEADS[extended].pack(*fields)


class Extra(NamedTuple):
    """A field in each point's extra bytes."""

    name: str
    dtype: np.dtype[Any]
    descriptor: bytes

    @classmethod
    def described_by(cls, descriptor: bytes) -> Self:
        parsed = ExtraBytesStruct.from_buffer_copy(descriptor)
        return cls(parsed.name.decode(errors="replace"), parsed.dtype(), descriptor)

    @classmethod
    def new(cls, name: str, data_type: int, options: int = 0) -> Self:
        descriptor = struct.pack("<2xBB32s", data_type, options, name.encode())
        return cls.described_by(descriptor.ljust(DESCRIPTOR_SIZE, b"\0"))

    def scaled(self, stored: NDArray[Any]) -> NDArray[Any]:
        parsed = ExtraBytesStruct.from_buffer_copy(self.descriptor)
        if not parsed.data_type or (parsed.scale is None and parsed.offset is None):
            return stored
        scale, offset = parsed.scale, parsed.offset
        return np.asarray(
            stored * (1 if scale is None else scale) + (0 if offset is None else offset)
        )


@dataclass(frozen=True)
class LasFile:
    header: Any  # laspy's, for the version, the point format, the scales and the offsets
    header_bytes: bytes
    rows: NDArray[np.uint8]  # (points, bytes of each)
    extras: tuple[Extra, ...] = ()  # for all the extra bytes
    records: tuple[Record, ...] = ()
    padding: bytes = b""  # between those and the points
    extended_records: tuple[Record, ...] = ()

    @classmethod
    def of(cls, data: Bytes, header: Any, rows: NDArray[np.uint8]) -> tuple[Self, tuple[str, ...]]:
        """And what of the file it leaves out."""
        header_size, points_start, count = LAYOUT.unpack_from(data)
        records, end = read_records(data)
        start, extended_count = header.start_of_first_evlr, header.number_of_evlrs
        if not extended_count:  # in LAS 1.3, the waveforms are the only such record
            start = header.start_of_waveform_data_packet_record
            extended_count = int(points_start < start < len(data))
        extended, _ = _read_records(data, start, len(data), extended_count, extended=True)

        every = [*records, *extended]
        losses = {
            "records that are damaged": len(every) < count + extended_count,
            "the spatial index": any(record.kind in _INDEXES for record in every),
            "the waveforms in the .wdp file": header.global_encoding.waveform_data_packets_external,
        }
        remade = {*_INDEXES, EXTRA_BYTES, LASZIP}
        extra_size = rows.shape[1] - laspy.PointFormat(header.point_format.id).size
        file = cls(
            header,
            data[:header_size],
            rows,
            _extras(b"".join(r.content for r in every if r.kind == EXTRA_BYTES), extra_size),
            tuple(record for record in records if record.kind not in remade),
            data[end:points_start] if len(records) == count else b"",
            tuple(record for record in extended if record.kind not in remade),
        )
        return file, tuple(what for what, is_lost in losses.items() if is_lost)

    @property
    def point_format(self) -> Any:
        """Without the extra bytes."""
        return laspy.PointFormat(self.header.point_format.id)

    def columns(self) -> Any:
        """A view of the rows, with the standard fields in "standard" and extra field i in "i"."""
        extras = [(str(index), extra.dtype) for index, extra in enumerate(self.extras)]
        return self.rows.view([("standard", self.point_format.dtype()), *extras])[:, 0]

    def standard(self) -> Any:
        return laspy.PackedPointRecord(self.columns()["standard"], self.point_format)

    def extra_names(self) -> list[str]:
        return [extra.name for extra in self.extras]

    def fields(self) -> Fields:
        standard, columns = self.standard(), self.columns()
        _x, _y, _z, *names = self.point_format.dimension_names
        return named_fields(
            [(name, np.asarray(standard[name])) for name in names]
            + [(extra.name, extra.scaled(columns[str(i)])) for i, extra in enumerate(self.extras)]
        )

    def take(self, rows: NDArray[np.integer[Any]]) -> Self:
        return replace(self, rows=self.rows.take(rows, axis=0))

    def moved_to(self, points: Points) -> Self:
        """With the coordinates nearest to `points` that its scales allow."""
        moved = replace(self, rows=self.rows.copy())
        for axis, name in enumerate("XYZ"):
            steps = (points[:, axis] - self.header.offsets[axis]) / self.header.scales[axis]
            moved.columns()["standard"][name] = np.rint(steps)
        return moved

    def coordinates(self, axis: int) -> NDArray[np.float64]:
        steps = self.columns()["standard"]["XYZ"[axis]]
        return np.asarray(steps * self.header.scales[axis] + self.header.offsets[axis])


def read_records(data: Bytes) -> tuple[list[Record], int]:
    """The records between a file's header and its points, and where they end."""
    header_size, points_start, count = LAYOUT.unpack_from(data)
    return _read_records(data, header_size, points_start, count, extended=False)


def _read_records(
    data: Bytes, start: int, stop: int, count: int, extended: bool
) -> tuple[list[Record], int]:
    """Those of `count` records that are whole, and where they end."""
    head, records = _RECORD_HEADS[extended], list[Record]()
    while len(records) < count and start + head.size <= stop:
        reserved, user, number, size, description = head.unpack_from(data, start)
        if (end := start + head.size + size) > stop:
            break
        # The standard asks for ASCII here, and laspy opens no file that has other bytes.
        user = user.split(b"\0")[0].decode("ascii", "replace").encode("ascii", "replace")
        records.append(
            Record(user, number, memoryview(data)[end - size : end], description, reserved)
        )
        start = end
    return records, start


def _extras(descriptors: bytes, size: int) -> tuple[Extra, ...]:
    """The fields that `size` extra bytes hold. Bytes that nothing describes become one too."""
    extras = []
    for start in range(0, len(descriptors) - DESCRIPTOR_SIZE + 1, DESCRIPTOR_SIZE):
        try:
            extra = Extra.described_by(descriptors[start : start + DESCRIPTOR_SIZE])
        except laspy.LaspyException:  # a type that the standard does not have
            break
        if extra.dtype.itemsize > size:
            break
        extras.append(extra)
        size -= extra.dtype.itemsize
    for start in range(0, size, 255):
        extras.append(Extra.new(f"undescribed_{start}", 0, min(size - start, 255)))
    return tuple(extras)
