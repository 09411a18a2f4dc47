"""Which arrays make a tree file. docs/file-format.md describes them."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote, unquote

import numpy as np
from numpy.typing import DTypeLike

from octree_cli.cloud.crs import ReferenceSystem
from octree_cli.cloud.formats.paths import SOURCE_FACTS, SOURCE_LAS
from octree_cli.runtime import progress
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.errors import DataError, StrPath, naming
from octree_cli.runtime.limits import MAX_DEPTH, MAX_INDEX
from octree_cli.space.adjacency import COLUMNS
from octree_cli.space.morton import key_dtype
from octree_cli.tree.arrays import LARGE_ARRAYS, Tree
from octree_cli.tree.npz_reader import Archive

FORMAT_VERSION = 1
FIELD_PREFIX = "field_"
_LONGEST_SYSTEM = 1 << 24


def write(tree: Tree, file: BinaryIO, *, compress: bool) -> None:
    from octree_cli.tree.npz_writer import write_npz

    small = header_arrays(tree, tree.system, tree.level_stats, tree.level_offsets)
    with progress.task("writing the tree"):
        write_npz(
            file, tree.large_arrays() | field_arrays(tree.fields, tree.source) | small, compress
        )


def member_of(field: str) -> str:
    """The name of a field's array. It is escaped, since it becomes a path in the archive."""
    return FIELD_PREFIX + quote(field, safe="", errors="surrogateescape")


def field_arrays(fields: Mapping[str, Array], source: Mapping[str, Array]) -> dict[str, Array]:
    return {**{member_of(name): values for name, values in fields.items()}, **source}


def header_arrays(
    tree: Any, system: ReferenceSystem | None, level_stats: Array, level_offsets: Array
) -> dict[str, Array]:
    """The small arrays. Of `tree`, only `depth`, `leaf_size`, `input_rows` and `cube` are used."""
    return _system_arrays(system) | {
        "format_version": np.array(FORMAT_VERSION, np.int64),
        "depth": np.array(tree.depth, np.int64),
        "leaf_size": np.array(tree.leaf_size, np.int64),
        "input_rows": np.array(tree.input_rows, np.int64),
        "origin": np.array(tree.cube.origin, np.float64),
        "size": np.array(tree.cube.size, np.float64),
        "level_stats": level_stats,
        # A damaged directory loses its last entries, so the last is one that would be missed.
        "level_offsets": level_offsets,
    }


def _system_arrays(system: ReferenceSystem | None) -> dict[str, Array]:
    """As the input declared it, so that a build need not import pyproj."""
    arrays = {}
    if system and system.text:
        arrays["crs"] = np.array(system.text)
    if system and system.keys:
        arrays["crs_geokeys"] = np.array(system.keys, np.uint16)
    return arrays


