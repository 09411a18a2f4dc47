"""The commands that add fields: `normals`, `distance` and `cluster`."""

import click

from octree_cli.cli import files, job, options, output
from octree_cli.jobs.defaults import NEIGHBOURS
from octree_cli.limits import MAX_INDEX

OVER_TOLERANCE = 3


@click.command(epilog="Example: octree normals room.laz -k 24 --towards 0 0 1.6 -o normals.ply")
@job.source
@click.option(
    "-k",
    type=click.IntRange(3, MAX_INDEX),
    metavar="K",
    help=f"Fit to the K nearest points, itself included.  [default: {NEIGHBOURS}]",
)
@click.option("-r", type=options.DISTANCE, metavar="R", help="Instead: to the points within R.")
@click.option("--up", is_flag=True, help="Normals point upwards, as they do by default.")
@click.option(
    "--towards", type=(options.FINITE,) * 3, metavar="X Y Z", help="They point to a position."
)
@click.option("--outward", is_flag=True, help="They point away from the cloud's centroid.")
@job.out
@job.shared_options
def normals(
    source: str,
    k: int | None,
    r: float | None,
    up: bool,
    towards: options.Position | None,
    outward: bool,
    out: str,
    device: str,
    columns: str | None,
    as_json: bool,
) -> None:
    """Add nx, ny, nz and curvature to each point.

    SOURCE is a cloud or a tree file. Where a point's neighbours fix no plane, all four are NaN.
    """
    options.at_most_one({"-k": k, "-r": r})
    options.at_most_one({"--up": up, "--towards": towards, "--outward": outward})
    with job.running([source], [out], device, columns, as_json) as run:
        import numpy as np

        import octree_cli

        cloud, scan = run.open(source)
        with job.working(source):
            found, curvature = octree_cli.normals(
                cloud, k, r, towards=towards, outward=outward, device=device
            )
        nx, ny, nz = found.T
        run.write(out, scan, {"nx": nx, "ny": ny, "nz": nz, "curvature": curvature})
        missing = int(np.isnan(curvature).sum())
        run.summary = job.point_counts(scan.points) | {"without_normal": missing}
        if missing:
            run.notes.append(f"{missing:,} of {len(found):,} points fix no plane; they have NaN")


@click.command(epilog="Example: octree distance built.laz design.ply --tolerance 0.02 -o off.laz")
@job.source
@click.argument("reference", type=files.PATH)
@click.option(
    "--tolerance",
    type=options.DISTANCE,
    metavar="T",
    help=f"Exit with {OVER_TOLERANCE} if a point lies more than T from the reference.",
)
@options.output(f"Write SOURCE with the field distance: {job.FORMATS}.")
@job.shared_options
def distance(
    source: str,
    reference: str,
    tolerance: float | None,
    out: str | None,
    device: str,
    columns: str | None,
    as_json: bool,
) -> int:
    """Measure how far each point lies from REFERENCE.

    SOURCE and REFERENCE are clouds or tree files.
    """
    with job.running([source, reference], [out], device, columns, as_json) as run:
        import numpy as np

        import octree_cli

        _, scan = run.open(source, with_fields=out is not None)
        target = files.tree_or_points(reference, columns)
        with job.working(source, reference):
            distances = octree_cli.distance(scan.points, target, device=device)
            statistics = octree_cli.distance_statistics(distances)
        if out is not None:
            run.write(out, scan, {"distance": distances})
        run.summary = job.point_counts(scan.points) | statistics
        if tolerance is not None:
            run.summary["over_tolerance"] = int((distances > np.float64(tolerance)).sum())
    if over := run.summary.get("over_tolerance"):
        output.note(f"{over:,} of {run.summary['points']:,} points lie over {tolerance:g} away")
    return OVER_TOLERANCE if over else 0


@click.command(epilog="Example: octree cluster trees.laz --cell-size 0.3 -o crowns.laz")
@job.source
@options.cell_size("The edge of the cells.", required=True)
@click.option(
    "--min-points",
    type=options.COUNT,
    default=1,
    metavar="N",
    help="Smaller clusters get the label -1.",
)
@job.out
@job.shared_options
def cluster(
    source: str,
    cell_size: float,
    min_points: int,
    out: str,
    device: str,
    columns: str | None,
    as_json: bool,
) -> None:
    """Label the connected components of occupied cells.

    SOURCE is a cloud or a tree file. Cells connect through faces, edges and corners.
    The largest component is 0.
    """
    with job.running([source], [out], device, columns, as_json) as run:
        import octree_cli

        _, scan = run.open(source)
        with job.working(source):
            labels = octree_cli.cluster(scan.points, cell_size, min_points, device=device)
        run.write(out, scan, {"cluster": labels})
        run.summary = {
            **job.point_counts(scan.points),
            "clusters": int(labels.max()) + 1,
            "largest": int((labels == 0).sum()),
            "unlabelled": int((labels < 0).sum()),
        }
