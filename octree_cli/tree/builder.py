"""Builds a tree on an engine where it fits, or says why there is none."""

from collections.abc import Callable, Sequence
from functools import partial

from octree_cli.engines import choice, effort
from octree_cli.engines.base import Engine
from octree_cli.runtime.arrays import Array, on_gpu, on_its_device
from octree_cli.runtime.errors import OutOfMemoryError, TooLargeError, naming
from octree_cli.runtime.limits import MAX_DEPTH, require_indexable
from octree_cli.tree import forest
from octree_cli.tree.arrays import Tree
from octree_cli.tree.options import Options
from octree_cli.tree.sizing import NodesDoNotFitError
from octree_cli.tree.steps import make_tree


def build_somewhere(points: Array, options: Options, device: str) -> Tree:
    """The tree, in the memory of the engine that built it."""
    device = _device_for(device, options, points)
    return choice.first_that_fits(device, lambda on: build_on(on, points, options), "the tree")


def device_for_host_trees(device: str, options: Options, *clouds: Array) -> str:
    """The device to use if the trees of host arrays must end in host memory too."""
    if device != "auto" or any(map(on_gpu, clouds)):
        return device
    points, nodes = _expected_size(options, clouds)
    return choice.for_work(device, nodes <= effort.most_nodes_to_copy(points))


def _device_for(device: str, options: Options, *clouds: Array) -> str:
    if device != "auto" or any(map(on_gpu, clouds)):
        return device
    points, nodes = _expected_size(options, clouds)
    least = effort.LEAST_TO_SORT if nodes and len(clouds) == 1 else effort.LEAST_TO_BUILD
    return choice.for_work(device, points >= least)


def _expected_size(options: Options, clouds: Sequence[Array]) -> tuple[int, int]:
    """The points, and the nodes as of surfaces, or 0 where they are little of the work."""
    points, depth = sum(map(len, clouds)), MAX_DEPTH if options.cell_size else options.depth
    if options.leaf_size or not (depth and options.neighbours):
        return points, 0
    return points, 8 * sum(min(points, len(clouds) * 4**level) for level in range(1, depth + 1))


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


def build_each[AnyTree: Tree](
    clouds: Sequence[Array], options: Options, device: str, kind: type[AnyTree]
) -> list[Callable[[], AnyTree]]:
    """Builds all the trees. Each function gives one: on a GPU only if its cloud is there."""
    device = _device_for(device, options, *clouds)
    choice.choose(device)
    trees: dict[int, Callable[[], AnyTree]] = {}
    for numbers in forest.groups(clouds):
        members = {number: clouds[number] for number in numbers}
        if len(numbers) > 1 and (built := _build_forest(members, options, device)):
            trees |= {
                number: partial(built.tree, place, kind) for place, number in enumerate(numbers)
            }
            continue
        for number, cloud in members.items():
            with naming(forest.cloud_name(number)):
                tree = build_somewhere(cloud, options, device)
            trees[number] = partial(
                kind, **(tree if on_gpu(cloud) else tree.to_host()).attributes()
            )
    return [trees[number] for number in range(len(clouds))]


def _build_forest(clouds: dict[int, Array], options: Options, device: str) -> forest.Forest | None:
    """None if it does not fit. Single trees may, and otherwise their error has advice."""
    engine, first = choice.choose(device), next(iter(clouds.values()))
    try:
        with on_its_device(first):
            built = forest.make_forest(engine, clouds, options)
            return built if on_gpu(first) else built.to_host()
    except MemoryError:
        return None
