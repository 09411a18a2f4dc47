"""Writes an .npz at the speed of the disk.

`np.savez` spends most of its time on checksums and copies, and does not align the arrays. Here
`zipfile` makes the headers and the directory, and the data goes around it. One thread writes:
sixteen that fill a mapping of the file take up to four times as long.
"""

import io
import os
import struct
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from octree_cli.engines.transfer import host_blocks
from octree_cli.runtime import parallel, progress
from octree_cli.runtime.arrays import Array

ALIGNMENT = 64
_PADDING_FIELD = 0xD935  # the extra field that zipalign uses
_WORTH_A_THREAD = 1 << 21
_WORTH_RESERVING = 1 << 18
_DEFLATE_LEVEL = 2
_DEFLATE_PIECE = 1 << 19
_LAST_DEFLATE_BLOCK = b"\x03\x00"


def write_npz(file: BinaryIO, arrays: Mapping[str, Array], compress: bool) -> None:
    """The arrays may be on a GPU. Equal arrays give equal bytes."""
    done, total = 0, sum(array.nbytes for array in arrays.values())

    def advance(size: int) -> None:
        nonlocal done
        progress.report(done := done + size, total)

    members = [_write_member(file, *entry, compress, advance) for entry in arrays.items()]
    with zipfile.ZipFile(file, "w") as archive:
        archive.filelist += members


def _write_member(
    file: BinaryIO, name: str, array: Array, compress: bool, advance: Callable[[int], None]
) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(f"{name}.npy")
    member.compress_type = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    member.external_attr = 0o644 << 16
    member.header_offset, member.CRC = file.tell(), 0
    padding = -(member.header_offset + len(member.FileHeader(zip64=True)) + 4) % ALIGNMENT
    member.extra = struct.pack(f"<HH{padding}x", _PADDING_FIELD, padding)
    file.write(member.FileHeader(zip64=True))

    start = file.tell()
    if not compress and array.nbytes > _WORTH_RESERVING and hasattr(os, "posix_fallocate"):
        with suppress(OSError):  # only a hint, which saves a third of the time on ext4
            os.posix_fallocate(file.fileno(), start, array.nbytes)
    for block in _npy_blocks(array):
        member.CRC = _write_block(file, block, compress, member.CRC)
        member.file_size += block.nbytes
        advance(block.nbytes)
    if compress:
        file.write(_LAST_DEFLATE_BLOCK)
    member.compress_size = file.tell() - start

    file.seek(member.header_offset)
    file.write(member.FileHeader(zip64=True))
    file.seek(start + member.compress_size)
    member.extra = b""  # the directory's entry needs no padding
    return member


def _write_block(file: BinaryIO, block: NDArray[Any], compress: bool, checksum: int) -> int:
    """Returns the checksum updated with the block. For a large block, a thread computes it."""
    continued = partial(zlib_ng.crc32, block.data, checksum)
    result = parallel.start(continued) if len(block) > _WORTH_A_THREAD else continued
    file.writelines(_deflated(block) if compress else [block.data])
    return result()


def _npy_blocks(array: Array) -> Iterator[NDArray[Any]]:
    header = io.BytesIO()
    fields = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(header, fields)
    yield np.frombuffer(header.getvalue(), np.uint8)
    for block in host_blocks(array):
        yield np.ascontiguousarray(block).view(np.uint8)


def _deflated(block: NDArray[Any]) -> list[bytes]:
    """Pieces that end on a byte boundary can be made apart and still form one stream."""

    def deflate(piece: slice) -> bytes:
        stream = zlib_ng.compressobj(_DEFLATE_LEVEL, wbits=-zlib_ng.MAX_WBITS)
        return stream.compress(block[piece].data) + stream.flush(zlib_ng.Z_SYNC_FLUSH)

    return parallel.each(deflate, parallel.blocks(len(block), _DEFLATE_PIECE))
