"""`build`: finds an engine on which the tree fits, or says why there is none."""

from collections.abc import Callable
from typing import Any

from octree_cli import engines
from octree_cli.arrays import Array, as_points, on_gpu
from octree_cli.engines.base import Engine
from octree_cli.errors import DiskFullError, OutOfMemoryError, TooLargeError
from octree_cli.limits import MAX_INDEX, require_indexable
from octree_cli.memory import size_text
from octree_cli.sizing import Size
from octree_cli.steps import Options, make_tree
from octree_cli.tree import Tree


def build(
    points: Any,
    depth: int | None = None,
    leaf_size: int = 0,
    neighbours: bool = True,
    device: str = "auto",
    *,
    cell_size: float | None = None,
) -> Tree:
    """Build the octree of an (n, 3) NumPy, CuPy or DLPack array.

    depth: 1 to 21. By default the deepest that gives no more nodes than points, or 21 with a
        `leaf_size`.
    leaf_size: nodes with at most this many points are not split.
    neighbours: whether to make the (m, 27) neighbour table.
    device: "gpu", "cpu", or "auto" for the GPU where one is usable and the tree fits.
    cell_size: instead of `depth`, the exact edge of the deepest cells.

    Rows with NaN or infinity are left out. The tree's arrays are CuPy arrays if the points are on
    a GPU and it builds the tree, and NumPy arrays otherwise.
    """
    options = Options.of(depth, leaf_size, neighbours, cell_size)
    points = as_points(points)
    tree = build_somewhere(points, options, device)
    tree.device = device
    return tree if on_gpu(points) else tree.to_host()


def build_somewhere(points: Array, options: Options, device: str) -> Tree:
    """The tree, in the memory of the engine that built it."""
    return engines.first_that_fits(device, lambda on: build_on(on, points, options), "the tree")


def build_on(
    engine: Engine, points: Array, options: Options, lap: Callable[[str], None] = lambda _: None
) -> Tree:
    """Build on one engine, calling `lap` with the name of each stage as it is handed over."""
    require_indexable(len(points))
    sizes: list[Size] = []

    def refusal(size: Size, obstacle: str) -> str:
        """Whatever is in the way, the advice must suit both the memory and the disk."""
        # While it is built, a tree shares the memory with the sorted keys and perhaps the input.
        room = engine.free_bytes() - len(points) * (8 + size.point_bytes)
        return size.refusal(obstacle, min(room, options.disk.sure_room, size.bytes - 1))

    def approve(size: Size) -> None:
        if size.nodes > MAX_INDEX:
            raise TooLargeError(refusal(size, f"int32 can number only {MAX_INDEX:,} nodes"))
        if size.bytes > options.disk.utmost_room:
            raise DiskFullError(refusal(size, f"the disk has {size_text(options.disk.free)} free"))
        sizes.append(size)
        engine.reserve(size.node_bytes)

    with engine.working_on(points):
        try:
            return make_tree(engine, engine.adopt(points), options, approve, lap)
        except TooLargeError:
            raise
        except MemoryError:
            pass  # leaving this block frees what the attempt held, so that it counts as free
        obstacle = engines.shortage(engine)
        if not sizes:
            raise OutOfMemoryError(f"{obstacle}, too little to sort {len(points):,} points")
        raise OutOfMemoryError(refusal(sizes[0], obstacle))
