"""All of a LAS file but its points: the header, the point format, the grid and the records."""

import io
import mmap
import struct
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, NamedTuple, Self

import laspy
import numpy as np

from octree_cli.cloud import geokeys
from octree_cli.cloud.crs import ReferenceSystem, epsg_code, parts
from octree_cli.cloud.fields import AXES, unused_name
from octree_cli.cloud.las import records as vlr
from octree_cli.cloud.las.extras import Extra, read_extras
from octree_cli.cloud.las.records import Record
from octree_cli.cloud.names import renamings

FIRST_EXTENDED_FORMAT = 6  # those from here on need LAS 1.4, and a reference system in WKT
FORMATS = range(11)

# Positions in the header.
SOURCE_ID, ENCODING, _MINOR_VERSION, _HEADER_SIZE = slice(4, 6), 6, 25, 94
_STANDARD_GPS_TIME, _HAS_WAVEFORMS, _USES_WKT = 0b1, 0b110, 0b10000  # flags at ENCODING

_HEADER_SIZES = 227, 227, 227, 235, 375  # by minor version
_LEAST_MINOR_VERSIONS = 0, 0, 2, 2, 3, 3, 4, 4, 4, 4, 4  # by point format

point_format = cache(laspy.PointFormat)


class Slot(NamedTuple):
    """Where a field lies in the extra bytes."""

    extra: int
    component: int | None  # in an extra of several values


