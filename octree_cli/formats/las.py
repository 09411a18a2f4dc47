"""LAS, LAZ and COPC, through laspy. The header's bounds are not used, and its count is checked."""

import io
import re
import struct
from collections.abc import Iterator
from typing import Any

import laspy
import numpy as np

from octree_cli import memory, parallel
from octree_cli.errors import DataError
from octree_cli.formats import laz
from octree_cli.formats.las_file import LAYOUT, LasFile
from octree_cli.formats.scan import Scan
from octree_cli.formats.source import Bytes, Points, Source, allocate, count_mismatch

_TEXT_AND_DATE = slice(26, 94)
_RECORD_COUNT = slice(100, 104)
_LEGACY_POINT_COUNT = slice(107, 111)
_LASZIP_RECORD = re.compile(rb"(?s)..laszip encoded\0.\xbc\x56(..).{32}")


def read(source: Source) -> Iterator[Scan]:
    header = _read_header(source.data)
    if not (np.isfinite([*header.scales, *header.offsets]).all() and header.scales.all()):
        raise DataError(f"damaged header: scales {header.scales}, offsets {header.offsets}")
    if header.are_points_compressed:
        laz.check_count(source, header)
    else:
        _check_count(source.data, header)
    for chunk in source.share.chunks(header.point_count):
        yield _read_chunk(source, header, chunk)


def _read_chunk(source: Source, header: Any, chunk: slice) -> Scan:
    size = header.point_format.size
    if header.are_points_compressed:
        batches = laz.decompress(source, header, chunk.start, chunk.stop)
    else:
        start = header.offset_to_point_data + chunk.start * size
        batches = iter([memoryview(source.data)[start:]])

    points, done = allocate(chunk.stop - chunk.start, np.float64), 0
    kept = len(points) * source.with_fields
    memory.require(kept * size, "reading the points' fields")
    rows = np.empty((kept, size), np.uint8)
    for batch in batches:
        count = min(len(batch) // size, len(points) - done)
        integers = np.ndarray((count, 3), "<i4", batch, strides=(size, 4))  # lead every format
        _scale(integers, header, points[done:])
        if kept:
            rows[done : done + count] = np.ndarray((count, size), np.uint8, batch)
        done += count
    if not source.with_fields:
        return Scan(points)
    las, left_out = LasFile.of(source.data, header, rows)
    return Scan(points, left_out=left_out, las=las)


def _scale(integers: Any, header: Any, points: Points) -> None:
    def scale(block: slice) -> None:
        with np.errstate(over="ignore"):  # holds only in the thread that sets it
            for axis in range(3):
                scaled = integers[block, axis] * header.scales[axis]
                np.add(scaled, header.offsets[axis], out=points[block, axis])

    run = parallel.each if header.are_points_compressed else parallel.each_with_progress
    run(scale, parallel.blocks(len(integers), 1 << 15))


def _read_header(data: Bytes) -> Any:
    """laspy is shown only what the coordinates depend on, so that no text can block a file."""
    header_size, points_start, _ = LAYOUT.unpack(data[: LAYOUT.size].ljust(LAYOUT.size, b"\xff"))
    if points_start > len(data):
        raise DataError("cut short: the file ends inside its LAS header")
    bare = bytearray(data[:header_size])
    bare[_TEXT_AND_DATE] = bytes(len(bare[_TEXT_AND_DATE]))
    laszip = _LASZIP_RECORD.search(data, header_size, points_start)
    bare[_RECORD_COUNT] = int(laszip is not None).to_bytes(4, "little")
    if laszip:
        bare += data[laszip.start() : laszip.end() + int.from_bytes(laszip[1], "little")]
    try:
        header = laspy.LasHeader.read_from(io.BytesIO(bare.ljust(points_start, b"\0")))
    except (laspy.LaspyException, ValueError, struct.error) as error:
        raise DataError(f"damaged LAS header: {error!r}") from None
    header.point_count = header.point_count or int.from_bytes(data[_LEGACY_POINT_COUNT], "little")
    return header


def _check_count(data: Bytes, header: Any) -> None:
    start, size = header.offset_to_point_data, header.point_format.size
    extended_records = header.start_of_first_evlr if header.number_of_evlrs else 0
    followers = extended_records, header.start_of_waveform_data_packet_record
    end = min([len(data), *(offset for offset in followers if offset >= start)])
    held = (end - start) // size
    surplus = np.frombuffer(data, np.uint8)[start + header.point_count * size : start + held * size]
    if held < header.point_count or surplus.any():  # zeros are padding
        raise count_mismatch(header.point_count, held)
