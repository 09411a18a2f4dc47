"""The compressed points of a LAZ file: how many there can be, and their records."""

import struct
from collections.abc import Iterator
from typing import Any

import laspy
import lazrs
import numpy as np

from octree_cli import memory, parallel, progress
from octree_cli.errors import DataError
from octree_cli.formats.source import Source, count_mismatch

_UNCHUNKED, _CHUNKED, _LAYERED = 1, 2, 3
_SETTINGS = struct.Struct("<H10xI16xH")  # the compressor, the points in a chunk, the items
_VARIABLE_CHUNKS = 0xFFFFFFFF
BATCH = 50_000 * max(16, 4 * parallel.THREADS)  # whole chunks of the usual size
_COORDINATES = laspy.DecompressionSelection.base().decompress_z()


def check_count(source: Source, header: Any) -> None:
    """Compare the header's count with the chunk table, before anything is allocated for it."""
    settings, compressor, chunk_size = _settings(header)
    if compressor == _UNCHUNKED:
        return
    data, start, declared = source.data, header.offset_to_point_data, header.point_count
    table_at = int.from_bytes(data[start : start + 8], "little", signed=True)
    if table_at == -1:  # the writer could not seek back, and put the offset last
        table_at = int.from_bytes(data[-8:], "little")
    chunk_count = int.from_bytes(data[table_at + 4 : table_at + 8], "little")
    if not (start + 8 <= table_at <= len(data) - 8 and chunk_count <= table_at - start):
        raise _damaged(f"the chunk table after its {declared:,} points is missing")
    chunks = _chunk_table(source, header, settings)
    if sum(size for _, size in chunks) > table_at - start:
        raise _damaged("its chunks are larger than the file")

    chunks = [(count, size) for count, size in chunks if size > header.point_format.size]
    most = least = sum(count for count, _ in chunks)
    if chunks and chunk_size != _VARIABLE_CHUNKS:
        least = most - chunk_size + 1
        if compressor == _LAYERED:  # such a chunk has its count after its first point
            at = start + 8 + sum(size for _, size in chunks[:-1]) + header.point_format.size
            most = least = most - chunk_size + int.from_bytes(data[at : at + 4], "little")
    if least == most != declared:
        raise count_mismatch(declared, most)
    if not least <= declared <= most:
        raise DataError(
            f"wrong count: the header declares {declared:,} points, the file holds "
            f"{least:,} to {most:,}"
        )
    # The header's counts by return vouch for its total; without them, ask the last chunk.
    if least < most and sum(header.number_of_points_by_return) != declared:
        end = start + 8 + sum(size for _, size in chunks)
        last_chunk = data[end - chunks[-1][1] : end]
        if _has_bytes_to_spare(last_chunk, declared - least + 1, settings):
            raise DataError(
                f"wrong count: the file holds more than the {declared:,} points declared"
            )


def _chunk_table(source: Source, header: Any, settings: bytes) -> list[tuple[int, int]]:
    """The points and the bytes of each chunk."""
    try:
        with source.stream() as stream:
            stream.seek(header.offset_to_point_data)
            return list(lazrs.read_chunk_table(stream, lazrs.LazVlr(settings)))
    except lazrs.LazrsError as error:
        raise _damaged(error) from None


def _has_bytes_to_spare(chunk: bytes, count: int, settings: bytes) -> bool:
    """A chunk's last point needs its last bytes."""
    shortened = chunk[:-4]
    size = count * lazrs.LazVlr(settings).item_size()
    memory.require(size, "checking the count")
    try:
        table = [(count, len(shortened))]
        lazrs.decompress_points_with_chunk_table(shortened, settings, np.zeros(size, "u1"), table)
    except lazrs.LazrsError:
        return False
    return True


