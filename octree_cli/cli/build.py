"""`octree build`."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from octree_cli.cli import files, options, output
from octree_cli.cloud.formats.paths import cloud_files
from octree_cli.runtime.checks import at_most_one, only_with
from octree_cli.runtime.errors import DiskFullError, Option, Phrase, TooLargeError

if TYPE_CHECKING:
    from octree_cli.jobs.build import FileBuild
    from octree_cli.jobs.inputs import Inputs
    from octree_cli.survey.request import Request
    from octree_cli.tree.arrays import Tree

Summary = dict[str, Any]

_ABOUT_ONE_POINT = 1.5
_IN_SHARDS = Phrase("{} builds it in shards, at any size", Option("scheduler", "local"))


@click.command(
    cls=options.Command,
    epilog="Example: octree build north.laz south.laz --cell-size 0.5 -o site.npz",
)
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
@click.option(
    "--each", is_flag=True, help="Write a tree for each file, under its name, in the folder OUT."
)
@options.device
@click.option(
    "--leaf-size",
    type=int,
    default=0,
    metavar="K",
    help="Do not split nodes of at most K points.",
)
@options.cell_size("Instead of a depth: make the edge of the deepest cells exactly S.")
@click.option(
    "--cube",
    type=(float,) * 4,
    metavar="X Y Z SIZE",
    help="The low corner and the edge of the root, so that trees of one depth share a grid.",
)
@click.option(
    "--fields",
    cls=options.Names,
    metavar="[NAMES]",
    help="Store the points' fields in the tree: all, or some such as intensity,red,green,blue.",
)
@click.option("--no-neighbours", is_flag=True, help="Leave out the table, most of the file's size.")
@click.option("--compress", is_flag=True, help="Deflate the arrays: smaller, but slower to open.")
@options.cluster("Build a folder of shards on Dask")
@options.where
@options.columns
@options.as_json
def build(
    clouds: tuple[str, ...],
    depth: int | None,
    out: str | None,
    each: bool,
    device: str,
    leaf_size: int,
    cell_size: float | None,
    cube: tuple[float, ...] | None,
    fields: str | None,
    no_neighbours: bool,
    compress: bool,
    where: tuple[str, ...],
    columns: str | None,
    as_json: bool,
    scheduler: str | None,
    **for_cluster: Any,
) -> int:
    """Build the octree of one or more clouds and write it as .npz.

    CLOUD is a PLY, LAS, LAZ, XYZ, CSV, PTS, NPY, PCD or E57 file, a folder of those, or - for
    standard input. Several form one cloud, and its rows are numbered in their order,
    unless --each is given.

    With --scheduler, the tree is a folder of shards, and may be larger than memory.
    """
    started = time.perf_counter()
    from octree_cli.cloud.selection import Selection
    from octree_cli.tree.options import Options

    grid = cube and (cube[:3], cube[3])
    settings = Options.of(depth, leaf_size, not no_neighbours, cell_size, grid)
    selection = Selection.parse(where)
    wanted = fields is not None and (tuple(filter(None, map(str.strip, fields.split(",")))) or True)
    at_most_one(each=each, scheduler=scheduler)
    only_with(Option("output", "FOLDER"), out is not None, each=each)
    out = ("out.npz" if scheduler is None else "out.octree") if out is None else out
    if not each:
        files.check_npz_output(out, clouds)
    if cube and not (depth or cell_size or leaf_size):
        output.note(
            "keys compare only at one depth, and the default depends on the points; give -d"
        )
    if cluster := options.cluster_settings(scheduler, for_cluster):
        from octree_cli.survey.request import Request

        how = settings, compress, device, cluster, selection, wanted
        summary = _build_folder(Request(cloud_files(clouds), columns, *how), out, started)
    else:
        from octree_cli.engines import effort
        from octree_cli.jobs.build import FileBuild
        from octree_cli.jobs.inputs import Inputs

        job = FileBuild(settings, selection, wanted, compress, device)
        if each:
            return _build_each(job, clouds, columns, out, as_json)
        inputs = Inputs(clouds, columns)
        job = replace(job, device=options.settled(device, effort.SORT, inputs))
        summary = _build_file(job, inputs, out, started)
    if dropped := summary["dropped"]:
        which = "that are not selected or not finite" if selection else "with NaN or infinity"
        output.note(f"dropped {dropped:,} of {dropped + summary['points']:,} rows {which}")
    output.fields(summary, as_json)
    return 0


def _build_each(
    job: FileBuild, clouds: Sequence[str], columns: str | None, folder: str, as_json: bool
) -> int:
    from octree_cli.cli.build_each import build_each, outputs_for
    from octree_cli.engines import choice, effort
    from octree_cli.jobs.inputs import Inputs

    def build_one(paths: Sequence[str], out: str, started: float) -> Summary:
        inputs = Inputs(paths, columns)
        own = replace(job, device=options.device_for(job.device, effort.SORT, inputs))
        return _build_file(own, inputs, out, started)

    outputs = outputs_for(clouds, folder)
    choice.choose("gpu" if job.device == "gpu" else "cpu")  # once, before the threads ask
    Path(folder).mkdir(parents=True, exist_ok=True)
    return build_each(build_one, outputs, as_json)


def _build_file(job: FileBuild, inputs: Inputs, out: str, started: float) -> Summary:
    from octree_cli.engines.choice import last_used

    try:
        tree = job.write(inputs, out)
    except DiskFullError:
        raise
    except TooLargeError as error:
        raise TooLargeError(error.cause, *error.advice, _IN_SHARDS) from None
    return _summary(
        tree, out, {"engine": last_used.get(), "bytes": Path(out).stat().st_size}, started
    )


def _build_folder(request: Request, out: str, started: float) -> Summary:
    from octree_cli.survey.build import build_in_shards
    from octree_cli.survey.tree import ShardedTree

    engines, reused = build_in_shards(request, out)
    tree = ShardedTree(out)
    facts = {"engine": " and ".join(engines) or None, "reused": reused}
    return _summary(tree, out, facts | {"bytes": tree.stored_bytes()}, started)


def _summary(tree: Tree, out: str, facts: Summary, started: float) -> Summary:
    stored = {"fields": list(tree.fields)} if tree.fields else {}
    summary = {"output": out, "engine": None, **tree.summary(), **stored, **facts}
    return summary | {"seconds": output.seconds_since(started)} | _depth_advice(tree)


def _depth_advice(tree: Tree) -> dict[str, Any]:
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
