"""Point cloud files. Each format's module has `read(source)`, which yields a Scan a chunk."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib import import_module

import numpy as np

from octree_cli import progress
from octree_cli.errors import DataError, StrPath, blaming
from octree_cli.formats.scan import Scan
from octree_cli.formats.source import WHOLE, Points, Share, Source, allocate, unload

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
}
_TEXT_SUFFIXES = (".xyz", ".txt", ".csv", ".asc", ".pts", ".tsv", ".xyzn", ".xyzrgb")
_FORMAT_OF_SUFFIX = (
    {f".{name}": name for name in _SIGNATURES}
    | {".laz": "las"}
    | dict.fromkeys(_TEXT_SUFFIXES, "text")
)
SUFFIXES = tuple(_FORMAT_OF_SUFFIX)


def read_points(paths: StrPath | Iterable[StrPath], columns: str | None = None) -> Points:
    """The coordinates in one file, or in several one after another, as an (n, 3) array.

    paths: PLY, LAS, LAZ, text, .npy, PCD or E57 files; "-" is standard input.
    columns: for text, either the columns' names in order ("id,y,x,z") or the numbers of the
        x, y and z columns counted from 1 ("3,2,4").

    The result is float32 if every file stores binary float32, else float64. Rows that are not
    finite stay, so that row numbers are those of the files.
    """
    paths = [paths] if isinstance(paths, str | os.PathLike) else paths
    clouds = [read_scan(path, columns, with_fields=False).points for path in paths]
    if len(clouds) == 1:
        return clouds[0]
    points = allocate(sum(map(len, clouds)), np.result_type(np.float32, *clouds))
    stop = len(points)
    while clouds:  # each is freed as it is copied
        cloud = clouds.pop()
        points[stop - len(cloud) : stop] = cloud
        stop -= len(cloud)
    return points


def read_scan(path: StrPath, columns: str | None = None, with_fields: bool = True) -> Scan:
    """One file. Without `with_fields`, only the coordinates are sure to be there."""
    with progress.task(f"reading {display_name(path)}"):
        (scan,) = read_chunks(path, columns, with_fields, WHOLE)
    return scan


def read_chunks(
    path: StrPath, columns: str | None, with_fields: bool, share: Share
) -> Iterator[Scan]:
    """A part of a file. Some faults come to light only after the last chunk."""
    with blaming(display_name(path)):
        source = Source.open(path, columns, with_fields, share)
        format_name = _format_of(source)
        for scan in import_module(f"{__name__}.{format_name}").read(source):
            unload(source.data)
            yield replace(scan, format_name=format_name)


def display_name(path: StrPath) -> str:
    return "standard input" if path == "-" else os.fspath(path)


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
    promised = _FORMAT_OF_SUFFIX.get(source.suffix)
    if promised in ("text", "pcd"):  # PCD has no true signature
        return promised
    if promised:
        kind = "LiDAR LAS" if promised == "las" else promised.upper()
        raise DataError(f"not a {kind} file: it starts with {head[:8]!r}, not with the signature")
    if source.suffix and not source.columns:
        raise DataError(
            f"{source.suffix} is not one of {' '.join(SUFFIXES)}; if it is text, give --columns"
        )
    return "text"
