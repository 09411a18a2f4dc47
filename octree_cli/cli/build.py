"""`octree build`."""

import time
from typing import TYPE_CHECKING, Any

import click

from octree_cli.cli import files, options, output
from octree_cli.errors import blaming
from octree_cli.limits import MAX_INDEX

if TYPE_CHECKING:
    from octree_cli.tree import Tree

_ABOUT_ONE_POINT = 1.5


@click.command(epilog="Example: octree build north.laz south.laz --cell-size 0.5 -o site.npz")
@click.argument("clouds", metavar="CLOUD...", nargs=-1, required=True, type=files.PATH)
@click.option(
    "-d",
    "--depth",
    type=options.DEPTH,
    metavar="DEPTH",
    help="Levels below the root. By default the deepest that gives no more nodes than points, "
    "or 21 with --leaf-size.",
)
@options.output("The tree file to write.", default="out.npz", show_default=True)
@options.device
@click.option(
    "--leaf-size",
    type=click.IntRange(0, MAX_INDEX),
    default=0,
    metavar="K",
    help="Do not split nodes of at most K points.",
)
@options.cell_size("Instead of a depth: make the edge of the deepest cells exactly S.")
@click.option("--no-neighbours", is_flag=True, help="Leave out the table, most of the file's size.")
@click.option("--compress", is_flag=True, help="Deflate the arrays: smaller, but slower to open.")
@options.columns
@options.as_json
def build(
    clouds: tuple[str, ...],
    depth: int | None,
    out: str,
    device: str,
    leaf_size: int,
    cell_size: float | None,
    no_neighbours: bool,
    compress: bool,
    columns: str | None,
    as_json: bool,
) -> None:
    """Build the octree of one or more clouds and write it as .npz.

    CLOUD is a PLY, LAS, LAZ, XYZ, CSV, PTS, NPY, PCD or E57 file, or - for standard input.
    Several form one cloud, and its rows are numbered in their order.
    """
    if cell_size is not None and depth is not None:
        raise click.UsageError("--cell-size sets the depth, so give only one of them")
    started = time.perf_counter()
    options.prepare(device)
    files.check_npz_output(out, clouds)

    from octree_cli import builder, formats
    from octree_cli.sizing import Disk
    from octree_cli.steps import Options
    from octree_cli.storage import treefile
    from octree_cli.storage.output import free_space, replacing

    with replacing(out) as file:
        disk = Disk(free_space(out), compress)
        settings = Options(depth, leaf_size, not no_neighbours, cell_size, disk=disk)
        options.require(device)
        points = formats.read_points(clouds, columns)
        others = f" and {len(clouds) - 1} more" if len(clouds) > 1 else ""
        with blaming(formats.display_name(clouds[0]) + others):
            tree, engine = builder.build_somewhere(points, settings, device)
        del points
        treefile.write(tree, file, compress=compress)
        file_bytes = file.tell()

    summary = {"output": out, "engine": engine.name, **tree.summary(), "bytes": file_bytes}
    if dropped := summary["dropped"]:
        output.note(f"dropped {dropped:,} of {tree.input_rows:,} rows with NaN or infinity")
    summary["seconds"] = round(time.perf_counter() - started, 3)
    output.fields(summary | _depth_advice(tree), as_json)


def _depth_advice(tree: "Tree") -> dict[str, Any]:
    from octree_cli.sizing import fitting_depth

    occupied, points, _ = tree.level_stats[-1].tolist()
    depth = fitting_depth(tree.level_offsets.tolist(), len(tree.points))
    if tree.leaf_size or depth >= tree.depth or points >= _ABOUT_ONE_POINT * occupied:
        return {}
    return {
        "fitting_depth": depth,
        "note": f"leaves average about one point ({points / occupied:.2f}); "
        f"depth {depth} would fit this cloud, with {tree.level_offsets[depth + 1]:,} nodes",
    }
