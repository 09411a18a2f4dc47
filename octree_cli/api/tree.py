"""The public `Tree`, and `load`. They add searching and saving to the arrays of `tree.arrays`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from octree_cli.engines.transfer import as_array, as_queries, moved_to
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.checks import at_most_one
from octree_cli.runtime.errors import OptionError, StrPath, naming
from octree_cli.runtime.output import replacing
from octree_cli.survey import tree as folder
from octree_cli.tree import arrays, file, lookup
from octree_cli.tree.region import box_corners, rows_in_box

if TYPE_CHECKING:
    from octree_cli.tree.level import Level

# Searches and checks are imported on first use, so that a lookup starts quickly.


class Tree(arrays.Tree):
    """A linear octree. Its attributes are the arrays of the tree file."""

    @staticmethod
    def of(tree: arrays.Tree) -> Tree:
        return tree if isinstance(tree, Tree) else Tree(**tree.attributes())

    def level(self, level: int) -> Level:
        """The occupied nodes of one level, with their cells and neighbours, to compute on."""
        from octree_cli.tree.level import Level

        return Level(self, level)

    def knn(
        self, queries: Any = None, k: int = 1, *, exclude_self: bool = False
    ) -> tuple[Array, Array]:
        """The distances and input rows of each query's `k` nearest points, nearest first.

        Without queries, every row of the input is one, and finds itself first unless
        `exclude_self`. Where there are fewer than `k` points, infinity and -1 follow.
        """
        from octree_cli.search.kinds import Nearest
        from octree_cli.survey.searchers import searcher_of

        kind = Nearest(k, exclude_self)
        points, is_single = _queries(queries, exclude_self)
        found = searcher_of(self, queries).nearest(kind, points, self.device)
        distances, indices = self._beside(points, found)
        return (distances[0], indices[0]) if is_single else (distances, indices)

    def radius(
        self,
        queries: Any = None,
        r: float | None = None,
        *,
        count: bool = False,
        max_neighbours: int | None = None,
        exclude_self: bool = False,
    ) -> Any:
        """The points within `r` of each query, nearest first: `(offsets, indices, distances)`.

        count: return only how many there are.
        max_neighbours: keep at most so many, the nearest.
        """
        from octree_cli.search.kinds import Ball, Neighbourhoods
        from octree_cli.survey.searchers import searcher_of

        if r is None:
            raise OptionError("give the radius, r")
        ball = Ball(float(r), max_neighbours, exclude_self)
        points, is_single = _queries(queries, exclude_self)
        if not count:
            found = searcher_of(self, queries).lists(ball, points, self.device)
            return Neighbourhoods(*self._beside(points, found))
        (counts,) = self._beside(
            points, [searcher_of(self, queries).counts(ball, points, self.device)]
        )
        return counts[0] if is_single else counts

    def box(self, low: Any, high: Any) -> Array:
        """The input rows of the points between two corners, faces included, ascending."""
        return moved_to(rows_in_box(self, box_corners(low, high)), as_array(low))

    def locate(self, points: Any) -> Array:
        """The leaf, empty or not, that holds each position, or -1 outside the cube."""
        positions, is_single = as_queries(points)
        leaves = moved_to(lookup.locate(self, moved_to(positions, self.first_child)), positions)
        return leaves[0] if is_single else leaves

    def to_host(self) -> Tree:
        """The same tree in NumPy arrays; those that are NumPy already are shared."""
        return Tree.of(super().to_host())

    def save(self, path: StrPath, *, compress: bool = False) -> None:
        """Write an .npz file, which appears whole or not at all."""
        with replacing(path) as output:
            file.write(self, output, compress=compress)

    def _beside(self, queries: Array | None, results: Iterable[Array]) -> list[Array]:
        """The results on the device of the queries, or without queries on the tree's."""
        return [moved_to(array, self.points if queries is None else queries) for array in results]


class StoredTree(Tree, file.StoredTree):
    def __reduce__(self) -> tuple[Any, ...]:
        """An open file cannot be pickled, so a copy is a plain tree."""
        return Tree, tuple(self.attributes().values())

    def verify(self) -> None:
        from octree_cli.tree.check import verify_file

        verify_file(self)


class ShardedTree(Tree, folder.ShardedTree):
    def __reduce__(self) -> tuple[Any, ...]:
        return ShardedTree, (self.path,), {"device": self.device}

    def verify(self) -> None:
        from octree_cli.survey.check import verify

        verify(self)

    def save(self, path: StrPath, *, compress: bool = False) -> None:
        self.to_host().save(path, compress=compress)


def load(path: StrPath, *, check: bool = False, device: str = "auto") -> StoredTree | ShardedTree:
    """Open a tree file or folder. Its arrays are mapped read-only, or inflated when first used.

    Shapes and types are always checked; `check` also verifies checksums and every invariant.
    `device` is where the tree's searches run.
    """
    tree = ShardedTree(path) if Path(path).is_dir() else StoredTree(path)
    if check:
        with naming(path):
            tree.verify()
    tree.device, tree.verified = device, check
    return tree


def _queries(queries: Any, exclude_self: bool) -> tuple[Array | None, bool]:
    """The queries as points, and whether they were a single position."""
    at_most_one(queries=queries, exclude_self=bool(exclude_self))
    return (None, False) if queries is None else as_queries(queries)
