"""Writing scans. Each format's `write(file, scan, suffix)` returns what it could not hold."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from octree_cli import progress
from octree_cli.errors import StrPath, blaming

if TYPE_CHECKING:
    from octree_cli.formats.scan import Scan

FORMAT_OF_SUFFIX = {".ply": "ply", ".las": "las", ".laz": "las", ".npy": "npy"} | dict.fromkeys(
    (".xyz", ".txt", ".asc", ".csv", ".tsv"), "text"
)


def write_scan(file: BinaryIO, path: StrPath, scan: "Scan") -> list[str]:
    """Write in the format of the path's extension. Returns what of the source is not there."""
    suffix = Path(path).suffix.lower()
    format_name = FORMAT_OF_SUFFIX[suffix]
    left_out = list(scan.left_out)
    if scan.comments and format_name != "ply":
        left_out.append("the header's comments")
    if scan.las and format_name != "las" and (scan.las.records or scan.las.extended_records):
        left_out.append("the LAS records, with any coordinate system")
    with blaming(path), progress.task(f"writing {path}"):
        left_out += import_module(f"{__name__}.{format_name}").write(file, scan, suffix)
    return left_out