def decompress(source: Source, header: Any, first: int, stop: int) -> Iterator[Any]:
    """Batches of records, each valid until the next. Fields that are not wanted may be unfilled."""
    settings, compressor, chunk_size = _settings(header)
    # The parallel reader buffers a whole chunk, and stops the process if it cannot.
    is_huge = max(BATCH, header.point_count) < chunk_size != _VARIABLE_CHUNKS
    backend = laspy.LazBackend.Lazrs if is_huge else laspy.LazBackend.LazrsParallel
    if first == stop:
        return
    if first and chunk_size == _VARIABLE_CHUNKS:  # among those, lazrs seeks to a wrong point
        yield _from_whole_chunks(source, header, settings, first, stop)
        return
    if compressor != _UNCHUNKED:  # lazrs panics on those, and prints that it did
        try:
            for batch in _batches(source, header, backend, first, stop):
                yield batch
                first += BATCH
            return
        except BaseException as error:
            # After an ordinary error the data is bad, and LASzip would make points out of it.
            if type(error).__name__ != "PanicException" and "not supported" not in str(error):
                raise
    yield from _batches(source, header, laspy.LazBackend.Laszip, first, stop)


def _from_whole_chunks(source: Source, header: Any, settings: bytes, first: int, stop: int) -> Any:
    chunks, size = _chunk_table(source, header, settings), header.point_format.size
    points, starts = np.cumsum([(0, header.offset_to_point_data + 8), *chunks], axis=0).T
    low, high = points.searchsorted(first, side="right") - 1, points.searchsorted(stop)
    records = np.zeros((points[high] - points[low]) * size, np.uint8)
    packed = source.data[starts[low] : starts[high]]
    try:
        lazrs.decompress_points_with_chunk_table(packed, settings, records, chunks[low:high])
    except lazrs.LazrsError as error:
        raise _damaged(error) from None
    return records[(first - points[low]) * size :]


def _batches(source: Source, header: Any, backend: Any, first: int, stop: int) -> Iterator[Any]:
    with source.stream() as stream:
        try:
            stream.seek(header.offset_to_point_data)
            wanted = laspy.DecompressionSelection.all() if source.with_fields else _COORDINATES
            reader = backend.create_reader(stream, header, wanted)
            if first:
                reader.seek(first)
            # `read_n_points` takes fresh memory for each batch, which adds a tenth to the time.
            is_laszip = backend == laspy.LazBackend.Laszip
            fill = (
                reader.unzipper.decompress_into
                if is_laszip
                else reader.decompressor.decompress_many
            )
            size = header.point_format.size
            buffer = np.zeros(min(BATCH, stop - first) * size, np.uint8).data
            for done in range(first, stop, BATCH):
                progress.report(done, stop)
                fill(batch := buffer[: (stop - done) * size])
                yield batch
        except Exception as error:  # each back end has errors of its own
            raise _damaged(f"{header.point_count:,} points cannot be read ({error})") from None


def _settings(header: Any) -> tuple[bytes, int, int]:
    settings = header.vlrs[0].record_data_bytes() if header.vlrs else b""
    if len(settings) < _SETTINGS.size:
        raise _damaged("it has no LASzip record")
    compressor, chunk_size, item_count = _SETTINGS.unpack_from(settings)
    # Both back ends can crash on a record that does not describe the header's point format.
    point_format = header.point_format
    usual = lazrs.LazVlr.new_for_compression(point_format.id, point_format.num_extra_bytes)
    items, usual_items = (_items(record) for record in (settings, usual.record_data()))
    compressors = (_LAYERED,) if point_format.id >= 6 else (_UNCHUNKED, _CHUNKED)
    if compressor not in compressors or items != usual_items or item_count != len(items):
        raise _damaged(f"its LASzip record does not fit point format {point_format.id}")
    return settings, compressor, chunk_size


def _items(settings: bytes) -> list[bytes]:
    """The type and size of each part of a point, without its version."""
    return [settings[at : at + 4] for at in range(_SETTINGS.size, len(settings) - 5, 6)]


def _damaged(cause: object) -> DataError:
    return DataError(f"cut short or damaged LAZ: {cause}")
