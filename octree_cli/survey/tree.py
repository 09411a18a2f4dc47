"""A folder of shards, opened as a tree. docs/file-format.md describes it."""

import os
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.formats.paths import SHARD_INDEX
from octree_cli.runtime import memory
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.errors import DataError, StrPath, TooLargeError, naming
from octree_cli.runtime.limits import MAX_INDEX
from octree_cli.space.adjacency import COLUMNS
from octree_cli.space.morton import key_dtype
from octree_cli.survey.array import ShardedArray
from octree_cli.survey.layout import Layout, index_dtype
from octree_cli.tree.arrays import POINT_ARRAYS, Tree
from octree_cli.tree.file import StoredTree, field_type, member_of
from octree_cli.tree.npz_reader import Archive

# Each holds a file open, or if it is compressed its whole contents.
_OPEN_ARRAYS, _INFLATED_ARRAYS = 128, 32


class ShardedTree(StoredTree):
    """A tree in a folder of shards, whose large arrays are `ShardedArray`s."""

    def __init__(self, folder: StrPath) -> None:
        if not (index := Path(folder) / SHARD_INDEX).exists():
            raise DataError(
                f"{folder}: this folder has no {SHARD_INDEX}: it is no tree, or its build did not "
                "finish"
            )
        # Absolute, since shards are opened later, perhaps in another working directory.
        self.name, self.path = os.fspath(folder), Path(folder).absolute()
        with naming(index):
            self._open(Archive(index))

    def _open_arrays(self) -> None:
        self.input_rows = self._integer("input_rows", 1, np.iinfo(np.int64).max)
        self.level_stats = self._small("level_stats", (self.depth + 1, 3), np.int64)
        name = self._small("shard_folder", (), "U23").item()
        if not name.replace("-", "").isalnum():
            raise DataError(f"damaged: shard_folder is {name!r}")
        self.shard_folder: Path = self.path / name
        self.layout = layout = self._read_layout()
        self.shard_boxes = self._small("shard_boxes", (layout.shards, 2, 2, 3), np.float64)

        points, nodes = index_dtype(int(layout.shard_points[-1])), index_dtype(self.node_count)
        kinds: dict[str, tuple[Any, tuple[int, ...]]] = {
            "points": (np.float32 if self._flag("is_float32") else np.float64, (3,)),
            "point_index": (index_dtype(self.input_rows), ()),
            "keys": (key_dtype(self.depth), ()),
            "first_point": (points, ()),
            "point_count": (points, ()),
            "parent": (nodes, ()),
            "first_child": (nodes, ()),
            "neighbours": (nodes, (COLUMNS,)),
        }
        kept = _INFLATED_ARRAYS if self._flag("is_compressed") else _OPEN_ARRAYS
        self.shard_array = lru_cache(kept)(self._shard_array)
        members = {name: member_of(name) for name in self._field_names()}
        of_fields = {member: (field_type(self.archive, n), ()) for n, member in members.items()}
        self._of_points, self._arrays = {*POINT_ARRAYS, *of_fields}, dict[str, ShardedArray]()
        for name, kind in (kinds | of_fields).items():
            starts = layout.shard_points[None] if name in self._of_points else layout.shard_nodes
            self._arrays[name] = ShardedArray(starts, partial(self._segment, name), *kind)
        vars(self).update({name: self._arrays[name] for name in kinds})
        self.fields = {name: self._arrays[member] for name, member in members.items()}
        if not self._flag("has_neighbours"):
            self.neighbours = None

    @property
    def has_neighbours(self) -> bool:
        return self.neighbours is not None

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"shards": self.layout.shards}

    def files(self) -> list[Path]:
        shards, kinds = range(self.layout.shards), ("points", "nodes")
        paths = (self.layout.file(self.shard_folder, kind, i) for i in shards for kind in kinds)
        return [self.shard_folder.with_name(SHARD_INDEX), *paths]

    def to_host(self) -> Tree:
        """The whole tree in memory, as `build` would give it."""
        if max(self.input_rows, self.node_count) > MAX_INDEX:
            raise TooLargeError(f"a tree in one piece has at most {MAX_INDEX:,} rows and nodes")
        arrays = self.large_arrays()
        size = sum(array.nbytes for array in (*arrays.values(), *self.fields.values()))
        memory.require(size, "the tree in one piece")
        joined: dict[str, Array] = {name: np.asarray(array) for name, array in arrays.items()}
        joined["fields"] = {name: np.asarray(array) for name, array in self.fields.items()}
        return Tree(**self.attributes() | joined)

    def require_unsharded(self) -> NoReturn:
        raise DataError(
            f"{self.name}: a sharded tree cannot be drawn, or searched without "
            "queries; take out a part with `octree crop`, and work on that"
        )

    def _flag(self, name: str) -> bool:
        return bool(self._small(name, (), np.bool_))

    def _read_layout(self) -> Layout:
        ends = self.archive.header("shard_points").shape[:1]
        layout = Layout(
            self._small("shard_keys", ends, np.uint64),
            self._small("shard_points", ends, np.int64),
            self._small("shard_nodes", (self.depth + 1, *ends), np.int64),
        )
        keys, points, nodes = layout
        is_valid = (
            keys[[0, -1] if layout.shards > 0 else []].tolist() == [0, 8**self.depth]
            and points[0] == 0
            and (keys[1:] >= keys[:-1]).all()
            and (points[1:] > points[:-1]).all()
            and (np.diff(nodes.reshape(-1)) >= 0).all()
            and np.array_equal(nodes[:, 0], self.level_offsets[:-1])
            and np.array_equal(nodes[:, -1], self.level_offsets[1:])
        )
        if not is_valid:
            raise DataError("damaged: its tables do not divide the tree into shards")
        return layout

    def _segment(self, name: str, level: int, shard: int) -> Array:
        if name in self._of_points:
            return self.shard_array(name, shard)
        start, stop = self.layout.level_starts(shard)[level : level + 2]
        return self.shard_array(name, shard)[start:stop]

    def _shard_array(self, name: str, shard: int) -> NDArray[Any]:
        whole, layout = self._arrays[name], self.layout
        if name in self._of_points:
            kind, rows = "points", np.ptp(layout.shard_points[shard : shard + 2])
        else:
            kind, rows = "nodes", layout.level_starts(shard)[-1]
        with naming(path := layout.file(self.shard_folder, kind, shard)):
            archive = Archive(path)
            archive.expect(name, (int(rows), *whole.shape[1:]), whole.dtype)
            return archive.array(name)
