"""Writes an .npz at the speed of the disk.

`np.savez` spends most of its time on checksums and copies, and does not align the arrays. Here
`zipfile` makes the headers and the directory, and the data goes around it.
"""

import io
import struct
import zipfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from octree_cli.engines.transfer import host_blocks
from octree_cli.runtime import parallel, progress
from octree_cli.runtime.arrays import BLOCK_BYTES, Array
from octree_cli.runtime.mapping import gains_from_mapping, mapped, reserve

ALIGNMENT = 64
_PADDING_FIELD = 0xD935  # the extra field that zipalign uses
_WORTH_A_THREAD = 1 << 21
_WORTH_RESERVING = 1 << 18
_WORTH_MAPPING, _MAPPED_BYTES = 32 << 20, 64 << 20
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

    start, header = file.tell(), _npy_header(array)
    size = len(header) + array.nbytes
    is_reserved = not compress and array.nbytes > _WORTH_RESERVING and reserve(file, size)
    is_mapped = is_reserved and array.nbytes > _WORTH_MAPPING and gains_from_mapping(file)
    for block in chain([header], _blocks(array, _MAPPED_BYTES if is_mapped else BLOCK_BYTES)):
        if is_mapped and len(block) > _WORTH_A_THREAD:
            member.CRC = _copy_block(file, block, member.CRC)
        else:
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


def _copy_block(file: BinaryIO, block: NDArray[Any], checksum: int) -> int:
    """As `_write_block`, with all threads copying into reserved space."""

    def copy(part: slice) -> int:
        with mapped(file, start + part.start, part.stop - part.start) as target:
            np.copyto(np.frombuffer(target, np.uint8), block[part])
        return zlib_ng.crc32(block[part].data)

    file.flush()
    start, parts = file.tell(), parallel.parts(len(block), _WORTH_A_THREAD)
    for part, own in zip(parts, parallel.each(copy, parts), strict=True):
        checksum = zlib_ng.crc32_combine(checksum, own, part.stop - part.start)
    file.seek(start + len(block))
    return checksum


def _npy_header(array: Array) -> NDArray[np.uint8]:
    header = io.BytesIO()
    fields = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(header, fields)
    return np.frombuffer(header.getvalue(), np.uint8)


def _blocks(array: Array, size: int) -> Iterator[NDArray[np.uint8]]:
    return (np.ascontiguousarray(block).view(np.uint8) for block in host_blocks(array, size))


def _deflated(block: NDArray[Any]) -> list[bytes]:
    """Pieces that end on a byte boundary can be made apart and still form one stream."""

    def deflate(piece: slice) -> bytes:
        stream = zlib_ng.compressobj(_DEFLATE_LEVEL, wbits=-zlib_ng.MAX_WBITS)
        return stream.compress(block[piece].data) + stream.flush(zlib_ng.Z_SYNC_FLUSH)

    return parallel.each(deflate, parallel.blocks(len(block), _DEFLATE_PIECE))
