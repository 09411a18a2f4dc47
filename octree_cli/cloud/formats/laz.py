"""The compressed points of a LAZ file: how many there can be, and their records."""

import io
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import lazrs
import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.formats.source import BATCH, Bytes, Source, count_mismatch
from octree_cli.cloud.las import laspy
from octree_cli.runtime import forks, memory
from octree_cli.runtime.errors import DataError

_UNCHUNKED, _CHUNKED, _LAYERED = 1, 2, 3
_SETTINGS = struct.Struct("<H10xI16xH")  # the compressor, the points in a chunk, the items
_CHUNK_SIZE, _VARIABLE_CHUNKS = slice(12, 16), 0xFFFFFFFF
_MOST_POINTS_PER_BYTE = 10_000  # equal points pack about a tenth as well
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # by point format; each extra byte adds one
_COORDINATES = laspy.DecompressionSelection.base().decompress_z().decompress_flags()

Rows = NDArray[np.uint8]
# Takes room for the next points' bytes. Returns it filled, or else a view of those bytes.
RowReader = Callable[[Rows], Rows]


class Settings(NamedTuple):
    """How a file's points are compressed."""

    record: bytes  # LASzip's
    compressor: int
    chunk_size: int  # in points

    @property
    def can_seek(self) -> bool:
        """Among chunks of variable size, lazrs seeks to a wrong point."""
        return self.chunk_size != _VARIABLE_CHUNKS

    def is_parallel(self, point_count: int) -> bool:
        """The parallel reader buffers a whole chunk, and stops the process if it cannot."""
        is_huge = max(BATCH, point_count) < self.chunk_size != _VARIABLE_CHUNKS
        return self.compressor != _UNCHUNKED and not is_huge


def with_usual_chunk_size(settings: bytes) -> bytes:
    """LAStools marks chunks of variable size with 0, which lazrs does not know."""
    if settings[_CHUNK_SIZE] != bytes(4):
        return settings
    return settings[: _CHUNK_SIZE.start] + b"\xff" * 4 + settings[_CHUNK_SIZE.stop :]


def table_start(data: Bytes, header: Any) -> int:
    """Where the file says that its chunk table is."""
    start = header.offset_to_point_data
    table_at = int.from_bytes(data[start : start + 8], "little", signed=True)
    if table_at == -1:  # the writer could not seek back, and put the offset last
        return int.from_bytes(data[-8:], "little")
    return table_at


def check_sizes(source: Source, header: Any) -> None:
    """Compare every count and size with the file, before a library allocates memory for it."""
    settings, compressor, chunk_size = settings_of(header)
    data, start, declared = source.data, header.offset_to_point_data, header.point_count
    if compressor == _UNCHUNKED:
        _require_room(declared, len(data) - start)
        return
    table_at = table_start(data, header)
    chunk_count = int.from_bytes(data[table_at + 4 : table_at + 8], "little")
    if not (start + 8 <= table_at <= len(data) - 8 and chunk_count <= table_at - start):
        raise _damaged(f"the chunk table after its {declared:,} points is missing")
    chunks = _chunk_table(source, header, settings)
    if sum(size for _, size in chunks) > table_at - start:
        raise _damaged("its chunks are larger than the file")
    if chunk_size == _VARIABLE_CHUNKS and any(count > declared for count, _ in chunks):
        raise _damaged("a chunk has more points than the file")
    if compressor == _LAYERED:
        _check_layers(data, header, [size for _, size in chunks])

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
    _require_room(declared, table_at - start)
    # The header's counts by return confirm its total. Without them, decode the last chunk.
    if least < most and sum(header.number_of_points_by_return) != declared:
        end = start + 8 + sum(size for _, size in chunks)
        last_chunk = data[end - chunks[-1][1] : end]
        if _has_bytes_to_spare(last_chunk, declared - least + 1, settings):
            raise DataError(
                f"wrong count: the file holds more than the {declared:,} points declared"
            )


def _require_room(points: int, size: int) -> None:
    if points > _MOST_POINTS_PER_BYTE * size:
        raise _damaged(f"{size:,} bytes cannot hold {points:,} points")


def _check_layers(data: Bytes, header: Any, chunk_sizes: list[int]) -> None:
    """A chunk has its first point, its count, the size of each layer, and the layers."""
    point_format, start = header.point_format, header.offset_to_point_data + 8
    sizes = struct.Struct(
        f"<{point_format.size + 4}x{_LAYERS[point_format.id] + point_format.num_extra_bytes}I"
    )
    for size in chunk_sizes:
        is_empty = size <= point_format.size
        if not is_empty and (
            size < sizes.size or sizes.size + sum(sizes.unpack_from(data, start)) > size
        ):
            raise _damaged("a chunk's layers are larger than the chunk")
        start += size


def _chunk_table(source: Source, header: Any, settings: bytes) -> list[tuple[int, int]]:
    """The points and the bytes of each chunk."""
    with source.stream() as stream, _decoding("its chunk table"):
        stream.seek(header.offset_to_point_data)
        return list(lazrs.read_chunk_table(stream, lazrs.LazVlr(settings)))