class _StoredFields(Mapping[str, Array]):
    """Each is read when it is first used."""

    def __init__(self, names: list[str], read: Callable[[str], Array]) -> None:
        self._names, self._read = names, cache(read)

    def __getitem__(self, name: str) -> Array:
        if name not in self._names:
            raise KeyError(name)
        return self._read(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _read_field(file: str, archive: Archive, shape: tuple[int, ...], name: str) -> Array:
    with naming(file):
        archive.expect(member_of(name), shape, field_type(archive, name))
        return archive.array(member_of(name))


def field_type(archive: Archive, name: str) -> np.dtype[Any]:
    dtype = archive.header(member_of(name)).dtype
    if dtype.kind not in "biufU" or not dtype.itemsize:
        raise DataError(f"damaged: the field {name} is {dtype}, neither numbers nor text")
    return dtype


class StoredTree(Tree):
    """A tree file. Its large arrays are mapped, or inflated, when they are first used."""

    def __init__(self, path: StrPath) -> None:
        # Absolute, so that the tree outlives a change of the working directory.
        self.name, self.path = os.fspath(path), Path(path).absolute()
        with naming(path):
            self._open(Archive(path))

    def _open(self, archive: Archive) -> None:
        self.archive = archive
        if (version := self._integer("format_version", 1, MAX_INDEX)) > FORMAT_VERSION:
            raise DataError(
                f"written in format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}; upgrade octree-cli"
            )
        self.depth = self._integer("depth", 1, MAX_DEPTH)
        self.leaf_size = self._integer("leaf_size", 0, MAX_INDEX)
        self.origin = self._small("origin", (3,), np.float64)
        self.size = float(self._small("size", (), np.float64))
        if not (np.isfinite([*self.origin, self.size]).all() and self.size > 0):
            raise DataError("damaged: the cube is not finite")
        self.level_offsets = self._small("level_offsets", (self.depth + 2,), np.int64)
        sizes = np.diff(self.level_offsets[1:])
        if self.level_offsets[:2].tolist() != [0, 1] or (sizes < 0).any() or (sizes % 8).any():
            raise DataError("damaged: level_offsets does not describe levels of an octree")
        self.system = self._read_system()
        self.source = {n: archive.array(n) for n in (SOURCE_LAS, SOURCE_FACTS) if n in archive}
        self._open_arrays()

    def _field_names(self) -> list[str]:
        members = [name for name in self.archive if name.startswith(FIELD_PREFIX)]
        return [
            unquote(name.removeprefix(FIELD_PREFIX), errors="surrogateescape") for name in members
        ]

    def _read_system(self) -> ReferenceSystem | None:
        text, keys = "", []
        if "crs" in self.archive:
            characters = min(self.archive.header("crs").dtype.itemsize // 4, _LONGEST_SYSTEM)
            text = self._small("crs", (), f"U{characters}").item()
        if "crs_geokeys" in self.archive:
            count = min([*self.archive.header("crs_geokeys").shape[:1], _LONGEST_SYSTEM])
            keys = self._small("crs_geokeys", (count, 2), np.uint16).tolist()
        return ReferenceSystem(text, tuple(map(tuple, keys))) if text or keys else None

    def _open_arrays(self) -> None:
        archive = self.archive
        if "shard_folder" in archive:
            raise DataError("this is the index of a sharded tree; name its folder instead")
        points, nodes = archive.header("point_index").shape[:1], (self.node_count,)
        archive.expect("points", (*points, 3), np.float32, np.float64)
        archive.expect("point_index", points, np.int32)
        archive.expect("keys", nodes, key_dtype(self.depth))
        for name in ("first_point", "point_count", "parent", "first_child"):
            archive.expect(name, nodes, np.int32)
        if "neighbours" in archive:
            archive.expect("neighbours", (*nodes, COLUMNS), np.int32)
        else:
            self.neighbours = None
        read_field = partial(_read_field, self.name, archive, points)
        self.fields = _StoredFields(self._field_names(), read_field)

        # The last two can be worked out, so a file from another program need not have them.
        if "level_stats" in archive:
            self.level_stats = self._small("level_stats", (self.depth + 1, 3), np.int64)
        if "input_rows" in archive:
            self.input_rows = self._integer("input_rows", 1, MAX_INDEX)
        else:
            self.input_rows = int(self.point_index.max(initial=0)) + 1

    def __getattr__(self, name: str) -> Array:
        if name not in LARGE_ARRAYS:
            raise AttributeError(f"a tree has no attribute {name!r}")
        with naming(self.name):
            return self.__dict__.setdefault(name, self.archive.array(name))

    @property
    def has_neighbours(self) -> bool:
        return "neighbours" in self.archive

    def files(self) -> list[Path]:
        return [self.path]

    def stored_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.files())

    def _small(self, name: str, shape: tuple[int, ...], *dtypes: DTypeLike) -> Array:
        self.archive.expect(name, shape, *dtypes)
        return self.archive.array(name).copy()

    def _integer(self, name: str, low: int, high: int) -> int:
        value = int(self._small(name, (), np.int32, np.int64))
        if not low <= value <= high:
            raise DataError(f"damaged: {name} is {value}, not {low} to {high}")
        return value
