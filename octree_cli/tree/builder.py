"""Builds a tree on an engine where it fits, or says why there is none."""

from octree_cli.engines import choice
from octree_cli.engines.base import Engine
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.errors import OutOfMemoryError, TooLargeError
from octree_cli.runtime.limits import require_indexable
from octree_cli.tree.arrays import Tree
from octree_cli.tree.options import Options
from octree_cli.tree.sizing import NodesDoNotFitError
from octree_cli.tree.steps import make_tree


def build_somewhere(points: Array, options: Options, device: str) -> Tree:
    """The tree, in the memory of the engine that built it."""
    return choice.first_that_fits(device, lambda on: build_on(on, points, options), "the tree")


def build_on(engine: Engine, points: Array, options: Options) -> Tree:
    require_indexable(len(points))
    with engine.working_on(points):
        try:
            return make_tree(engine, engine.adopt(points), options)
        except TooLargeError:
            raise
        except MemoryError as error:
            size = error.size if isinstance(error, NodesDoNotFitError) else None
        # Only here is the memory of the failed attempt free again, so that it can be measured.
        obstacle = choice.shortage(engine)
        if size is None:
            raise OutOfMemoryError(f"{obstacle}, too little to sort {len(points):,} points")
        raise OutOfMemoryError(*size.refusal(obstacle, engine, options.disk))
