"""`octree nodes`."""

import time

import click

from octree_cli.cli import files, job_command, options, output
from octree_cli.cloud.formats.paths import OUTPUT_SUFFIXES, Target
from octree_cli.runtime.errors import naming


@click.command(epilog="Example: octree nodes out.npz --level 6 -o cells.ply")
@click.argument("file", metavar="TREE", type=files.PATH)
@options.level("The level to write.  [default: the deepest]")
@options.output(f"The cloud to write: {OUTPUT_SUFFIXES}.", required=True)
@options.together(job_command.scalar_prefix, options.as_json)
def nodes(file: str, level: int | None, out: str, scalar_prefix: bool, as_json: bool) -> None:
    """Write the occupied nodes of a level as a cloud.

    Each node becomes one point, at the centroid of the node's points. Its fields are the number of
    those points (count), the node's number in the tree (node), and the mean of each stored field.
    """
    started = time.perf_counter()
    from octree_cli.api.tree import load
    from octree_cli.cli.destinations import destinations
    from octree_cli.cloud.formats.writing import left_out_note, write_cloud
    from octree_cli.jobs.nodes import node_cloud
    from octree_cli.runtime.checks import require_count
    from octree_cli.runtime.output import replacing, require_writable

    require_writable(out)
    destinations([out], [file], [], None, scalar_prefix)
    tree = load(file)
    level = tree.depth if level is None else level
    require_count("level", level, 0, tree.depth)
    with replacing(out) as written:
        with naming(file):
            cloud = node_cloud(tree, level)
        left_out = write_cloud(written, Target(out, scalar_prefix), cloud)
    points = int(tree.level_stats[level, 1])
    if higher := len(tree.points) - points:
        output.note(
            f"{higher:,} points lie in leaves above level {level}, and in none of its nodes"
        )
    for note in left_out_note(out, left_out):
        output.note(note)
    facts = {"level": level, "nodes": len(cloud), "points": points}
    output.fields(output.summary(out, facts, started), as_json)
