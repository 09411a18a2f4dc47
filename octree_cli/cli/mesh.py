"""`octree mesh`."""

import sys
import time

import click

from octree_cli.cli import files, options, output
from octree_cli.cli.job_command import SOURCES_HELP
from octree_cli.cli.streams import until_unread
from octree_cli.runtime import progress
from octree_cli.runtime.errors import naming
from octree_cli.runtime.limits import MAX_MESH_DEPTH


@click.command(
    help=f"Make a mesh of a scan by screened Poisson reconstruction.\n\n{SOURCES_HELP}",
    epilog="Example: octree mesh scan.laz -o scan.ply",
)
@options.sources
@click.option(
    "-d",
    "--depth",
    type=int,
    metavar="DEPTH",
    help=f"The greatest depth, 1 to {MAX_MESH_DEPTH}. By default it follows the points' spacing.",
)
@options.cell_size("Instead: the edge of the finest cells.")
@click.option("--closed", is_flag=True, help="Keep the surface that is far from any point.")
@click.option(
    "--new-normals", is_flag=True, help="Make consistent normals even if SOURCE has some."
)
@options.where
@options.output("The mesh to write: .ply, .obj or .stl.", required=True)
@options.together(options.device, options.columns, options.as_json)
def mesh(
    sources: tuple[str, ...],
    depth: int | None,
    cell_size: float | None,
    closed: bool,
    new_normals: bool,
    where: tuple[str, ...],
    out: str,
    device: str,
    columns: str | None,
    as_json: bool,
) -> None:
    started = time.perf_counter()
    files.refuse_stdin_twice(sources)
    files.refuse_to_overwrite([out], sources)

    from octree_cli.cloud.formats.writers.mesh import require_writer, write_mesh
    from octree_cli.cloud.formats.writing import left_out_note
    from octree_cli.cloud.selection import Selection
    from octree_cli.engines import effort
    from octree_cli.jobs.inputs import Inputs
    from octree_cli.jobs.mesh import Meshing, summary
    from octree_cli.runtime.output import replacing

    job, selection = Meshing(depth, cell_size, closed), Selection.parse(where)
    require_writer(out)
    with replacing(out) as file:
        inputs = Inputs(sources, columns)
        device = options.settled(device, effort.SURFACE, inputs)
        cloud = inputs.masked(selection)
        with naming(inputs.name), progress.task("working"):
            meshed = job.of(cloud, None, device, new_normals=new_normals)
            facts = summary(cloud, meshed, device)
        left_out = write_mesh(file, out, meshed.mesh)
    notes = [*cloud.origin.notes, *left_out_note(out, left_out)]
    if (depth and meshed.depth < depth) or (cell_size and meshed.cell_size > cell_size):
        notes.append(f"the points are too sparse for cells finer than {meshed.cell_size:.3g}")
    for note in notes:
        output.note(note)
    with until_unread(sys.stdout):
        output.fields(output.summary(out, facts, started), as_json)
