"""`octree neighbours`."""

from typing import TYPE_CHECKING

import click

from octree_cli.cli import files, options
from octree_cli.cloud.formats.paths import standard_input
from octree_cli.runtime.errors import DataError, naming

if TYPE_CHECKING:
    from octree_cli.api.tree import Tree


@click.command(epilog="Example: octree neighbours out.npz --point 512003.5 5403010 301.2 --points")
@click.argument("file", metavar="TREE", type=files.PATH)
@click.option(
    "--node",
    "nodes",
    multiple=True,
    metavar="N",
    help="Show the node with this number; - reads numbers from standard input. May be repeated.",
)
@options.positions("Show the leaf that contains this position, after any --node. May be repeated.")
@click.option(
    "--points",
    "with_points",
    is_flag=True,
    help="List the points in those 27 nodes, with their input rows, coordinates and stored fields.",
)
@options.as_json
def neighbours(
    file: str,
    nodes: tuple[str, ...],
    positions: tuple[options.Position, ...],
    with_points: bool,
    as_json: bool,
) -> None:
    """Show nodes of a tree and their 26 neighbours.

    TREE is a tree file or a sharded tree, as `octree build` writes them.
    """
    if not nodes and not positions:
        raise click.UsageError("give --node N or --point X Y Z")
    numbers = [number for node in nodes for number in _numbers(node)]

    from octree_cli.api.tree import load
    from octree_cli.cli import node_report
    from octree_cli.tree import lookup

    tree = load(file)
    with naming(file):
        queries = [lookup.require_node(tree, number) for number in numbers]
        node_report.show(tree, queries + _leaves_at(tree, positions), with_points, as_json)


def _numbers(node: str) -> list[int]:
    words = (
        standard_input().read().decode("utf-8-sig", "replace").split() if node == "-" else [node]
    )
    numbers = []
    for word in words:
        try:
            numbers.append(int(word))
        except ValueError:
            if node == "-":
                raise DataError(f"standard input: {word[:40]!r} is not a node number") from None
            raise click.UsageError(f"--node takes a whole number or -, not {word!r}") from None
    return numbers


def _leaves_at(tree: Tree, positions: tuple[options.Position, ...]) -> list[int]:
    if not positions:
        return []
    leaves: list[int] = tree.locate(positions).tolist()
    if -1 in leaves:
        low, high = tuple(tree.origin.tolist()), tuple((tree.origin + tree.size).tolist())
        raise DataError(f"{positions[leaves.index(-1)]} is outside the cube from {low} to {high}")
    return leaves
