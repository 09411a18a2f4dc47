"""The inputs of a command: cloud files, folders of them and trees, which form one cloud."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.fields import Points
from octree_cli.cloud.formats.paths import cloud_files
from octree_cli.cloud.formats.reading import CloudFile
from octree_cli.cloud.merging import group_name, merged
from octree_cli.cloud.selection import EVERY_POINT, Selection
from octree_cli.runtime.errors import DataError, StrPath, naming
from octree_cli.survey.tree import ShardedTree
from octree_cli.tree.arrays import Tree
from octree_cli.tree.check import input_points
from octree_cli.tree.file import StoredTree
from octree_cli.tree.npz_reader import is_tree
from octree_cli.tree.region import points_in_box, tree_offsets


class TreeFile:
    """A tree file or folder, read like a `CloudFile` of its points in the input's order."""

    def __init__(self, path: str) -> None:
        self.name = path

    @cached_property
    def tree(self) -> StoredTree:
        return ShardedTree(self.name) if Path(self.name).is_dir() else StoredTree(self.name)

    def read(self, with_fields: bool = True) -> Cloud:
        with naming(self.name):
            return self._cloud(input_points(self.tree))

    def head(self, with_fields: bool = True) -> Cloud:
        return self._cloud(np.empty((0, 3), self.tree.points.dtype))

    def chunks(self, with_fields: bool = True) -> Iterator[Cloud]:
        yield self.read()

    def within(self, corners: NDArray[np.float64]) -> Cloud:
        """The points in a box. Only the nodes that touch it are read."""
        with naming(self.name):
            return self._cloud(points_in_box(self.tree, corners))

    def _cloud(self, points: Points) -> Cloud:
        left_out = ("all but the coordinates, since a tree file has no more",)
        cloud = Cloud(points, crs=self.tree.system)
        return cloud.with_origin(
            name=self.name, left_out=left_out, offsets=tuple(tree_offsets(self.tree))
        )


class Inputs:
    def __init__(self, paths: StrPath | Iterable[StrPath], columns: str | None = None) -> None:
        self.files = [
            TreeFile(path) if is_tree(path) else CloudFile(path, columns)
            for path in cloud_files(paths)
        ]
        if not self.files:
            raise DataError("there is no file to read")
        self.name = group_name([file.name for file in self.files])

    @property
    def tree(self) -> Tree | None:
        """The tree, if the inputs are just one."""
        first, *others = self.files
        return first.tree if isinstance(first, TreeFile) and not others else None

    def heads(self, with_fields: bool = True) -> list[Cloud]:
        """Each file's fields and reference system, with no points."""
        return [file.head(with_fields) for file in self.files]

    def read(self, with_fields: bool = True) -> Cloud:
        return merged([file.read(with_fields) for file in self.files])

    def bare(self, selection: Selection = EVERY_POINT) -> Cloud:
        """The cloud without fields, and with NaN in any rows that are not selected."""
        if not selection:
            return self.read(with_fields=False)
        selection.require_fields(file.head() for file in self.files)
        cloud = merged([selection.masked(chunk) for file in self.files for chunk in file.chunks()])
        if np.isnan(cloud.points[:, 0]).all():
            raise DataError(f"{self.name}: no point meets the conditions")
        return cloud.with_origin(name=self.name)

    def tree_or_cloud(self, selection: Selection = EVERY_POINT) -> Tree | Cloud:
        return self.tree if self.tree and not selection else self.bare(selection)
