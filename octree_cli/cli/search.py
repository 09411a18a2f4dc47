"""`octree knn` and `octree radius`."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import click

from octree_cli import progress
from octree_cli.cli import files, options, output
from octree_cli.errors import blaming

if TYPE_CHECKING:
    from octree_cli.arrays import Array
    from octree_cli.search.searcher import Searcher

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
@click.option("-k", type=options.COUNT, required=True, metavar="K", help="How many neighbours.")
@_searching
def knn(k: int, exclude_self: bool, device: str, **shared: Any) -> None:
    """Find the K nearest points of each query, nearest first.

    SOURCE is a tree file or a cloud. Without queries, each of its points is one.
    Indices are rows of the input, counted from 0.
    """

    def search(searcher: "Searcher", queries: "Array | None") -> Arrays:
        from octree_cli.search.kinds import Nearest

        distances, indices = searcher.run(Nearest(k, exclude_self).table, queries, device)
        return {"indices": indices, "distances": distances}

    _run(search, exclude_self, device, **shared)


@click.command(epilog="Example: octree radius out.npz -r 0.5 --point 512015 5403020 309")
@click.option("-r", type=options.DISTANCE, required=True, metavar="R", help="The radius.")
@click.option("--count", is_flag=True, help="Give only the number of neighbours.")
@click.option(
    "--max", "most", type=options.COUNT, metavar="K", help="Keep at most the K nearest of each."
)
@_searching
def radius(
    r: float, count: bool, most: int | None, exclude_self: bool, device: str, **shared: Any
) -> None:
    """Find the points at most R from each query, nearest first.

    SOURCE is a tree file or a cloud. Without queries, each of its points is one.
    Indices are rows of the input, counted from 0.
    """

    def search(searcher: "Searcher", queries: "Array | None") -> Arrays:
        from octree_cli.search.kinds import Ball

        ball = Ball(r, most, exclude_self)
        if count:
            return {"counts": searcher.run(ball.counts, queries, device)}
        return searcher.run(ball.lists, queries, device)._asdict()

    _run(search, exclude_self, device, **shared)


def _run(
    search: Callable[["Searcher", "Array | None"], Arrays],
    exclude_self: bool,
    device: str,
    source: str,
    queries: str | None,
    positions: tuple[options.Position, ...],
    out: str | None,
    columns: str | None,
    as_json: bool,
) -> None:
    if queries is not None and positions:
        raise click.UsageError("give --queries or --point, not both")
    if exclude_self and (queries is not None or positions):
        raise click.UsageError("--exclude-self is for searches without --queries or --point")
    if source == queries == "-":
        raise click.UsageError("standard input can be SOURCE or --queries, not both")
    started = time.perf_counter()
    options.prepare(device)
    if out is not None:
        files.check_npz_output(out, [source] if queries is None else [source, queries])

    from octree_cli import formats
    from octree_cli.arrays import as_points, on_gpu
    from octree_cli.cli import search_report
    from octree_cli.storage.npz_writer import write_npz
    from octree_cli.storage.output import replacing

    with nullcontext() if out is None else replacing(out) as file:
        options.require(device)
        points = as_points(positions) if positions else None
        if queries is not None:
            points = formats.read_points(queries, columns)
        with blaming(formats.display_name(source)):
            searcher = _open(source, columns)
            with progress.task("searching"):
                arrays = search(searcher, points)
        if file is None:
            search_report.show(arrays, as_json)
            return
        with progress.task("writing the result"):
            write_npz(file, arrays, compress=False)
        file_bytes = file.tell()

    engine = "gpu" if any(map(on_gpu, arrays.values())) else "cpu"
    summary = {"output": out, "engine": engine, **search_report.totals(arrays), "bytes": file_bytes}
    output.fields(summary | {"seconds": round(time.perf_counter() - started, 3)}, as_json)


def _open(source: str, columns: str | None) -> "Searcher":
    if files.is_tree(source):
        from octree_cli.search.trees import searcher_of
        from octree_cli.storage.treefile import load

        return searcher_of(load(source))
    from octree_cli.formats import read_points
    from octree_cli.search.searcher import Cloud, Searcher

    return Searcher(Cloud(read_points(source, columns)))
