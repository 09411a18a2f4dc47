"""Compressing the points of a LAZ file."""

import io
import struct
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

import laspy
import laszip
import lazrs

from octree_cli import parallel, progress
from octree_cli.formats.las_file import LASZIP, LasFile, read_records
from octree_cli.formats.laz import BATCH

_TABLE_POINTER = struct.Struct("<q")  # leads the compressed points


class Compressed(NamedTuple):
    """Made in memory, since neither library passes on why a write to a file failed."""

    settings: bytes  # the content of the LASzip record
    data: bytes
    start: int  # of the points in `data`

    def write(self, file: BinaryIO) -> None:
        (table,) = _TABLE_POINTER.unpack_from(self.data, self.start)
        file.write(_TABLE_POINTER.pack(table - self.start + file.tell()))
        file.write(memoryview(self.data)[self.start + _TABLE_POINTER.size :])


def compress(las: LasFile) -> Compressed:
    if las.point_format.has_waveform_packet:  # lazrs garbles those; LASzip takes one thread
        return _with_laszip(las)
    extra_size = las.rows.shape[1] - las.point_format.size
    settings = lazrs.LazVlr.new_for_compression(las.point_format.id, extra_size)
    compressor = lazrs.ParLasZipCompressor(stream := io.BytesIO(), settings)
    write_rows(las, compressor.compress_many)
    compressor.done()
    return Compressed(settings.record_data(), stream.getvalue(), 0)


def write_rows(las: LasFile, write: Callable[[Any], object]) -> None:
    for block in parallel.blocks(len(las.rows), BATCH):
        write(las.rows[block].reshape(-1).data)
        progress.report(block.stop, len(las.rows))


def _with_laszip(las: LasFile) -> Compressed:
    """LASzip makes only whole files, so it makes a bare one, from which the points are taken."""
    header = laspy.LasHeader(point_format=las.point_format.id, version="1.4")
    header.point_count = len(las.rows)
    header.write_to(stream := io.BytesIO())
    struct.pack_into("<H", bare := bytearray(stream.getvalue()), 105, las.rows.shape[1])
    zipper = laszip.LasZipper(stream := io.BytesIO(), bytes(bare))
    write_rows(las, zipper.compress)
    zipper.done()

    records, start = read_records(data := stream.getvalue())
    (settings,) = (bytes(record.content) for record in records if record.kind == LASZIP)
    return Compressed(settings, data, start)
