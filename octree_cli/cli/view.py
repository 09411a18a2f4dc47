"""`octree view`."""

import time

import click

from octree_cli.cli import files, options, output
from octree_cli.runtime import progress
from octree_cli.runtime.errors import naming


@click.command(epilog="Example: octree view out.npz --level 4 --node 700 -o tree.png")
@options.sources
@options.level("The level whose cells are drawn. By default the node's, or one with few cells.")
@click.option("--node", type=int, metavar="N", help="Pick out this node and its neighbours.")
@options.where
@options.output("A picture (.png), or the cells as a mesh (.ply).", required=True)
@options.together(options.device, options.columns, options.as_json)
def view(
    sources: tuple[str, ...],
    level: int | None,
    node: int | None,
    where: tuple[str, ...],
    out: str,
    device: str,
    columns: str | None,
    as_json: bool,
) -> None:
    """Draw the points with the wireframe of the occupied cells.

    SOURCE is a tree file, a cloud or a folder of clouds. Several form one cloud.
    """
    started = time.perf_counter()
    files.refuse_stdin_twice(sources)
    files.refuse_to_overwrite([out], sources)

    from octree_cli.cloud.selection import Selection
    from octree_cli.drawing.view import viewing
    from octree_cli.jobs.inputs import Inputs

    selection = Selection.parse(where)
    with viewing(out, level, node) as draw:
        options.require(device)
        inputs = Inputs(sources, columns)
        cloud = inputs.tree_or_cloud(selection)
        with naming(inputs.name), progress.task("working"):
            shown = draw(cloud, output.printable(inputs.name), device)
    output.fields(output.summary(out, shown, started), as_json)
