"""Which files are clouds, and which formats can be written. It imports nothing heavy."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from octree_cli.runtime.errors import DataError, OptionError, StrPath

STDIN = "-"
SHARD_INDEX = "index.npz"  # a folder with this file is a sharded tree
SOURCE_FACTS, SOURCE_LAS = "source_facts", "source_las"  # in an archive; see `cloud.storage`

WRITTEN_FORMATS = {".ply": "ply", ".las": "las", ".laz": "las", ".npy": "npy"}
WRITTEN_FORMATS |= dict.fromkeys((".xyz", ".txt", ".asc", ".csv", ".tsv"), "text")
READ_FORMATS = WRITTEN_FORMATS | {".e57": "e57", ".pcd": "pcd", ".obj": "obj", ".stl": "stl"}
READ_FORMATS |= dict.fromkeys((".pts", ".xyzn", ".xyzrgb"), "text")
MESH_SUFFIXES = ".ply", ".obj", ".stl"
COPC = ".copc.laz"
OUTPUT_SUFFIXES = ".ply, .las, .laz, .copc.laz, .npy, or text as .xyz, .txt, .asc, .csv or .tsv"


class Target(NamedTuple):
    """An output file, and the choices about its format."""

    path: StrPath
    scalar_prefix: bool = False  # in PLY, for CloudCompare
    device: str = "auto"  # which sorts the points of COPC

    @property
    def suffix(self) -> str:
        return Path(self.path).suffix.lower()


def cloud_files(paths: StrPath | Iterable[StrPath]) -> list[str]:
    """The paths, with each folder of clouds replaced by its files in the order of their names."""
    paths = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [file for path in paths for file in _files_of(os.fspath(path))]


def tree_files(folder: StrPath) -> list[str]:
    """The tree files in a folder."""
    return sorted(map(str, Path(folder).glob("[!.]*.npz")))


def suffix_of(path: StrPath) -> str:
    return COPC if os.fspath(path).lower().endswith(COPC) else Path(path).suffix.lower()


def output_format(path: StrPath) -> str:
    if (suffix := suffix_of(path)) == COPC:
        return "copc"
    if suffix not in WRITTEN_FORMATS:
        raise OptionError(f"{path}: the output must be {OUTPUT_SUFFIXES}")
    return WRITTEN_FORMATS[suffix]


def mesh_format(path: StrPath) -> str:
    if (suffix := suffix_of(path)) not in MESH_SUFFIXES:
        raise OptionError(f"{path}: a mesh must be .ply, .obj or .stl")
    return suffix[1:]


def standard_input() -> BinaryIO:
    if sys.stdin is None:
        raise DataError("standard input is closed")
    return sys.stdin.buffer


def display_name(path: StrPath) -> str:
    return "standard input" if path == STDIN else os.fspath(path)


def _files_of(path: str) -> list[str]:
    folder = Path(path)
    if path == STDIN or not folder.is_dir() or (folder / SHARD_INDEX).exists():
        return [path]
    # Hidden files include the `._tile.laz` that macOS leaves beside each file on a shared drive.
    files = [
        str(file)
        for file in sorted(folder.iterdir())
        if file.suffix.lower() in READ_FORMATS and file.name[0] != "." and not file.is_dir()
    ]
    if not files and (trees := tree_files(path)):
        raise DataError(
            f"{path}: this folder has tree files and no cloud files",
            f"name a tree, such as {trees[0]}",
        )
    if not files:
        raise DataError(
            f"{path}: this folder has no cloud files and no {SHARD_INDEX}: it is no tree, or its "
            "build did not finish"
        )
    return files