def _has_bytes_to_spare(chunk: bytes, count: int, settings: bytes) -> bool:
    """Whether `count` points decode without the chunk's last bytes, so that more must follow."""
    layout = lazrs.LazVlr(settings)
    memory.require(size := count * layout.item_size(), "checking the count")
    # A stream of just this chunk. Its table is needed to open it, and is then cut off too.
    stream = io.BytesIO()
    stream.write((8 + len(chunk)).to_bytes(8, "little") + chunk)
    lazrs.write_chunk_table(stream, [(count, len(chunk))], layout)
    stream.seek(0)
    try:
        with _decoding("the last chunk"):
            decompressor = lazrs.LasZipDecompressor(stream, settings)
            stream.truncate(8 + len(chunk) - 4)
            decompressor.decompress_many(np.zeros(size, np.uint8).data)
    except DataError:
        return False
    return True


@contextmanager
def decompressing(source: Source, header: Any, first: int) -> Iterator[RowReader]:
    """Reads on from point `first`. Fields that are not wanted may be left unfilled."""
    settings = settings_of(header)
    # In a forked process, the threads of lazrs would be gone.
    is_serial = not settings.is_parallel(header.point_count) or forks.was_inherited("lazrs")
    backend = laspy.LazBackend.Lazrs if is_serial else laspy.LazBackend.LazrsParallel
    if settings.compressor == _UNCHUNKED:  # lazrs panics on those, and prints that it did
        backend = laspy.LazBackend.Laszip
    cannot_seek = first > 0 and not settings.can_seek
    by_chunks = cannot_seek and reading_chunks(source, header, chunk_places(source, header), first)
    position, fill = first, None

    def decompress(rows: Rows) -> None:
        nonlocal fill
        with _decoding(f"{header.point_count:,} points"):
            fill = fill or _open(stream, header, backend, position, source.with_fields)
            fill(rows.reshape(-1).data)

    def read_into(rows: Rows) -> Rows:
        nonlocal backend, fill, position, by_chunks
        try:
            (by_chunks or decompress)(rows)
        except DataError as error:
            # After any other error the data is bad. LASzip would make points of it, or crash.
            if "not supported" not in str(error):
                raise
            backend, fill, by_chunks = laspy.LazBackend.Laszip, None, False
            decompress(rows)
        position += len(rows)
        return rows

    with source.stream() as stream:
        yield read_into


def _layers(with_fields: bool) -> Any:
    return laspy.DecompressionSelection.all() if with_fields else _COORDINATES


def _open(stream: BinaryIO, header: Any, backend: Any, first: int, with_fields: bool) -> Any:
    """The back end's function that fills a buffer with the next points."""
    stream.seek(header.offset_to_point_data)
    reader = backend.create_reader(stream, header, _layers(with_fields))
    if first:
        reader.seek(first)
    # `read_n_points` takes fresh memory for each batch, which adds a tenth to the time.
    is_laszip = backend == laspy.LazBackend.Laszip
    return reader.unzipper.decompress_into if is_laszip else reader.decompressor.decompress_many


def chunk_places(source: Source, header: Any) -> NDArray[np.int64]:
    """For chunks of variable size: the points, the start and the bytes of each."""
    record = settings_of(header).record
    table = np.array(_chunk_table(source, header, record), np.int64).reshape(-1, 2)
    points, sizes = table.T
    return np.column_stack(
        [points, header.offset_to_point_data + 8 + sizes.cumsum() - sizes, sizes]
    )


def reading_chunks(
    source: Source, header: Any, chunks: NDArray[np.int64], first: int = 0
) -> RowReader:
    """Reads on from point `first` of some rows of `chunk_places`, and decodes no others."""
    settings, layers = settings_of(header).record, _layers(source.with_fields).to_lazrs()
    size, ends = header.point_format.size, chunks[:, 0].cumsum()
    following = int(ends.searchsorted(first, side="right"))
    skipped, decoded = first - int(chunks[:following, 0].sum()), np.zeros((0, size), np.uint8)

    def read_into(rows: Rows) -> Rows:
        nonlocal following, skipped, decoded, first
        if len(decoded) < len(rows):
            some = chunks[following : ends.searchsorted(first + len(rows)) + 1]
            memory.require(needed := int(some[:, 0].sum()) * size, "decoding a chunk")
            records = np.zeros(needed, np.uint8)
            packed = b"".join(source.data[start : start + length] for _, start, length in some)
            table = [(points, length) for points, _, length in some.tolist()]
            with _decoding(f"{header.point_count:,} points"):
                lazrs.decompress_points_with_chunk_table(packed, settings, records, table, layers)
            decoded = np.concatenate([decoded, records.reshape(-1, size)[skipped:]])
            following, skipped = following + len(some), 0
        rows[:], decoded, first = decoded[: len(rows)], decoded[len(rows) :], first + len(rows)
        return rows

    return read_into


def settings_of(header: Any) -> Settings:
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
    return Settings(settings, compressor, chunk_size)


def _items(settings: bytes) -> list[bytes]:
    """The type and size of each part of a point, without its version."""
    return [settings[at : at + 4] for at in range(_SETTINGS.size, len(settings) - 5, 6)]


@contextmanager
def _decoding(what: str) -> Iterator[None]:
    """Each decoder has errors of its own, and a panic in lazrs is no `Exception`."""
    try:
        yield
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise _damaged(f"{what} cannot be read ({error})") from None


def _damaged(cause: object) -> DataError:
    return DataError(f"cut short or damaged LAZ: {cause}")
