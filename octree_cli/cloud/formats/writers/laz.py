"""Compressing the points of a LAZ file, a batch at a time."""

import io
import shutil
import struct
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise
from typing import Any, BinaryIO

import laszip
import lazrs

from octree_cli.cloud.las import laspy
from octree_cli.cloud.las.layout import Layout
from octree_cli.cloud.las.records import LASZIP, POSITIONS, read_records
from octree_cli.runtime import forks

_TABLE_POINTER = struct.Struct("<q")  # leads the compressed points
_ROW_SIZE = 105  # its position in the header


def settings(layout: Layout) -> bytes:
    """The content of the LASzip record."""
    if not _needs_laszip(layout):
        return bytes(_lazrs_settings(layout).record_data())
    laszip.LasZipper(empty := io.BytesIO(), _bare_header(layout)).done()
    return next(bytes(r.content) for r in read_records(empty.getvalue())[0] if r.kind == LASZIP)


def compress(file: BinaryIO, layout: Layout, batches: Iterable[memoryview]) -> None:
    if _needs_laszip(layout):
        _compress_with_laszip(file, layout, batches)
        return
    with _keeping_errors(file) as sink:
        compressor = _compressor(sink, layout)
        compressor.reserve_offset_to_chunk_table()
        for batch in batches:
            compressor.compress_many(batch)
        compressor.done()


def compressed_chunks(layout: Layout, chunks: Sequence[memoryview]) -> list[memoryview]:
    """Each one's bytes as a chunk of its own. None may be empty."""
    compressor = _compressor(stream := io.BytesIO(), layout)
    compressor.compress_chunks(list(chunks))
    compressor.done()
    stream.seek(0)
    sizes = [
        size for count, size in lazrs.read_chunk_table(stream, _lazrs_settings(layout)) if count
    ]
    data = stream.getbuffer()[_TABLE_POINTER.size :]
    return [data[start:stop] for start, stop in pairwise([0, *accumulate(sizes)])]


def write_chunks(file: BinaryIO, layout: Layout, chunks: Iterable[tuple[int, Any]]) -> list[int]:
    """From each chunk's points and compressed bytes. Returns their starts, and the last's end."""
    pointer, table = file.tell(), []
    file.write(_TABLE_POINTER.pack(0))
    starts = [file.tell()]
    for points, data in chunks:
        table.append((points, file.write(data)))
        starts.append(file.tell())
    lazrs.write_chunk_table(encoded := io.BytesIO(), table, _lazrs_settings(layout))
    file.write(encoded.getvalue())
    file.seek(pointer)
    file.write(_TABLE_POINTER.pack(starts[-1]))
    file.seek(0, io.SEEK_END)
    return starts


def _compressor(sink: Any, layout: Layout) -> Any:
    # After a fork, lazrs would wait for threads that are gone.
    kind = lazrs.LasZipCompressor if forks.was_inherited("lazrs") else lazrs.ParLasZipCompressor
    return kind(sink, _lazrs_settings(layout))


def _needs_laszip(layout: Layout) -> bool:
    """lazrs garbles points with waveforms. LASzip is right, but uses only one thread."""
    return bool(layout.point_format.has_waveform_packet)


def _lazrs_settings(layout: Layout) -> Any:
    extra_size = layout.row_type.itemsize - layout.point_format.size
    return lazrs.LazVlr.new_for_compression(layout.format_id, extra_size, layout.is_copc)


def _compress_with_laszip(file: BinaryIO, layout: Layout, batches: Iterable[memoryview]) -> None:
    """LASzip makes only whole files, so it makes a bare one, from which the points are copied."""
    with tempfile.TemporaryFile() as bare:
        with _keeping_errors(bare) as sink:
            zipper = laszip.LasZipper(sink, _bare_header(layout))
            for batch in batches:
                zipper.compress(batch)
            zipper.done()
        bare.seek(0)
        _, start, _ = POSITIONS.unpack(bare.read(POSITIONS.size))
        bare.seek(start)
        (table,) = _TABLE_POINTER.unpack(bare.read(_TABLE_POINTER.size))
        file.write(_TABLE_POINTER.pack(table - start + file.tell()))
        shutil.copyfileobj(bare, file)


def _bare_header(layout: Layout) -> bytes:
    laspy.LasHeader(point_format=layout.format_id, version="1.4").write_to(stream := io.BytesIO())
    struct.pack_into(
        "<H", header := bytearray(stream.getvalue()), _ROW_SIZE, layout.row_type.itemsize
    )
    return bytes(header)


@contextmanager
def _keeping_errors(file: Any) -> Iterator[Any]:
    """A stand-in for `file`. The libraries hide why a write failed, so this raises the cause."""
    errors: list[BaseException] = []

    class Sink:
        def __getattr__(self, name: str) -> Callable[..., Any]:
            method = getattr(file, name)

            def call(*arguments: Any) -> Any:
                try:
                    return method(*arguments)
                except BaseException as error:
                    errors.append(error)
                    raise

            return call

    try:
        yield Sink()
    finally:
        if errors:
            raise errors[0] from None
