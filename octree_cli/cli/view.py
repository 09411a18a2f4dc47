"""`octree view`."""

import time
from pathlib import Path
from typing import Any

import click

from octree_cli.cli import files, options, output
from octree_cli.cloud.formats.paths import STDIN
from octree_cli.runtime import progress
from octree_cli.runtime.errors import naming


@click.command(
    epilog="Example: octree view change.laz --colour change --from top --no-cells -o map.png"
)
@options.sources
@options.level("The level whose cells are drawn. By default the node's, or one with few cells.")
@click.option("--node", type=int, metavar="N", help="Pick out this node and its neighbours.")
@click.option("--no-cells", is_flag=True, help="Draw no cells.")
@click.option(
    "--colour",
    metavar="FIELD|rgb",
    help="Colour by a field, or by the points' own colours.  [default: z]",
)
@click.option(
    "--range",
    "colour_range",
    type=(float, float),
    metavar="LOW HIGH",
    help="Fix the ends of the colour bar, so that pictures can share a scale.",
)
@click.option(
    "--from",
    "viewpoint",
    metavar="top|front|side|AZIMUTH,ELEVATION",
    help="Where to look from. Angles are in degrees, anticlockwise from the x axis and up.",
)
@options.where
@options.output("A picture (.png), or the cells as a mesh (.ply).", required=True)
@options.together(options.device, options.columns, options.as_json)
def view(
    sources: tuple[str, ...],
    level: int | None,
    node: int | None,
    no_cells: bool,
    colour: str | None,
    colour_range: tuple[float, float] | None,
    viewpoint: str | None,
    where: tuple[str, ...],
    out: str,
    device: str,
    columns: str | None,
    as_json: bool,
) -> None:
    """Draw a cloud or a mesh, and the cells of its tree.

    SOURCE is a tree file, a cloud, a mesh or a folder. Several form one cloud.
    """
    started = time.perf_counter()
    files.refuse_stdin_twice(sources)
    files.refuse_to_overwrite([out], sources)

    from octree_cli.cloud.merging import group_name
    from octree_cli.cloud.selection import Selection
    from octree_cli.drawing.view import View
    from octree_cli.jobs.inputs import Inputs
    from octree_cli.runtime.output import replacing

    selection = Selection.parse(where)
    job = View(out, level, node, colour, colour_range, viewpoint, not no_cells)
    with replacing(out) as file:
        inputs, faces = Inputs(sources, columns), None
        device = options.settled(device, 0, inputs)  # drawing takes the time, not the tree
        cloud: Any
        if job.is_picture and all(inputs.have_faces()):
            cloud, faces = inputs.with_triangles(selection)
        elif colour is None or (inputs.tree and not selection):
            cloud = inputs.tree_or_cloud(selection)
        else:
            cloud = inputs.masked(selection)
        names = [
            Path(source).absolute().name if source != STDIN else inputs.name for source in sources
        ]
        with naming(inputs.name), progress.task("working"):
            shown = job.draw(file, cloud, faces, output.printable(group_name(names)), device)
    output.fields(output.summary(out, shown, started), as_json)
