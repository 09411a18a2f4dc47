"""`octree view`."""

import time

import click

from octree_cli.cli import files, job, options, output
from octree_cli.limits import MAX_INDEX


@click.command(epilog="Example: octree view out.npz --level 4 --node 700 -o tree.png")
@job.source
@options.level("The level whose cells are drawn. By default the node's, or one with few cells.")
@click.option(
    "--node",
    type=click.IntRange(0, MAX_INDEX),
    metavar="N",
    help="Pick out this node and its neighbours.",
)
@options.output("A picture (.png), or the cells as a mesh (.ply).", required=True)
@job.shared_options
def view(
    source: str,
    level: int | None,
    node: int | None,
    out: str,
    device: str,
    columns: str | None,
    as_json: bool,
) -> None:
    """Draw the points with the wireframe of the occupied cells.

    SOURCE is a tree file or a cloud.
    """
    started = time.perf_counter()
    files.refuse_to_overwrite(out, [source])
    if not out.lower().endswith((".png", ".ply")):
        raise click.UsageError(f"{out}: the output must be .png or .ply")

    from octree_cli.formats import display_name
    from octree_cli.jobs.view import viewing

    with viewing(out) as draw:
        options.require(device)
        cloud = files.tree_or_points(source, columns)
        with job.working(source):
            shown = draw(cloud, level, node, output.printable(display_name(source)), device)
    output.fields(job.summary(out, shown, started), as_json)
