"""`octree knn` and `octree radius`."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import click

from octree_cli.cli import files, options, output
from octree_cli.runtime import progress
from octree_cli.runtime.checks import at_most_one
from octree_cli.runtime.errors import naming
from octree_cli.runtime.limits import MAX_INDEX

if TYPE_CHECKING:
    from octree_cli.runtime.arrays import Array

Arrays = dict[str, "Array"]

_searching = options.together(
    click.argument("source", type=files.PATH),
    click.option("--queries", metavar="CLOUD", type=files.PATH, help="The points to search from."),
    options.positions("A position to search from. May be repeated."),
    click.option(
        "--exclude-self", is_flag=True, help="Without queries: no point is its own neighbour."
    ),
    options.output("Write the arrays to an .npz file instead of printing rows."),
    options.device,
    options.columns,
    options.as_json,
)


@click.command(epilog="Example: octree knn scan.laz -k 16 -o nearest.npz")
@click.option("-k", type=int, required=True, metavar="K", help="How many neighbours.")
@_searching
def knn(k: int, exclude_self: bool, device: str, **shared: Any) -> None:
    """Find the K nearest points of each query, nearest first.

    SOURCE is a tree, a cloud or a folder of clouds. Without queries, each of its points is one.
    Indices are rows of the input, counted from 0.
    """
    from octree_cli.search.kinds import Nearest

    nearest = Nearest(k, exclude_self)

    def search(searcher: Any, queries: Array | None, device: str) -> Arrays:
        distances, indices = searcher.nearest(nearest, queries, device)
        return {"indices": indices, "distances": distances}

    _run(search, (k, math.inf), exclude_self, device, **shared)


@click.command(epilog="Example: octree radius out.npz -r 0.5 --point 512015 5403020 309")
@click.option("-r", type=float, required=True, metavar="R", help="The radius.")
@click.option("--count", is_flag=True, help="Give only the number of neighbours.")
@click.option(
    "--max",
    "--max-neighbours",
    "most",
    type=int,
    metavar="K",
    help="Keep at most the K nearest of each.",
)
@_searching
def radius(
    r: float, count: bool, most: int | None, exclude_self: bool, device: str, **shared: Any
) -> None:
    """Find the points at most R from each query, nearest first.

    SOURCE is a tree, a cloud or a folder of clouds. Without queries, each of its points is one.
    Indices are rows of the input, counted from 0.
    """
    from octree_cli.search.kinds import Ball

    ball = Ball(r, most, exclude_self)

    def search(searcher: Any, queries: Array | None, device: str) -> Arrays:
        if count:
            return {"counts": searcher.counts(ball, queries, device)}
        return dict(searcher.lists(ball, queries, device)._asdict())

    _run(search, (most or MAX_INDEX, r), exclude_self, device, **shared)


def _run(
    search: Callable[[Any, Array | None, str], Arrays],
    extent: tuple[int, float],
    exclude_self: bool,
    device: str,
    source: str,
    queries: str | None,
    positions: tuple[options.Position, ...],
    out: str | None,
    columns: str | None,
    as_json: bool,
) -> None:
    at_most_one(queries=queries, point=positions or None, exclude_self=exclude_self)
    files.refuse_stdin_twice([source, queries])
    started = time.perf_counter()
    if out is not None:
        files.check_npz_output(out, [source] if queries is None else [source, queries])

    from octree_cli.cli import search_report
    from octree_cli.cloud.cloud import Cloud
    from octree_cli.engines import effort
    from octree_cli.jobs.inputs import Inputs
    from octree_cli.runtime.output import replacing
    from octree_cli.tree.npz_writer import write_npz

    with nullcontext() if out is None else replacing(out) as file:
        inputs, *others = (
            Inputs([path], columns) for path in (source, queries) if path is not None
        )
        each = effort.of_search(extent[0] if extent[1] == math.inf else None, effort.LIGHT_SEARCH)
        if positions:  # only the index costs, and of a stored tree only a part is indexed
            each = 0 if inputs.tree else effort.SORT
        device = options.settled(device, each, inputs, *others)
        asked = others[0].bare() if others else Cloud(positions) if positions else None
        cloud = inputs.tree_or_cloud()
        with naming(inputs.name), progress.task("working"):
            searcher = _searcher(cloud, asked, extent)
            arrays = search(searcher, None if asked is None else asked.points, device)
        del cloud, searcher
        if file is None:
            search_report.show(arrays, as_json)
            return
        with progress.task("writing the result"):
            write_npz(file, arrays, compress=False)

    output.fields(output.summary(out, search_report.totals(arrays), started), as_json)


def _searcher(cloud: Any, queries: Any, extent: tuple[int, float]) -> Any:
    """`extent` is the most neighbours of a query, and their greatest distance."""
    from octree_cli.search import nearby
    from octree_cli.search.searcher import Searcher
    from octree_cli.survey.searchers import metric_of, searcher_in
    from octree_cli.tree.file import StoredTree

    is_few = queries is not None and len(queries) <= nearby.FEW and queries.points.dtype == "f8"
    metric = metric_of(cloud, queries)
    takes_part = is_few and type(cloud) is StoredTree and not metric
    part = takes_part and nearby.part_around(cloud, queries.points, *extent)
    return Searcher(part) if part else searcher_in(metric, cloud)
