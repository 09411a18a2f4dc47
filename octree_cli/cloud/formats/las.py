"""LAS, LAZ and COPC, through laspy. The header's bounds are not used, and its count is checked."""

import io
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.crs import ReferenceSystem
from octree_cli.cloud.formats import copc, laz, laz_ahead
from octree_cli.cloud.formats.source import (
    BATCH,
    Bytes,
    Source,
    allocate,
    count_mismatch,
    refuse_second_file,
)
from octree_cli.cloud.las import laspy
from octree_cli.cloud.las.layout import Layout
from octree_cli.cloud.las.points import LasPoints
from octree_cli.cloud.las.records import POSITIONS, read_extended_records
from octree_cli.runtime import memory, parallel, progress
from octree_cli.runtime.arrays import parallel_copy
from octree_cli.runtime.errors import DataError

_TEXT_AND_DATE = slice(26, 94)
_RECORD_COUNT = slice(100, 104)
_LEGACY_POINT_COUNT = slice(107, 111)
_SHORTEST_HEADER = 227
_HEADER = (
    rb"LASF.{20}\x01[\0-\x05].{68}(?:[\xe3\xeb]\0|[\x77\x89]\x01)"  # with its version and size
)
_LASZIP_RECORD = re.compile(rb"(?s)..laszip encoded\0.\xbc\x56(..).{32}")


def read(source: Source) -> Iterator[Cloud]:
    header = _checked_header(source)
    first = source.part.rows(header.point_count).start
    with _row_reader(source, header, first) as read_into:
        sizes = (chunk.stop - chunk.start for chunk in source.part.chunks(header.point_count))
        yield from _clouds(source, header, read_into, sizes)


def excerpt(
    source: Source, region: Callable[[ReferenceSystem | None], Any]
) -> tuple[Callable[[Source], Iterator[Cloud]], int] | None:
    """Of COPC: a reader of the nodes that touch a box, and the number of the other points."""
    header = _checked_header(source)
    corners = region(Layout.read(source.data, header)[0].system)
    if corners is None or not header.are_points_compressed:
        return None
    chunks = laz.chunk_places(source, header)
    wanted = copc.chunks_touching(source.data, corners, chunks[:, :2], abs(header.scales).max())
    if wanted is None:
        return None
    count = int(chunks[wanted, 0].sum())

    def read_nodes(source: Source) -> Iterator[Cloud]:
        sizes = (chunk.stop - chunk.start for chunk in source.part.chunks(count))
        return _clouds(source, header, laz.reading_chunks(source, header, chunks[wanted]), sizes)

    return read_nodes, header.point_count - count


def _checked_header(source: Source) -> Any:
    header = _read_header(source.data)
    if not (np.isfinite([*header.scales, *header.offsets]).all() and header.scales.all()):
        raise DataError(f"damaged header: scales {header.scales}, offsets {header.offsets}")
    refuse_second_file(source.data, _end_of(source.data, header), _HEADER)
    if header.are_points_compressed:
        laz.check_sizes(source, header)
    else:
        _check_count(source.data, header)
    return header


def _clouds(
    source: Source, header: Any, read_into: laz.RowReader, sizes: Iterable[int]
) -> Iterator[Cloud]:
    layout, left_out = Layout.read(source.data, header)
    time_kind = layout.has_standard_time if "gps_time" in layout.standard_names else None
    for size in sizes:
        yield _read_chunk(read_into, layout, size, source.with_fields).with_origin(
            left_out=left_out, offsets=layout.offsets, has_standard_time=time_kind, has_las=True
        )


def layout_of(data: Bytes) -> Layout:
    return Layout.read(data, _read_header(data))[0]


def _read_chunk(read_into: laz.RowReader, layout: Layout, count: int, with_fields: bool) -> Cloud:
    points = allocate(count, np.float64)
    held = count if with_fields else min(count, BATCH)
    memory.require(held * layout.row_type.itemsize, "reading the points' fields")
    las = LasPoints.zeros(layout, held)
    for batch in parallel.blocks(count, BATCH):
        room = las.view(batch if with_fields else slice(batch.stop - batch.start))
        replace(room, rows=read_into(room.rows)).decode(points[batch], not with_fields)
        progress.report(batch.stop, count)
    return Cloud(points, crs=layout.system).replaced(las=las if with_fields else None)


def _row_reader(source: Source, header: Any, first: int) -> AbstractContextManager[laz.RowReader]:
    if header.are_points_compressed:
        return laz_ahead.decompressing(source, header, first)
    position = header.offset_to_point_data + first * header.point_format.size

    def read_into(rows: laz.Rows) -> laz.Rows:
        nonlocal position
        stored = np.ndarray(rows.shape, np.uint8, source.data, position)
        position += rows.nbytes
        if not source.with_fields:
            return stored
        parallel_copy(rows.reshape(-1), stored.reshape(-1))
        return rows

    return nullcontext(read_into)


def _read_header(data: Bytes) -> Any:
    """laspy's header, parsed without the texts and records on which laspy might fail."""
    header_size, points_start, _ = POSITIONS.unpack(
        data[: POSITIONS.size].ljust(POSITIONS.size, b"\xff")
    )
    if points_start > len(data):
        raise DataError("cut short: the file ends inside its LAS header")
    if not _SHORTEST_HEADER <= header_size <= points_start:
        raise DataError(
            f"damaged LAS header: {header_size} bytes long, with points from {points_start} on"
        )
    bare = bytearray(data[:header_size])
    bare[_TEXT_AND_DATE] = bytes(len(bare[_TEXT_AND_DATE]))
    laszip = _LASZIP_RECORD.search(data, header_size, points_start)
    bare[_RECORD_COUNT] = int(laszip is not None).to_bytes(4, "little")
    if laszip:
        settings = data[laszip.end() : laszip.end() + int.from_bytes(laszip[1], "little")]
        bare += laszip[0] + laz.with_usual_chunk_size(settings)
    try:
        header = laspy.LasHeader.read_from(io.BytesIO(bare.ljust(points_start, b"\0")))
    except (laspy.LaspyException, ValueError, struct.error) as error:
        raise DataError(f"damaged LAS header: {error!r}") from None
    header.point_count = header.point_count or int.from_bytes(data[_LEGACY_POINT_COUNT], "little")
    return header


def _end_of(data: Bytes, header: Any) -> int:
    """Where the header says that the points and any extended records end."""
    points_end = header.offset_to_point_data + header.point_count * header.point_format.size
    if header.are_points_compressed:
        points_end = laz.table_start(data, header)
    start = header.start_of_first_evlr
    records = read_extended_records(data, start, header.number_of_evlrs)
    end = start + sum(len(record.head(extended=True)) + len(record.content) for record in records)
    return min(max(points_end, end if records else 0, 1), len(data))


def _check_count(data: Bytes, header: Any) -> None:
    start, size = header.offset_to_point_data, header.point_format.size
    extended_records = header.start_of_first_evlr if header.number_of_evlrs else 0
    followers = extended_records, header.start_of_waveform_data_packet_record
    end = min([len(data), *(offset for offset in followers if offset >= start)])
    held = (end - start) // size
    surplus = np.frombuffer(data, np.uint8)[start + header.point_count * size : start + held * size]
    if held < header.point_count or surplus.any():  # zeros are padding
        raise count_mismatch(header.point_count, held)