@dataclass(frozen=True)
class Layout:
    header: bytes  # as it was read; a writer updates what the other attributes and the points give
    format_id: int
    scales: tuple[float, ...]
    offsets: tuple[float, ...]
    extras: tuple[Extra, ...] = ()  # they cover all the extra bytes
    records: tuple[Record, ...] = ()
    padding: bytes = b""  # between the records and the points
    extended_records: tuple[Record, ...] = ()

    @classmethod
    def new(cls) -> Self:
        header = laspy.LasHeader(point_format=FIRST_EXTENDED_FORMAT, version="1.4")
        header.generating_software, header.global_encoding.wkt = "octree-cli", True
        header.write_to(stream := io.BytesIO())
        return cls(stream.getvalue(), FIRST_EXTENDED_FORMAT, (1.0,) * 3, (0.0,) * 3)

    @classmethod
    def read(cls, data: bytes | mmap.mmap, header: Any) -> tuple[Self, tuple[str, ...]]:
        """A file's layout, and the names of the parts that are not kept. `header` is laspy's."""
        header_size, points_start, count = vlr.POSITIONS.unpack_from(data)
        records, end = vlr.read_records(data)
        start, extended_count = header.start_of_first_evlr, header.number_of_evlrs
        if not extended_count:  # in LAS 1.3, the waveforms are the only such record
            start = header.start_of_waveform_data_packet_record
            extended_count = int(points_start < start < len(data))
        extended = vlr.read_extended_records(data, start, extended_count)

        every = [*records, *extended]
        losses = {
            "records that are damaged": len(every) < count + extended_count,
            "the spatial index": any(record.kind in vlr.INDEXES for record in every),
            "the waveforms in the .wdp file": header.global_encoding.waveform_data_packets_external,
        }
        remade = {*vlr.INDEXES, vlr.EXTRA_BYTES, vlr.LASZIP}
        descriptors = b"".join(r.content for r in every if r.kind == vlr.EXTRA_BYTES)
        format_id = header.point_format.id
        layout = cls(
            data[:header_size],
            format_id,
            tuple(header.scales.tolist()),
            tuple(header.offsets.tolist()),
            read_extras(descriptors, header.point_format.size - point_format(format_id).size),
            tuple(record for record in records if record.kind not in remade),
            data[end:points_start] if len(records) == count else b"",
            tuple(record for record in extended if record.kind not in remade),
        )
        return layout, tuple(what for what, is_lost in losses.items() if is_lost)

    @property
    def minor_version(self) -> int:
        return self.header[_MINOR_VERSION]

    @property
    def is_copc(self) -> bool:
        """Whether the first record is COPC's. It can be only in an output: readers drop it."""
        return bool(self.records) and self.records[0].kind == vlr.COPC_INFO

    @property
    def has_standard_time(self) -> bool:
        return bool(self.header[ENCODING] & _STANDARD_GPS_TIME)

    @property
    def point_format(self) -> Any:
        """laspy's point format, without the extra bytes."""
        return point_format(self.format_id)

    @cached_property
    def row_type(self) -> np.dtype[Any]:
        """A point's bytes: the standard fields under "standard", and extra i under "i"."""
        extras = [(str(index), extra.dtype) for index, extra in enumerate(self.extras)]
        return np.dtype([("standard", self.point_format.dtype()), *extras])

    @property
    def standard_names(self) -> tuple[str, ...]:
        return standard_names(self.format_id)

    @cached_property
    def slots(self) -> dict[str, Slot]:
        """The fields in the extra bytes, by their names in a cloud."""
        slots, taken = {}, {*AXES, *self.standard_names}
        for index, extra in enumerate(self.extras):
            for component in range(extra.dtype.shape[0]) if extra.dtype.shape else [None]:
                name = extra.name if component is None else f"{extra.name}_{component}"
                name = unused_name(name, taken)
                taken.add(name)
                slots[name] = Slot(index, component)
        renamed = renamings([*self.standard_names, *slots])
        return {renamed.get(name, name): slot for name, slot in slots.items()}

    @property
    def names(self) -> tuple[str, ...]:
        return *self.standard_names, *self.slots

    def names_kept_in(self, other: Layout) -> set[str]:
        """The fields whose bytes `LasPoints.in_layout(other)` carries over."""
        meanings = {extra.meaning for extra in other.extras}
        kept = (n for n, slot in self.slots.items() if self.extras[slot.extra].meaning in meanings)
        return {*self.standard_names, *kept}

    @property
    def system(self) -> ReferenceSystem | None:
        return vlr.declared_system([*self.records, *self.extended_records])

    @property
    def other_records(self) -> list[Record]:
        """The records that do not declare the reference system."""
        return [r for r in (*self.records, *self.extended_records) if not r.declares_system]

    def with_minor_version(self, least: int) -> Self:
        if self.minor_version >= least:
            return self
        least = min(least, len(_HEADER_SIZES) - 1)
        known = self.header[: _HEADER_SIZES[self.minor_version]]
        header = bytearray(known.ljust(_HEADER_SIZES[least], b"\0"))
        header[_MINOR_VERSION] = least
        struct.pack_into("<H", header, _HEADER_SIZE, len(header))
        return replace(self, header=bytes(header))

    def in_version_1_4(self) -> Self:
        """A copy with a LAS 1.4 header of the standard size, flagged as using WKT."""
        header = bytearray(self.with_minor_version(4).header[: _HEADER_SIZES[4]])
        header[_MINOR_VERSION] = 4
        header[ENCODING] = header[ENCODING] & ~_HAS_WAVEFORMS | _USES_WKT
        struct.pack_into("<H", header, _HEADER_SIZE, len(header))
        return replace(self, header=bytes(header))

    def without_waveforms(self) -> Self:
        """A copy without waveforms, whose other extended records are copied out of the file."""
        kept = (record for record in self.extended_records if record.number != vlr.WAVEFORMS)
        copies = tuple(record._replace(content=bytes(record.content)) for record in kept)
        return replace(self, extended_records=copies)

    def with_time_kind(self, is_standard: bool) -> Self:
        header = bytearray(self.header)
        header[ENCODING] = header[ENCODING] & ~_STANDARD_GPS_TIME | _STANDARD_GPS_TIME * is_standard
        return replace(self, header=bytes(header))

    def with_format(self, format_id: int) -> Self:
        if format_id == self.format_id:
            return self
        raised = self.with_minor_version(_LEAST_MINOR_VERSIONS[format_id])
        raised = replace(raised, format_id=format_id)
        if self.format_id < FIRST_EXTENDED_FORMAT <= format_id and self.system and self.system.crs:
            return raised.with_system(self.system)
        return raised

    def with_system(self, system: ReferenceSystem | None) -> Self:
        """A copy that declares `system`: by GeoTIFF keys where the version needs them, or WKT."""
        layout = self
        declaring = []
        crs = system.crs if system else None
        keys = None
        if crs and self.minor_version < 4:
            keys = geokeys.from_codes(parts(crs)[0], [epsg_code(part) or 0 for part in parts(crs)])
        if keys:
            declaring = [vlr.geokeys_record(keys)]
        elif crs:
            layout, declaring = self.with_minor_version(4), [vlr.wkt_record(_wkt(crs))]
        header = bytearray(layout.header)
        if declaring:
            header[ENCODING] = header[ENCODING] & ~_USES_WKT | _USES_WKT * (not keys)
        return replace(
            layout,
            header=bytes(header),
            records=(*declaring, *(r for r in self.records if not r.declares_system)),
            extended_records=tuple(r for r in self.extended_records if not r.declares_system),
        )


@cache
def standard_names(format_id: int) -> tuple[str, ...]:
    _x, _y, _z, *names = point_format(format_id).dimension_names
    return tuple(names)


def formats_that_hold(format_ids: Iterable[int]) -> list[int]:
    """The point formats with every field of the given ones, the smallest first."""
    needed = {name for format_id in format_ids for name in standard_names(format_id)}
    needed.discard("scan_angle_rank")  # the extended formats have it as `scan_angle`
    return [format_id for format_id in FORMATS if needed <= set(standard_names(format_id))]


def _wkt(crs: Any) -> str:
    """The system in WKT 1, as LAS asks, or in WKT 2 if the first cannot express it."""
    import pyproj

    try:
        return str(crs.to_wkt("WKT1_GDAL", output_axis_rule=True))
    except pyproj.exceptions.CRSError:
        return str(crs.to_wkt())
