"""Which arrays make a tree file. docs/file-format.md describes them."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike

from octree_cli import progress
from octree_cli.adjacency import COLUMNS
from octree_cli.arrays import Array
from octree_cli.errors import DataError, StrPath, blaming
from octree_cli.limits import MAX_DEPTH, MAX_INDEX
from octree_cli.morton import key_dtype
from octree_cli.storage.npz_reader import Archive
from octree_cli.tree import LARGE_ARRAYS, Tree

FORMAT_VERSION = 1


def save(tree: Tree, path: StrPath, *, compress: bool = False) -> None:
    from octree_cli.storage.output import replacing

    with replacing(path) as file:
        write(tree, file, compress=compress)


def write(tree: Tree, file: BinaryIO, *, compress: bool) -> None:
    from octree_cli.storage.npz_writer import write_npz

    small = header_arrays(tree, tree.level_stats, tree.level_offsets)
    with progress.task("writing the tree"):
        write_npz(file, tree.large_arrays() | small, compress)


def header_arrays(tree: Any, level_stats: Array, level_offsets: Array) -> dict[str, Array]:
    """`tree` need only have a depth, a leaf size, a number of input rows and a cube."""
    return {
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


class StoredTree(Tree):
    def __init__(self, path: StrPath, archive: Archive) -> None:
        self._path, self._archive = path, archive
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
        self._open_arrays()

    def _open_arrays(self) -> None:
        archive = self._archive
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
        with blaming(self._path):
            return self.__dict__.setdefault(name, self._archive.array(name))

    def __reduce__(self) -> tuple[Any, ...]:
        """An open file cannot be pickled, so a copy is a plain tree."""
        return Tree, tuple(getattr(self, name) for name in self.__dataclass_fields__)

    @property
    def has_neighbours(self) -> bool:
        return "neighbours" in self._archive

    def files(self) -> list[Path]:
        return [Path(self._path)]

    def stored_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.files())

    def verify(self) -> None:
        """Raise DataError unless every checksum and every invariant holds."""
        from octree_cli.check import verify

        self._archive.verify_checksums()
        verify(self)

    def _small(self, name: str, shape: tuple[int, ...], *dtypes: DTypeLike) -> Array:
        self._archive.expect(name, shape, *dtypes)
        return self._archive.array(name).copy()

    def _integer(self, name: str, low: int, high: int) -> int:
        value = int(self._small(name, (), np.int32, np.int64))
        if not low <= value <= high:
            raise DataError(f"damaged: {name} is {value}, not {low} to {high}")
        return value
