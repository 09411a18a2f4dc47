"""The inputs of a command: cloud files, folders of them and trees, which form one cloud."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.fields import Points
from octree_cli.cloud.formats.paths import cloud_files
from octree_cli.cloud.formats.reading import CloudFile, Excerpt, Region
from octree_cli.cloud.merging import concatenated, group_name, merged
from octree_cli.cloud.mesh import Mesh, colours_of
from octree_cli.cloud.selection import EVERY_POINT, Selection
from octree_cli.runtime import memory
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.errors import DataError, StrPath, naming
from octree_cli.runtime.indexing import put_rows, take_rows
from octree_cli.survey.tree import ShardedTree
from octree_cli.tree.arrays import Tree
from octree_cli.tree.check import input_points
from octree_cli.tree.fields import restored
from octree_cli.tree.file import StoredTree
from octree_cli.tree.npz_reader import is_tree
from octree_cli.tree.region import places_by_row, tree_offsets


class TreeFile:
    """A tree file or folder, read like a `CloudFile` of its points in the input's order."""

    def __init__(self, path: str) -> None:
        self.name = path

    @cached_property
    def tree(self) -> StoredTree:
        return ShardedTree(self.name) if Path(self.name).is_dir() else StoredTree(self.name)

    def read(self, with_fields: bool = True) -> Cloud:
        """A row that the build dropped has NaN, or else 0 or no text."""
        tree = self.tree
        with naming(self.name):
            points = input_points(tree)
            if not (with_fields and tree.fields):
                return self._cloud(points, None)
            size = sum(values.dtype.itemsize for values in tree.fields.values())
            memory.require(3 * size * tree.input_rows, "putting the fields in order")
            places = np.zeros(tree.input_rows, np.int32)
            put_rows(places, tree.point_index[:], np.arange(len(tree.points), dtype=np.int32))
            cloud = self._cloud(points, places)
        return _blanked(cloud) if len(tree.points) < tree.input_rows else cloud

    def estimated_rows(self) -> int:
        return self.tree.input_rows

    def head(self, with_fields: bool = True) -> Cloud:
        with naming(self.name):
            no_places = np.zeros(0, np.intp) if with_fields else None
            return self._cloud(np.empty((0, 3), self.tree.points.dtype), no_places)

    def chunks(self, with_fields: bool = True) -> Iterator[Cloud]:
        yield self.read(with_fields)

    def within(self, region: Region, with_fields: bool = True) -> Excerpt | None:
        """The points in a box. Only the nodes that touch it are read."""
        if (corners := region(self.tree.system)) is None:
            return None
        with naming(self.name):
            places = places_by_row(self.tree, corners)
            cloud = self._cloud(
                self.tree.points.take(places, axis=0), places if with_fields else None
            )
        return Excerpt(
            [cloud], (len(self.tree.points) - len(cloud), self.tree.input_rows - len(cloud))
        )

    def rows(self, rows: range, stretches: Iterable[slice], with_fields: bool) -> Cloud:
        """Some rows of `read`, which all lie in these stretches of the tree's points."""
        tree, found = self.tree, [np.zeros(0, np.int64)]
        with naming(self.name):
            for stretch in stretches:
                own = tree.point_index[stretch]
                found.append(
                    stretch.start + np.flatnonzero((own >= rows.start) & (own < rows.stop))
                )
            places, points = np.zeros(len(rows), np.int64), np.full((len(rows), 3), np.nan)
            present = np.concatenate(found)
            own = tree.point_index.take(present) - rows.start
            places[own], points[own] = present, tree.points.take(present, axis=0)
            points = points.astype(tree.points.dtype, copy=False)
            return _blanked(self._cloud(points, places if with_fields else None))

    def _cloud(self, points: Points, places: Array | None) -> Cloud:
        """With the fields at `places` in the tree, if those are given."""
        if places is None:
            cloud = Cloud(points, crs=self.tree.system)
        else:
            cloud = restored(self.tree, points, lambda values: _taken(values, places))
        if not self.tree.fields:
            cloud = cloud.with_left_out("all but the coordinates, since the tree stores no fields")
        offsets = np.maximum(np.abs(cloud.origin.offsets), tree_offsets(self.tree))
        return cloud.with_origin(name=self.name, offsets=tuple(offsets.tolist()))


def _taken(values: Array, places: Array) -> Array:
    """A sharded array is joined first, if all of it is wanted."""
    is_whole = isinstance(values, np.ndarray) or len(places) >= len(values)
    return take_rows(values[:], places) if is_whole else values.take(places)


def _blanked(cloud: Cloud) -> Cloud:
    dropped = np.isnan(cloud.points[:, 0])
    for values in cloud.unpacked.values():
        values[dropped] = {"f": np.nan, "O": ""}.get(values.dtype.kind, 0)
    if cloud.las:
        cloud.las.rows[dropped] = 0
    return cloud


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

    def estimated_rows(self) -> int:
        return sum(file.estimated_rows() for file in self.files)

    def heads(self, with_fields: bool = True) -> list[Cloud]:
        """Each file's fields and reference system, with no points."""
        return [file.head(with_fields) for file in self.files]

    def head(self) -> Cloud:
        """The merged cloud's fields and reference system, with no points."""
        return merged(self.heads())

    def read(self, with_fields: bool = True) -> Cloud:
        return merged([file.read(with_fields) for file in self.files])

    def bare(self, selection: Selection = EVERY_POINT) -> Cloud:
        """The cloud without fields, and with NaN in any rows that are not selected."""
        return self._masked(selection, selection.masked) if selection else self.read(False)

    def masked(self, selection: Selection) -> Cloud:
        """As `bare`, with the fields."""
        return self._masked(selection, selection.masked_with_fields) if selection else self.read()

    def _masked(self, selection: Selection, mask: Callable[[Cloud], Cloud]) -> Cloud:
        selection.require_fields(file.head() for file in self.files)
        cloud = merged([concatenated(list(map(mask, file.chunks()))) for file in self.files])
        if np.isnan(cloud.points[:, 0]).all():
            raise DataError(f"{self.name}: no point meets the conditions")
        return cloud.with_origin(name=self.name)

    def have_faces(self) -> list[bool]:
        return [isinstance(file, CloudFile) and file.has_faces() for file in self.files]

    def are_meshes(self) -> bool:
        """It is an error if only some are."""
        kinds = dict(zip(self.have_faces(), (file.name for file in self.files), strict=True))
        if len(kinds) > 1:
            raise DataError(
                f"{kinds[True]} is a mesh, and {kinds[False]} is a cloud", "give one kind"
            )
        return True in kinds

    def with_triangles(self, selection: Selection = EVERY_POINT) -> tuple[Cloud, Array]:
        """The vertices of all the files, as in `masked`, and their triangles."""
        clouds, triangles, first = [], [], 0
        for file in self.files:
            if not (isinstance(file, CloudFile) and file.has_faces()):
                raise DataError(
                    f"{file.name}: it has no faces", "`octree mesh` makes a mesh of a cloud"
                )
            clouds.append(cloud := file.read())
            triangles.append(first + file.triangles(cloud.points))
            first += len(cloud)
        return selection.masked_with_fields(merged(clouds)), np.concatenate(
            triangles, dtype=np.int32
        )

    def mesh(self) -> Mesh:
        cloud, triangles = self.with_triangles()
        mesh = Mesh(cloud.points, triangles, colours_of(cloud, slice(None)))
        mesh.name, mesh.system = self.name, cloud.system
        return mesh

    def tree_or_cloud(self, selection: Selection = EVERY_POINT) -> Tree | Cloud:
        return self.tree if self.tree and not selection else self.bare(selection)
