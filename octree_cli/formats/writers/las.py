"""LAS and LAZ. A scan that came from either keeps its header, its records and its points' bytes."""

import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from laspy.extradims import get_id_for_extra_dim_type

from octree_cli.formats.las_file import (
    DESCRIPTOR_SIZE,
    EXTRA_BYTES,
    LASZIP,
    WAVEFORMS,
    Extra,
    LasFile,
    Record,
)
from octree_cli.formats.scan import Fields, Scan, holds, unused_name
from octree_cli.formats.writers.laz import compress, write_rows
from octree_cli.formats.writers.new_las import new_las

_MOST_EXTRAS = 0xFFFF // DESCRIPTOR_SIZE
_NAME_BYTES = 32
_COMPRESSED = 0x80
_STAND_INS = {"b1": "u1", "f2": "f4"}


def write(file: BinaryIO, scan: Scan, suffix: str) -> list[str]:
    left_out = []
    if not np.isfinite(scan.points).all():
        finite = np.flatnonzero(np.isfinite(scan.points).all(axis=1))
        left_out.append(f"the rows with NaN or infinity ({len(scan.points) - len(finite):,})")
        scan = scan.take(finite)
    las, fields, lost = (scan.las, scan.fields, []) if scan.las else new_las(scan)
    las, unfit = _with_extras(las, fields) if fields else (las, [])

    records = list(las.records)
    if las.extras:
        descriptors = b"".join(extra.descriptor for extra in las.extras)
        records.append(Record(*EXTRA_BYTES, descriptors, b"Extra Bytes Record"))
    compressed = compress(las) if suffix == ".laz" else None
    if compressed:
        records.append(Record(*LASZIP, compressed.settings, b"LASzip"))

    file.write(las.header_bytes)
    _write_records(file, records, extended=False)
    file.write(las.padding)
    points_start = file.tell()
    if compressed:
        compressed.write(file)
    else:
        write_rows(las, file.write)
    starts = _write_records(file, las.extended_records, extended=True)
    end = file.tell()
    file.seek(0)
    file.write(_header(las, points_start, len(records), bool(compressed), starts))
    file.seek(end)
    return left_out + lost + unfit


def _with_extras(las: LasFile, fields: Fields) -> tuple[LasFile, list[str]]:
    """With fields as extra bytes, in place of any of their names; and those that cannot be."""
    old = las.columns()
    columns = [(e, old[str(i)]) for i, e in enumerate(las.extras) if e.name not in fields]
    standard = {*las.point_format.dimension_names, *las.point_format.dtype().names}
    left_out = []
    for name, values in fields.items():
        code = _STAND_INS.get(values.dtype.str[1:], values.dtype.str[1:])
        if not holds(code, values[:0]) or values.itemsize > 8 or len(columns) == _MOST_EXTRAS:
            left_out.append(f"the field {name}")
            continue
        stored = (f"{name}_raw" if name in standard else name).encode(errors="replace")
        taken = {extra.name for extra, _ in columns}
        short = stored[:_NAME_BYTES].decode(errors="ignore")
        if short in taken:
            short = unused_name(stored[: _NAME_BYTES - 4].decode(errors="ignore"), taken)
        columns.append((Extra.new(short, get_id_for_extra_dim_type(np.dtype(code))), values))

    extras = tuple(extra for extra, _ in columns)
    size = las.point_format.size
    rows = np.empty((len(las.rows), size + sum(e.dtype.itemsize for e in extras)), np.uint8)
    rows[:, :size] = las.rows[:, :size]
    las = replace(las, rows=rows, extras=extras)
    for index, (_, values) in enumerate(columns):
        las.columns()[str(index)] = values
    return las, left_out


def _write_records(file: BinaryIO, records: Sequence[Record], extended: bool) -> list[int]:
    """Returns where each starts."""
    starts = []
    for record in records:
        starts.append(file.tell())
        file.writelines([record.head(extended), record.content])
    return starts


def _header(
    las: LasFile, points_start: int, records: int, compressed: bool, extended_starts: list[int]
) -> bytearray:
    """The old header, with what the new points and records change."""
    header, (count, size) = bytearray(las.header_bytes), las.rows.shape
    format_id, minor = las.point_format.id, las.header.version.minor
    by_return = np.bincount(np.asarray(las.standard()["return_number"]), minlength=16)[1:].tolist()
    legacy = [count, *by_return[:5]] if format_id < 6 or minor < 4 else [0] * 6
    layout = points_start, records, format_id | _COMPRESSED * compressed, size
    struct.pack_into("<IIBH6I", header, 96, *layout, *legacy)

    axes = (las.coordinates(axis) if count else np.zeros(1) for axis in range(3))
    struct.pack_into("<6d", header, 179, *(end for a in axes for end in (a.max(), a.min())))
    if minor >= 3:
        numbers = [record.number for record in las.extended_records]  # writers misspell its user
        waveforms = extended_starts[numbers.index(WAVEFORMS)] if WAVEFORMS in numbers else 0
        struct.pack_into("<Q", header, 227, waveforms)
    if minor >= 4:
        extended = min(extended_starts, default=0), len(extended_starts)
        struct.pack_into("<QIQ15Q", header, 235, *extended, count, *by_return)
    return header
