"""Reading cloud files. Each format's module has `read(source)`, which yields a Cloud per chunk.

All chunks of a file have the same fields, of the same types.
"""

import mmap
import os
import re
import stat
from collections.abc import Callable, Generator, Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud import colours
from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.crs import ReferenceSystem
from octree_cli.cloud.faces import Faces, Triangles
from octree_cli.cloud.fields import Points
from octree_cli.cloud.formats.paths import READ_FORMATS, STDIN, display_name, standard_input
from octree_cli.cloud.formats.source import HEAD, STREAMED, WHOLE, Bytes, Part, Source, unload
from octree_cli.cloud.mesh import require_vertices
from octree_cli.cloud.names import COLOURS
from octree_cli.cloud.ranges import Range, merged_ranges
from octree_cli.runtime import progress
from octree_cli.runtime.errors import DataError, Option, Phrase, StrPath, naming

_SIGNATURES = {
    "ply": rb"(?i)(\xef\xbb\xbf)?\s*ply[ \t]*[\r\n]",
    "las": rb"LASF",
    "npy": rb"\x93NUMPY",
    "e57": rb"ASTM-E57",
    "pcd": rb"(\xef\xbb\xbf)?(\s*(#|VERSION).*\n)*\s*FIELDS\s.*\n\s*SIZE\s",
}
_OTHER_SIGNATURES = {
    b"PK\x03\x04": "a zip archive, such as a tree file or a workbook, and not a cloud",
    b"\x1f\x8b": "compressed with gzip; pipe it in with `zcat FILE | octree build -`",
    b"CCB": "CloudCompare's own; save the cloud from there as PLY or LAS",
}
# As a table, their counts, poses or faces would be misread as points.
_NOT_READ = (".ptx", ".off", ".vtk", ".dxf")
_COPC_USER = slice(377, 381)  # of the first record
_LAS_MINOR_VERSION, _LAS_COUNTS = slice(25, 26), (slice(107, 111), slice(247, 255))
_USUAL_ROW_BYTES = 24
_OBJ = re.compile(rb"(?:[ \t]*(?:#.*|(?:mtllib|usemtl|[ogs])[ \t].*|\r?)\n)*v[ \t]")
_TEXT = re.compile(rb"(?:\xef\xbb\xbf)?[\t\r\n -~]*")
_READERS = {name: name for name in (*_SIGNATURES, "obj", "stl", "raw")} | {"text": "text.table"}
_FACE_READERS = {"ply": "ply_faces", "obj": "obj", "stl": "stl"}


# From a file's reference system, the corners of a box outside which no point is wanted, if any.
Region = Callable[[ReferenceSystem | None], NDArray[np.float64] | None]


class Excerpt(NamedTuple):
    """Some of a file's rows, in its order."""

    chunks: Iterable[Cloud]
    unread: tuple[int, int]  # of the other rows: the finite ones, and all


