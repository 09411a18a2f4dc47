"""`octree build`."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from octree_cli.cli import files, options, output
from octree_cli.cloud.formats.paths import cloud_files
from octree_cli.runtime.checks import only_with
from octree_cli.runtime.errors import DiskFullError, Option, Phrase, TooLargeError, naming
from octree_cli.runtime.limits import MAX_SHARD_POINTS, WORKER_TIMEOUT

if TYPE_CHECKING:
    from octree_cli.cloud.selection import Selection
    from octree_cli.survey.request import Request
    from octree_cli.tree.arrays import Tree
    from octree_cli.tree.options import Options

_ABOUT_ONE_POINT = 1.5
_IN_SHARDS = Phrase("{} builds it in shards, at any size", Option("scheduler", "local"))


@click.command(epilog="Example: octree build north.laz south.laz --cell-size 0.5 -o site.npz")
@click.argument("clouds", metavar="CLOUD...", nargs=-1, required=True, type=files.PATH)
@click.option(
    "-d",
    "--depth",
    type=int,
    metavar="DEPTH",
    help="Levels below the root. By default the deepest that gives no more nodes than points, "
    "or 21 with --leaf-size.",
)
@options.output("The tree to write.  [default: out.npz, or out.octree with --scheduler]")
@options.device
@click.option(
    "--leaf-size",
    type=int,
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
@click.option("--workers", type=int, metavar="N", help="With local: how many to start.")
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
@click.option(
    "--worker-timeout",
    default=WORKER_TIMEOUT,
    metavar="SECONDS",
    help=f"With --scheduler: stop after this long without a worker.  [default: {WORKER_TIMEOUT:g}]",
)
@options.where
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
    worker_timeout: float,
    where: tuple[str, ...],
    columns: str | None,
    as_json: bool,
) -> None:
    """Build the octree of one or more clouds and write it as .npz.

    CLOUD is a PLY, LAS, LAZ, XYZ, CSV, PTS, NPY, PCD or E57 file, a folder of those, or - for
    standard input. Several form one cloud, and its rows are numbered in their order.

    With --scheduler, the tree is a folder of shards, and may be larger than memory.
    """
    started = time.perf_counter()
    if scheduler is None:
        options.prepare(device)
    from octree_cli.cloud.selection import Selection
    from octree_cli.tree.options import Options

    settings, selection = (
        Options(depth, leaf_size, not no_neighbours, cell_size),
        Selection.parse(where),
    )
    out = ("out.npz" if scheduler is None else "out.octree") if out is None else out
    files.check_npz_output(out, clouds)
    if scheduler is None:
        only_with(Option("scheduler", "local"), False, workers=workers, memory_limit=memory_limit)
        only_with(Option("scheduler"), False, shard_points=shard_points)
        tree, facts = _build_file(clouds, columns, selection, settings, compress, device, out)
    else:
        from octree_cli.survey.request import Request

        cluster = scheduler, workers, memory_limit, shard_points, worker_timeout
        request = Request(
            cloud_files(clouds), columns, settings, compress, device, *cluster, selection
        )
        tree, facts = _build_folder(request, out)

    summary = {"output": out, "engine": None, **tree.summary(), **facts}
    if dropped := summary["dropped"]:
        which = "that are not selected or not finite" if selection else "with NaN or infinity"
        output.note(f"dropped {dropped:,} of {tree.input_rows:,} rows {which}")
    summary["seconds"] = output.seconds_since(started)
    output.fields(summary | _depth_advice(tree), as_json)


def _build_file(
    clouds: tuple[str, ...],
    columns: str | None,
    selection: "Selection",
    settings: "Options",
    compress: bool,
    device: str,
    out: str,
) -> tuple["Tree", dict[str, Any]]:
    from octree_cli.engines.choice import last_used
    from octree_cli.jobs.inputs import Inputs
    from octree_cli.runtime.output import free_space, replacing
    from octree_cli.tree.builder import build_somewhere
    from octree_cli.tree.file import write
    from octree_cli.tree.sizing import Disk

    with replacing(out) as file:
        settings = replace(settings, disk=Disk(free_space(out), compress))
        options.require(device)
        inputs = Inputs(clouds, columns)
        try:
            cloud = inputs.bare(selection)
            with naming(inputs.name):
                tree = build_somewhere(cloud.points, settings, device)
        except DiskFullError:
            raise
        except TooLargeError as error:
            raise TooLargeError(error.cause, *error.advice, _IN_SHARDS) from None
        tree.system = cloud.system
        del cloud
        write(tree, file, compress=compress)
        return tree, {"engine": last_used.get(), "bytes": file.tell()}


def _build_folder(request: "Request", out: str) -> tuple["Tree", dict[str, Any]]:
    from octree_cli.survey.build import build_in_shards
    from octree_cli.survey.tree import ShardedTree

    engines, reused = build_in_shards(request, out)
    tree = ShardedTree(out)
    return tree, {
        "engine": " and ".join(engines) or None,
        "reused": reused,
        "bytes": tree.stored_bytes(),
    }


def _depth_advice(tree: "Tree") -> dict[str, Any]:
    from octree_cli.tree.sizing import fitting_depth

    occupied, points, _ = tree.level_stats[-1].tolist()
    depth = fitting_depth(tree.level_offsets.tolist(), len(tree.points))
    if tree.leaf_size or depth >= tree.depth or points >= _ABOUT_ONE_POINT * occupied:
        return {}
    return {
        "fitting_depth": depth,
        "note": f"leaves average about one point ({points / occupied:.2f}); "
        f"depth {depth} would fit this cloud, with {tree.level_offsets[depth + 1]:,} nodes",
    }
