"""The commands that keep some of the points: `denoise`, `thin` and `crop`."""

import click

from octree_cli.cli import files, job, options
from octree_cli.jobs.defaults import DEVIATIONS, MIN_NEIGHBOURS, NEIGHBOURS


def _counts(of_source: dict[str, int], kept: int) -> dict[str, int]:
    removed = of_source["points"] + of_source["dropped"] - kept
    return of_source | {"kept": kept, "removed": removed}


@click.command(epilog="Example: octree denoise scan.laz --std 3 -o clean.laz --removed noise.laz")
@job.source
@click.option(
    "-k",
    type=options.COUNT,
    metavar="K",
    help=f"Measure the mean distance to the K nearest others.  [default: {NEIGHBOURS}]",
)
@click.option(
    "--std",
    type=options.FINITE_DISTANCE,
    metavar="S",
    help="Remove points where that is more than S standard deviations above its mean.  "
    f"[default: {DEVIATIONS:g}]",
)
@click.option("-r", type=options.DISTANCE, metavar="R", help="Instead: count the others within R.")
@click.option(
    "--min-neighbours",
    type=options.COUNT,
    metavar="N",
    help=f"With -r: remove points that have fewer than N.  [default: {MIN_NEIGHBOURS}]",
)
@job.out
@click.option("--removed", type=files.PATH, metavar="FILE", help="Write the other points here.")
@job.shared_options
def denoise(
    source: str,
    k: int | None,
    std: float | None,
    r: float | None,
    min_neighbours: int | None,
    out: str,
    removed: str | None,
    device: str,
    columns: str | None,
    as_json: bool,
) -> None:
    """Remove statistical or radius outliers.

    SOURCE is a cloud or a tree file.
    """
    options.at_most_one({"-k": k, "-r": r})
    options.at_most_one({"--std": std, "-r": r})
    if r is None and min_neighbours is not None:
        raise click.UsageError("--min-neighbours needs -r")
    with job.running([source], [out, removed], device, columns, as_json) as run:
        import numpy as np

        import octree_cli

        cloud, scan = run.open(source)
        with job.working(source):
            kept = octree_cli.denoise(
                cloud, k, std, r=r, min_neighbours=min_neighbours, device=device
            )
        run.write(out, scan.take(kept))
        if removed is not None:
            run.write(removed, scan.take(np.delete(np.arange(len(scan.points)), kept)))
        run.summary = _counts(job.point_counts(scan.points), len(kept))


@click.command(epilog="Example: octree thin scan.laz --cell-size 0.05 -o thinned.laz")
@job.source
@options.cell_size("The edge of the cells.")
@options.level("Instead: the cells of this level of the tree.")
@click.option("--centroid", is_flag=True, help="Move each kept point to its cell's centroid.")
@job.out
@job.shared_options
def thin(
    source: str,
    cell_size: float | None,
    level: int | None,
    centroid: bool,
    out: str,
    device: str,
    columns: str | None,
    as_json: bool,
) -> None:
    """Keep in each cell the point nearest to its points' centroid.

    SOURCE is a cloud or a tree file.
    """
    if (cell_size is None) == (level is None):
        raise click.UsageError("give either --cell-size S or --level L")
    with job.running([source], [out], device, columns, as_json) as run:
        import octree_cli

        cloud, scan = run.open(source)
        with job.working(source):
            found = octree_cli.thin(cloud, cell_size, level, centroid=centroid, device=device)
        thinned = scan.take(found[0]).moved_to(found[1]) if centroid else scan.take(found)
        run.write(out, thinned)
        run.summary = _counts(job.point_counts(scan.points), len(thinned.points))


@click.command(epilog="Example: octree crop site.npz --box 10 20 -inf 30 45 inf -o plot.ply")
@job.source
@click.option(
    "--box",
    type=(float,) * 6,
    required=True,
    metavar="X0 Y0 Z0 X1 Y1 Z1",
    help="The low and the high corner; -inf and inf leave a side open.",
)
@job.out
@options.columns
@options.as_json
def crop(source: str, box: tuple[float, ...], out: str, columns: str | None, as_json: bool) -> None:
    """Keep the points in a box, its faces included.

    SOURCE is a cloud, or a tree of which only the nodes that touch the box are read.
    """
    low, high = box[:3], box[3:]
    if not all(start <= stop for start, stop in zip(low, high, strict=True)):
        raise click.UsageError(f"--box goes from low to high, not from {low} to {high}")
    with job.running([source], [out], "cpu", columns, as_json) as run:
        import octree_cli
        from octree_cli.formats.scan import Scan
        from octree_cli.region import box_corners, points_in_box

        if files.is_tree(source):
            tree = octree_cli.load(source)
            with job.working(source):
                inside = Scan(points_in_box(tree, box_corners(low, high)), left_out=job.FROM_A_TREE)
            counts = {name: tree.summary()[name] for name in ("points", "dropped")}
        else:
            points, scan = run.open(source)
            counts, inside = job.point_counts(points), scan.take(octree_cli.crop(points, low, high))
        run.write(out, inside)
        run.summary = _counts(counts, len(inside.points))
        if not len(inside.points):
            run.notes.append(f"no point lies in the box; `octree info {source}` shows the extent")
