"""Writes an .npz at the speed of the disk.

`np.savez` spends most of its time on checksums and copies, and does not align the arrays. Here
`zipfile` makes the headers and the directory, and the data goes around it.
"""

import io
import struct
import zipfile
from collections.abc import Mapping
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from octree_cli.engines.transfer import host_blocks, host_copier
from octree_cli.runtime import mapping, parallel, progress
from octree_cli.runtime.arrays import Array

ALIGNMENT = 64
_PADDING_FIELD = 0xD935  # the extra field that zipalign uses
_WORTH_A_THREAD = 1 << 21
_WORTH_RESERVING = 1 << 18
_WORTH_MAPPING = 1 << 25
_DEFLATE_LEVEL = 2
_DEFLATE_PIECE = 1 << 19
_LAST_DEFLATE_BLOCK = b"\x03\x00"


def write_npz(
    file: BinaryIO, arrays: Mapping[str, Array], compress: bool, may_map: bool = True
) -> None:
    """The arrays may be on a GPU. Equal arrays give equal bytes."""
    members, done, total = [], 0, sum(array.nbytes for array in arrays.values())
    for name, array in arrays.items():
        progress.begin_part(done, done := done + array.nbytes, total)
        members.append(_write_member(file, name, array, compress, may_map))
    with zipfile.ZipFile(file, "w") as archive:
        archive.filelist += members


def _write_member(
    file: BinaryIO, name: str, array: Array, compress: bool, may_map: bool
) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(f"{name}.npy")
    member.compress_type = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    member.external_attr = 0o644 << 16
    member.header_offset, member.CRC = file.tell(), 0
    padding = -(member.header_offset + len(member.FileHeader(zip64=True)) + 4) % ALIGNMENT
    member.extra = struct.pack(f"<HH{padding}x", _PADDING_FIELD, padding)
    file.write(member.FileHeader(zip64=True))

    start, header = file.tell(), _npy_header(array)
    member.file_size = header.nbytes + array.nbytes
    checksum, size = _write_block(file, header, compress, 0), array.nbytes
    is_reserved = not compress and size > _WORTH_RESERVING and mapping.reserve(file, size)
    is_mappable = is_reserved and may_map and size > _WORTH_MAPPING and array.flags.c_contiguous
    if is_mappable and mapping.suits(file):
        member.CRC = _write_mapped(file, array, checksum)
    else:
        member.CRC = _write_blocks(file, array, compress, checksum)
    if compress:
        file.write(_LAST_DEFLATE_BLOCK)
    member.compress_size = file.tell() - start

    file.seek(member.header_offset)
    file.write(member.FileHeader(zip64=True))
    file.seek(start + member.compress_size)
    member.extra = b""  # the directory's entry needs no padding
    return member


def _write_blocks(file: BinaryIO, array: Array, compress: bool, checksum: int) -> int:
    """Returns the checksum updated with the array."""
    done = 0
    for block in host_blocks(array):
        data = np.ascontiguousarray(block).view(np.uint8)
        checksum = _write_block(file, data, compress, checksum)
        progress.report(done := done + len(data), array.nbytes)
    return checksum


def _write_mapped(file: BinaryIO, array: Array, checksum: int) -> int:
    """As `_write_blocks`, from all threads."""
    copy = host_copier(array.reshape(-1).view(np.uint8))

    def write(piece: slice, target: NDArray[np.uint8]) -> tuple[int, int]:
        copy(piece, target)
        return zlib_ng.crc32(target.data), len(target)

    for own_checksum, size in mapping.fill(file, array.nbytes, write):
        checksum = zlib_ng.crc32_combine(checksum, own_checksum, size)
    return checksum


def _write_block(file: BinaryIO, block: NDArray[Any], compress: bool, checksum: int) -> int:
    """Returns the checksum updated with the block. For a large block, a thread computes it."""
    continued = partial(zlib_ng.crc32, block.data, checksum)
    result = parallel.start(continued) if len(block) > _WORTH_A_THREAD else continued
    file.writelines(_deflated(block) if compress else [block.data])
    return result()


def _npy_header(array: Array) -> NDArray[np.uint8]:
    header = io.BytesIO()
    fields = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(header, fields)
    return np.frombuffer(header.getvalue(), np.uint8)


def _deflated(block: NDArray[Any]) -> list[bytes]:
    """Pieces that end on a byte boundary can be made apart and still form one stream."""

    def deflate(piece: slice) -> bytes:
        stream = zlib_ng.compressobj(_DEFLATE_LEVEL, wbits=-zlib_ng.MAX_WBITS)
        return stream.compress(block[piece].data) + stream.flush(zlib_ng.Z_SYNC_FLUSH)

    return parallel.each(deflate, parallel.blocks(len(block), _DEFLATE_PIECE))
