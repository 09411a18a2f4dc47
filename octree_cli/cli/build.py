"""`octree build`."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from octree_cli.cli import files, options, output
from octree_cli.errors import DiskFullError, TooLargeError, blaming
from octree_cli.limits import MAX_INDEX, MAX_SHARD_POINTS

if TYPE_CHECKING:
    from octree_cli.steps import Options
    from octree_cli.tree import Tree

_ABOUT_ONE_POINT = 1.5
_IN_SHARDS = "; --scheduler local builds it in shards, at any size"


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
@options.output("The tree to write.  [default: out.npz, or out.octree with --scheduler]")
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
@click.option(
    "--scheduler",
    metavar="local|ADDRESS",
    help="Build a folder of shards on Dask: on this machine, or on a running cluster.",
)
@click.option("--workers", type=options.COUNT, metavar="N", help="With local: how many to start.")
@click.option(
    "--memory-limit",
    type=options.byte_count,
    metavar="SIZE",
    help="With local: the memory of each worker, such as 4GB.",
)
@click.option(
    "--shard-points",
    type=options.point_count(MAX_SHARD_POINTS),
    metavar="N",
    help="With --scheduler: the most points in a shard. By default what suits the workers' memory.",
)
@options.columns
@options.as_json
def build(
    clouds: tuple[str, ...],
    depth: int | None,
    out: str | None,
    device: str,
    leaf_size: int,
    cell_size: float | None,
    no_neighbours: bool,
    compress: bool,
    scheduler: str | None,
    workers: int | None,
    memory_limit: int | None,
    shard_points: int | None,
    columns: str | None,
    as_json: bool,
) -> None:
    """Build the octree of one or more clouds and write it as .npz.

    CLOUD is a PLY, LAS, LAZ, XYZ, CSV, PTS, NPY, PCD or E57 file, or - for standard input.
    Several form one cloud, and its rows are numbered in their order.

    With --scheduler, the tree is a folder of shards, and may be larger than memory.
    """
    if cell_size is not None and depth is not None:
        raise click.UsageError("--cell-size sets the depth, so give only one of them")
    if scheduler != "local" and (workers or memory_limit):
        raise click.UsageError("--workers and --memory-limit need --scheduler local")
    if scheduler is None and shard_points:
        raise click.UsageError("--shard-points needs --scheduler")
    started = time.perf_counter()
    if scheduler is None:
        options.prepare(device)
    out = ("out.npz" if scheduler is None else "out.octree") if out is None else out
    files.check_npz_output(out, clouds)

    from octree_cli.steps import Options

    settings = Options(depth, leaf_size, not no_neighbours, cell_size)
    if scheduler is None:
        try:
            tree, facts = _build_file(clouds, out, settings, compress, device, columns)
        except TooLargeError as error:
            advice = "" if isinstance(error, DiskFullError) else _IN_SHARDS
            raise TooLargeError(f"{error}{advice}") from None
    else:
        from octree_cli.sharded.build import carry_out
        from octree_cli.sharded.order import Order

        order = Order(list(clouds), columns, settings, compress, device, shard_points)
        built = carry_out(order, out, scheduler, workers, memory_limit)
        tree, engine = built.tree, " and ".join(built.engines) or None
        facts = {"engine": engine, "reused": built.reused, "bytes": built.tree.stored_bytes()}

    summary = {"output": out, "engine": None, **tree.summary(), **facts}
    if dropped := summary["dropped"]:
        output.note(f"dropped {dropped:,} of {tree.input_rows:,} rows with NaN or infinity")
    summary["seconds"] = output.seconds_since(started)
    output.fields(summary | _depth_advice(tree), as_json)


def _build_file(
    clouds: tuple[str, ...],
    out: str,
    settings: "Options",
    compress: bool,
    device: str,
    columns: str | None,
) -> tuple["Tree", dict[str, Any]]:
    from octree_cli import builder, engines, formats
    from octree_cli.sizing import Disk
    from octree_cli.storage import treefile
    from octree_cli.storage.output import free_space, replacing

    with replacing(out) as file:
        settings = replace(settings, disk=Disk(free_space(out), compress))
        options.require(device)
        points = formats.read_points(clouds, columns)
        others = f" and {len(clouds) - 1} more" if len(clouds) > 1 else ""
        with blaming(formats.display_name(clouds[0]) + others):
            tree = builder.build_somewhere(points, settings, device)
        del points
        treefile.write(tree, file, compress=compress)
        return tree, {"engine": engines.last_used.get(), "bytes": file.tell()}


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
