"""`octree align`."""

import os
import sys
import time
from contextlib import ExitStack

import click

from octree_cli.cli import files, job_command, options, output
from octree_cli.cli.streams import until_unread
from octree_cli.cloud.formats.paths import MESH_SUFFIXES, suffix_of
from octree_cli.runtime import progress
from octree_cli.runtime.errors import naming


@click.command(epilog="Example: octree align scan.laz design.stl -o moved.laz --matrix pose.txt")
@options.sources
@click.argument("reference", type=files.PATH)
@click.option("--initial", type=files.PATH, metavar="FILE", help="Start from this 4 by 4 matrix.")
@click.option("--search", is_flag=True, help="Find a start, from any pose.")
@click.option("--matrix", type=files.PATH, metavar="FILE", help="Write the 4 by 4 matrix as text.")
@options.output(
    f"Write SOURCE, moved: {job_command.OUT_HELP} A mesh keeps its faces in .ply, .obj or .stl."
)
@options.where
@options.together(options.device, job_command.scalar_prefix, options.columns, options.as_json)
def align(
    sources: tuple[str, ...],
    reference: str,
    initial: str | None,
    search: bool,
    matrix: str | None,
    out: str | None,
    where: tuple[str, ...],
    device: str,
    scalar_prefix: bool,
    columns: str | None,
    as_json: bool,
) -> None:
    """Fit SOURCE to REFERENCE, a cloud or a mesh, by a rigid motion.

    REFERENCE is the last file or folder that is named. --where chooses the points of SOURCE that
    are fitted; all are moved. If no fit is found, the exit code is 3 and nothing is written.
    """
    started = time.perf_counter()

    from octree_cli.cli.destinations import destinations
    from octree_cli.cloud.formats.writers.mesh import require_writer
    from octree_cli.cloud.selection import Selection
    from octree_cli.cloud.transform import matrix_text, read_matrix
    from octree_cli.engines import effort
    from octree_cli.jobs import align as job
    from octree_cli.jobs.convert import Convert
    from octree_cli.jobs.inputs import Inputs
    from octree_cli.jobs.outputs import opening
    from octree_cli.jobs.pipeline import Pipeline
    from octree_cli.jobs.steps import Context
    from octree_cli.runtime.output import replacing
    from octree_cli.space.bounds import host_bounds

    others = [reference, *filter(None, [initial])]
    files.refuse_stdin_twice([*sources, *others])
    inputs = Inputs(sources, columns)
    are_meshes = out is not None and all(inputs.have_faces())
    planned = destinations(
        [] if out is None else [out], sources, others, None, scalar_prefix, are_meshes
    )
    written = [target.path for destination in planned for target in destination.targets]
    if keeps_faces := are_meshes and all(suffix_of(path) in MESH_SUFFIXES for path in written):
        for path in written:
            require_writer(path)
    if matrix is not None:
        files.refuse_to_overwrite([matrix], [*sources, reference])
        if os.path.realpath(matrix) in map(os.path.realpath, written):
            raise click.UsageError(f"{matrix}: two outputs cannot be the same file")
    selection, start = Selection.parse(where), None if initial is None else read_matrix(initial)

    with ExitStack() as stack:
        matrix_file = None if matrix is None else stack.enter_context(replacing(matrix))
        outputs = stack.enter_context(opening(planned, out))
        theirs = Inputs([reference], columns)
        device = options.settled(device, effort.FIT, inputs, theirs)
        outputs, cloud = outputs.on(device), inputs.bare(selection)
        target = theirs.mesh() if theirs.are_meshes() else theirs.tree_or_cloud()
        with naming(f"{inputs.name} and {theirs.name}"), progress.task("working"):
            found = job.align(cloud, target, initial=start, search=search, device=device)
        finite = host_bounds(cloud.measured_points()).finite
        facts = {"points": finite, "dropped": len(cloud) - finite} | found._asdict()
        # The moved cloud is in the reference's system.
        move = Convert(None if cloud.system else target.crs, matrix=found.matrix)
        del cloud, target
        notes = list[str]()
        if keeps_faces:
            notes += move.write_meshes(inputs, planned[0], outputs)
        elif out:
            notes += Pipeline(inputs, [move], outputs, Context(device, columns)).run().notes
        if matrix_file:
            matrix_file.write(matrix_text(found.matrix).encode())
    if found.free:
        notes.append(
            f"the shape leaves these free, and they were not made: {'; '.join(found.free)}"
        )
    for note in notes:
        output.note(note)
    with until_unread(sys.stdout):
        facts["matrix"] = found.matrix.tolist()
        output.fields(output.summary(out, facts, started, written), as_json)