class CloudFile:
    """A file that can be read any number of times. A pipe's bytes are kept for that."""

    def __init__(self, path: StrPath, columns: str | None = None) -> None:
        self.name, self.path, self._columns = display_name(path), path, columns
        self._piped: bytes | None = None
        self._memo: dict[str, Any] = {}

    def read(self, with_fields: bool = True) -> Cloud:
        (cloud,) = self.chunks(with_fields, WHOLE)
        return cloud

    def head(self, with_fields: bool = True) -> Cloud:
        """The file's fields and reference system, with no points."""
        chunks = self.chunks(with_fields, HEAD)
        try:
            return next(chunks).emptied()
        finally:
            chunks.close()

    def within(self, region: Region, with_fields: bool = True) -> Excerpt | None:
        """The nodes of a COPC file that touch a box. None for any other file."""
        with naming(self.name):
            if self._open()[0][_COPC_USER] != b"copc":
                return None
            from octree_cli.cloud.formats import las

            source = self._source(with_fields, STREAMED)
            if _format_of(source) != "las" or (found := las.excerpt(source, region)) is None:
                return None
        read, unread = found
        return Excerpt(self._named(source, "las", read), (unread, unread))

    def chunks(self, with_fields: bool = True, part: Part = STREAMED) -> Generator[Cloud]:
        """Some faults come to light only after the last chunk."""
        with naming(self.name):
            source = self._source(with_fields, part)
            format_name = _format_of(source)
        reader = import_module(f"{__package__}.{_READERS[format_name]}")
        yield from self._named(source, format_name, reader.read)

    def estimated_rows(self) -> int:
        """As a LAS or PLY header declares, or else from the file's size. Nothing is checked."""
        with naming(self.name):
            data, _ = self._open()
        head = data[:4096]
        if head.startswith(b"LASF"):
            is_extended = head[_LAS_MINOR_VERSION] >= b"\x04"
            return int.from_bytes(head[_LAS_COUNTS[is_extended]], "little")
        declared = re.search(rb"\nelement vertex (\d{1,18})", head)
        return int(declared[1]) if declared else len(data) // _USUAL_ROW_BYTES

    def has_faces(self) -> bool:
        with naming(self.name):
            source = self._source(False, WHOLE)
            reader = _face_reader(source)
            return bool(reader and reader.has_faces(source))

    def triangles(self, vertices: Points) -> Triangles:
        """Of a file that `has_faces`, over the `vertices` that were read from it."""
        with naming(self.name):
            source = self._source(False, WHOLE)
            faces: Faces = _face_reader(source).read_faces(source)
            require_vertices(faces.corners, len(vertices), faces.first)
            return faces.triangles(vertices)

    def _source(self, with_fields: bool, part: Part) -> Source:
        suffix = Path(self.path).suffix.lower()
        return Source(*self._open(), suffix, self._columns, with_fields, part, self._memo)

    def _named(
        self, source: Source, format_name: str, read: Callable[[Source], Iterable[Cloud]]
    ) -> Iterator[Cloud]:
        with progress.task(f"reading {self.name}"), naming(self.name):
            for cloud in read(source):
                unload(source.data)
                ranges = _scale_ranges(cloud)
                yield cloud.with_origin(name=self.name, format=format_name, ranges=ranges)

    def _open(self) -> tuple[Bytes, Path | None]:
        """The file's bytes, and its path unless it is a pipe."""
        if self._piped is None and self.path == STDIN:
            self._piped = standard_input().read()
        if self._piped is not None:
            return self._piped, None
        if (path := Path(self.path)).is_dir():
            raise DataError(
                "this is a sharded tree, not a cloud", "take out a part with `octree crop`"
            )
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode) and status.st_size:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), path
            self._piped = file.read()
        return self._piped, None


def _face_reader(source: Source) -> Any:
    module = _FACE_READERS.get(_format_of(source))
    return module and import_module(f"{__package__}.{module}")


def _scale_ranges(cloud: Cloud) -> dict[str, Range]:
    """What the scale of the colours and the intensities will be judged by."""
    ranges = colours.telling_ranges(
        {name: cloud.field(name) for name in COLOURS if name in cloud.fields}
    )
    if "intensity" in cloud.unpacked:
        ranges["intensity"] = Range.of(cloud.field("intensity"))
    return merged_ranges(cloud.origin.ranges, ranges)


def _format_of(source: Source) -> str:
    head = source.data[:4096]
    if not head:
        raise DataError("the file is empty")
    for name, signature in _SIGNATURES.items():
        if re.match(signature, head):
            return name
    for signature, kind in _OTHER_SIGNATURES.items():
        if head.startswith(signature):
            raise DataError(f"the file is {kind}")
    promised = READ_FORMATS.get(source.suffix)
    if promised in ("text", "pcd", "obj", "stl"):  # these have no true signature
        return promised
    if not promised and _OBJ.match(head):  # as a table, its normals and faces would be points
        return "obj"
    if source.suffix in _NOT_READ:
        raise DataError(f"{source.suffix[1:].upper()} is not read", "export it as E57, LAS or PLY")
    if source.suffix == ".bin" and not _TEXT.fullmatch(head):
        return "raw"
    if promised:
        kind = "LiDAR LAS" if promised == "las" else promised.upper()
        raise DataError(f"not a {kind} file: it starts with {head[:8]!r}, not with the signature")
    if source.suffix and not source.columns:
        raise DataError(
            f"{source.suffix} is not one of {' '.join(READ_FORMATS)}",
            Phrase("if it is a table of text with a point in each row, give {}", Option("columns")),
        )
    return "text"
