"""What an engine supplies: memory and kernels. The order of the steps is in `tree.steps`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from numpy.typing import DTypeLike

from octree_cli.engines.forest import ForestKernels
from octree_cli.engines.jobs import JobKernels
from octree_cli.engines.nodes import Nodes, Splits
from octree_cli.engines.orienting import OrientationKernels
from octree_cli.engines.searching import SearchKernels
from octree_cli.engines.surfaces import SurfaceKernels
from octree_cli.runtime.arrays import Array
from octree_cli.space.bounds import Bounds
from octree_cli.space.lattice import CellNumbering, Lattice
from octree_cli.space.morton import Cube


class Engine(Protocol):
    name: str

    @property
    def search(self) -> SearchKernels: ...

    @property
    def jobs(self) -> JobKernels: ...

    @property
    def surfaces(self) -> SurfaceKernels: ...

    @property
    def orientation(self) -> OrientationKernels: ...

    @property
    def forest(self) -> ForestKernels: ...

    def hardware(self) -> str: ...

    def memory_name(self) -> str:
        """A name for the memory that it now works in: the host's, or one GPU's."""

    def working_on(self, points: Array) -> AbstractContextManager[Any]:
        """The context in which to call the other methods."""

    def adopt(self, array: Array) -> Array:
        """The array in this engine's memory."""

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array: ...

    def empty_nodes(self, count: int, key_type: DTypeLike) -> Nodes:
        """Each array has `LEAD` spare rows before it."""

    def reserve(self, size: int) -> None:
        """Raise MemoryError if `size` bytes are not free, which `empty` may not notice."""

    def free_bytes(self) -> int: ...

    def wait(self) -> None:
        """Return when all queued work is done."""

    def mark(self) -> Callable[[], None]:
        """A function that makes later work, on any thread, wait for what is queued now."""

    def bounds(self, points: Array) -> Bounds: ...

    def sort_by_key(
        self, points: Array, finite: int, cube: Cube, depth: int, hilbert: bool = False
    ) -> tuple[Array, Array]:
        """The Morton keys of the `finite` finite points, stably sorted, and the row of each.

        With `hilbert`, which is for the greatest depth, they are Hilbert keys instead.
        """

    def sort_in_bounds(
        self, points: Array, depth: int, around: Callable[[Bounds], Cube]
    ) -> tuple[Cube, Array, Array]:
        """As `bounds_then_sort`. `around` must give `Cube.around` the bounds, or raise an error.

        A GPU then need not wait for the host between the two steps.
        """

    def sort_by_cell(
        self, points: Array, finite: int, lattice: Lattice, numbering: CellNumbering
    ) -> tuple[Array, Array]:
        """As `sort_by_key`, for the keys of a lattice's cells."""

    def count_splits(self, keys: Array, depth: int, leaf_size: int) -> Splits: ...

    def gathering(self, points: Array, rows: Array) -> AbstractContextManager[Array]:
        """`points[rows]`, which may be filled beside other work until the context ends."""

    def emit_nodes(
        self, keys: Array, depth: int, leaf_size: int, splits: Splits, nodes: Nodes
    ) -> Array | None:
        """Fill the node arrays of all levels. Returns any notes of its own that speed up `link`."""

    def link(
        self, nodes: Nodes, notes: Array | None, offsets: list[int], neighbours: Array
    ) -> None:
        """Fill the neighbour table. `offsets` are those of the levels."""


def bounds_then_sort(
    engine: Engine, points: Array, depth: int, around: Callable[[Bounds], Cube]
) -> tuple[Cube, Array, Array]:
    """The cube for the points' bounds, and what `sort_by_key` gives in it."""
    cube = around(bounds := engine.bounds(points))
    return cube, *engine.sort_by_key(points, bounds.finite, cube, depth)


def gathered(engine: Engine, points: Array, rows: Array) -> Array:
    """`points[rows]`, where there is no other work to do beside it."""
    with engine.gathering(points, rows) as ordered:
        return ordered
