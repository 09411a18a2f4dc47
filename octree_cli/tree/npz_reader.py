"""Reads an .npz in place: `np.load` would copy a whole array to look at one row."""

import io
import mmap
import os
import struct
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from octree_cli.runtime import memory, npy
from octree_cli.runtime.errors import DataError, StrPath
from octree_cli.runtime.output import open_replaceable

_ZIP_SIGNATURE = b"PK\x03\x04"
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field
_PIECE = 1 << 20
_BEST_RATIO = 1100  # deflate's is 1032
_SMALL = 1 << 16  # such a file, as most indexes are, is copied, so that Windows can remove it


def is_tree(path: str) -> bool:
    """Whether a path should be opened as a tree: it is a folder, a zip archive or an .npz."""
    if path == "-" or Path(path).is_fifo():  # looking would use up its first bytes
        return False
    if Path(path).is_dir():
        return True
    with Path(path).open("rb") as stream:
        return stream.read(4) == _ZIP_SIGNATURE or path.lower().endswith(".npz")


class Archive:
    def __init__(self, path: StrPath) -> None:
        file = open_replaceable(path)
        close = weakref.finalize(self, file.close)
        if file.read(4) != _ZIP_SIGNATURE:
            raise DataError("not a tree file (.npz); `octree build` makes one from a cloud")
        if not file.seekable():
            raise DataError("a tree cannot be read from a pipe")
        self._data: bytes | mmap.mmap
        if file.seek(0, os.SEEK_END) > _SMALL:
            self._data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        else:
            file.seek(0)
            self._data = file.read()
            file = io.BytesIO(self._data)
            close()
        with _damage("cut short or damaged"):
            self._zip = zipfile.ZipFile(file)
        self._members = {m.filename.removesuffix(".npy"): m for m in self._zip.infolist()}
        self._inflated_data: dict[zipfile.ZipInfo, memoryview] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def header(self, name: str) -> npy.Header:
        if name not in self:
            raise DataError(f"not a tree file: it has no array named {name}")
        with _damage(f"{name} is damaged"), self._zip.open(self._members[name]) as stream:
            header = npy.read_header(stream)
            header.check_size(self._members[name].file_size)
        return header

    def expect(self, name: str, shape: tuple[int, ...], *dtypes: DTypeLike) -> None:
        found = self.header(name)
        if found.shape != shape or found.dtype not in dtypes:
            raise DataError(
                f"damaged or not a tree file: {name} is {found.dtype} of shape {found.shape}, "
                f"not {np.dtype(dtypes[-1])} of shape {shape}"
            )

    def array(self, name: str) -> NDArray[Any]:
        """The array: mapped in place, or inflated if it is compressed."""
        header, member = self.header(name), self._members[name]
        with _damage(f"{name} is damaged"):
            stored = member.compress_type == zipfile.ZIP_STORED
            array = header.view(self._raw(member) if stored else self._inflated(member))
        return np.require(array, requirements=["ALIGNED", "C_CONTIGUOUS"])

    def verify_checksums(self) -> None:
        from zlib_ng import zlib_ng

        for name, member in self._members.items():
            with _damage(f"{name} is damaged"):
                self._zip.open(member).close()  # compares its header with the directory
                if member.compress_type != zipfile.ZIP_STORED:
                    self._inflated(member)  # zipfile checks what it reads
                elif zlib_ng.crc32(self._raw(member)) != member.CRC:
                    raise DataError("its checksum is wrong")

    def _raw(self, member: zipfile.ZipInfo) -> memoryview:
        lengths = _LOCAL_HEADER.unpack_from(self._data, member.header_offset)
        start = member.header_offset + _LOCAL_HEADER.size + sum(lengths)
        return memoryview(self._data)[start : start + member.file_size]

    def _inflated(self, member: zipfile.ZipInfo) -> memoryview:
        """The member's bytes. They are cached, since a check reads every member twice."""
        if member in self._inflated_data:
            return self._inflated_data[member]
        if member.file_size > _BEST_RATIO * min(member.compress_size, len(self._data)):
            raise DataError("its compressed bytes are too few for its size")
        memory.require(member.file_size, f"inflating {member.filename}")
        data = np.zeros(member.file_size, np.uint8).data
        with self._zip.open(member) as stream:
            starts = range(0, len(data), _PIECE)
            filled = sum(stream.readinto(data[at : at + _PIECE]) for at in starts)  # type: ignore[attr-defined]
        return self._inflated_data.setdefault(member, data[:filled])


@contextmanager
def _damage(what: str) -> Iterator[None]:
    # zipfile raises RuntimeError for encrypted members and unknown methods, and OSError for a
    # directory that points before the file's start.
    faults = (
        zipfile.BadZipFile,
        zlib.error,
        struct.error,
        EOFError,
        ValueError,
        RuntimeError,
        OSError,
    )
    try:
        yield
    except faults as error:
        raise DataError(f"{what}: {error}") from None
