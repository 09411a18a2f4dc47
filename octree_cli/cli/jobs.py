"""The jobs' commands: their options and help. Each function returns the job that it stands for."""

from typing import TYPE_CHECKING, Any

import click

from octree_cli.cli import files, options
from octree_cli.cli.errors import FAILED_TEST
from octree_cli.cli.job_command import COMMANDS, OUT_HELP, STEP_PARSERS, job_command
from octree_cli.jobs.defaults import DEVIATIONS, MIN_NEIGHBOURS, MIN_POINTS, NEIGHBOURS, NOISE_CLASS

if TYPE_CHECKING:
    from octree_cli.jobs.job import Job

__all__ = ["COMMANDS", "STEP_PARSERS"]  # which the declarations below fill


@job_command("tiles/ --where 'classification == 2' -o ground.laz", uses_engine=False)
@click.option("--crs", metavar="CRS", help="Assign this reference system, such as EPSG:25832.")
@click.option("--to-crs", metavar="CRS", help="Reproject to this reference system.")
@click.option(
    "--transform",
    type=files.PATH,
    metavar="FILE",
    help="Move the points by this 4 by 4 matrix, first.",
)
def convert(transform: str | None, **settings: Any) -> "Job":
    """Convert, merge, move and reproject clouds."""
    from octree_cli.cloud.transform import read_matrix
    from octree_cli.jobs.convert import Convert

    return Convert(matrix=None if transform is None else read_matrix(transform), **settings)


@job_command("site.npz --box 10 20 -inf 30 45 inf -o plot.ply", uses_engine=False)
@click.option(
    "--box",
    type=(float,) * 6,
    metavar="X0 Y0 Z0 X1 Y1 Z1",
    help="The low and the high corner; -inf and inf leave a side open.",
)
@click.option(
    "--polygon",
    type=files.PATH,
    metavar="FILE_OR_WKT",
    help="An outline on the map: a file of GeoJSON or WKT, or such text.",
)
def crop(box: tuple[float, ...] | None, polygon: str | None) -> "Job":
    """Keep the points in a box or a polygon, borders included.

    Of a tree or a COPC file, only the nodes that touch it are read.
    """
    from octree_cli.jobs.crop import Crop

    return Crop((box[:3], box[3:]) if box else None, polygon)


@job_command("scan.laz --std 3 -o clean.laz --removed noise.laz")
@click.option(
    "-k",
    type=int,
    metavar="K",
    help=f"Measure the mean distance to the K nearest others.  [default: {NEIGHBOURS}]",
)
@click.option(
    "--std",
    type=float,
    metavar="S",
    help="Remove points where that is more than S standard deviations above its mean.  "
    f"[default: {DEVIATIONS:g}]",
)
@click.option("-r", type=float, metavar="R", help="Instead: count the others within R.")
@click.option(
    "--min-neighbours",
    type=int,
    metavar="N",
    help=f"With -r: remove points that have fewer than N.  [default: {MIN_NEIGHBOURS}]",
)
@click.option("--mark", is_flag=True, help=f"Keep the outliers, and give them class {NOISE_CLASS}.")
@click.option("--removed", type=files.PATH, metavar="FILE", help="Write the outliers here.")
def denoise(**settings: Any) -> "Job":
    """Remove or mark statistical or radius outliers."""
    from octree_cli.jobs.denoise import Denoise

    return Denoise(**settings)


@job_command("scan.laz --cell-size 0.05 -o thinned.laz")
@options.cell_size("The edge of the cells.")
@options.level("Instead: the cells of this level of the tree.")
@click.option(
    "--spacing",
    type=float,
    metavar="D",
    help="Instead: keep points no two of which are nearer than D, with the others within D of one.",
)
@click.option("--centroid", is_flag=True, help="Move each kept point to its cell's centroid.")
def thin(**settings: Any) -> "Job":
    """Keep in each cell the point nearest to its points' centroid, or keep a least spacing."""
    from octree_cli.jobs.thin import Thin

    return Thin(**settings)


@job_command("room.laz -k 24 --towards 0 0 1.6 -o normals.ply")
@click.option(
    "-k",
    type=int,
    metavar="K",
    help=f"Fit to the K nearest points, itself included.  [default: {NEIGHBOURS}]",
)
@click.option("-r", type=float, metavar="R", help="Instead: to the points within R.")
@click.option("--up", is_flag=True, help="Normals point upwards, as they do by default.")
@click.option("--towards", type=(float,) * 3, metavar="X Y Z", help="They point to a position.")
@click.option("--outward", is_flag=True, help="They point away from the cloud's centroid.")
@click.option(
    "--consistent",
    is_flag=True,
    help="They agree with their neighbours, and point out of each part, or upwards if it is open.",
)
def normals(**settings: Any) -> "Job":
    """Add nx, ny, nz and curvature to each point.

    Where a point's neighbours fix no plane, all four are NaN.
    """
    from octree_cli.jobs.normals import EstimateNormals

    return EstimateNormals(**settings)


@job_command("plot.laz -r 0.5 1 2 -o features.laz")
@click.option(
    "-r",
    cls=options.Numbers,
    metavar="R...",
    help="Use the points within R. With several radii, each field gets a suffix such as _r0.5.",
)
@click.option("-k", type=int, metavar="K", help="Instead: the K nearest points, itself included.")
@click.option(
    "--reference",
    type=files.PATH,
    metavar="CLOUD",
    help="Take the neighbours from this cloud, in place of SOURCE.",
)
def features(**settings: Any) -> "Job":
    """Add the covariance's eigenvalues and the features that follow from them.

    These are linearity, planarity, sphericity, verticality, roughness and neighbour_count.
    """
    from octree_cli.jobs.features import Features

    return Features(**settings)


@job_command("trees.laz --cell-size 0.3 -o crowns.laz")
@options.cell_size("The edge of the cells.", required=True)
@click.option("--min-points", default=1, metavar="N", help="Smaller clusters get the label -1.")
def cluster(**settings: Any) -> "Job":
    """Label the connected components of occupied cells.

    Cells connect through faces, edges and corners. The largest component is 0.
    """
    from octree_cli.jobs.cluster import Cluster

    return Cluster(**settings)


@job_command(
    "built.laz design.ply --tolerance 0.02 -o off.laz",
    options.output(f"Write SOURCE with the field distance: {OUT_HELP}"),
)
@click.argument("reference", type=files.PATH)
@click.option(
    "--tolerance",
    type=float,
    metavar="T",
    help=f"Exit with {FAILED_TEST} if a point lies more than T from the reference.",
)
@click.option(
    "--signed",
    is_flag=True,
    help="Negative behind a mesh's faces, or behind the normals of a reference cloud.",
)
@click.option("--vertices", is_flag=True, help="Measure to a mesh's vertices, not its triangles.")
def distance(**settings: Any) -> "Job":
    """Measure how far each point lies from REFERENCE.

    REFERENCE is the last file or folder that is named: a cloud, a tree or a mesh.
    """
    from octree_cli.jobs.distance import Distance

    return Distance(**settings)


@job_command(
    "spring/ autumn/ --radius 1 --registration-error 0.02 -o change.laz", compares_epochs=True
)
@click.argument("after", type=files.PATH)
@click.option(
    "--core", type=files.PATH, metavar="CLOUD", help="Measure at these points, and write them."
)
@click.option(
    "--radius",
    type=float,
    metavar="R",
    help="Of the cylinders. By default 3 times the points' spacing.",
)
@click.option(
    "--normal-radius",
    type=float,
    metavar="R",
    help="Fit the normals within R. By default twice --radius.",
)
@click.option(
    "--max-distance",
    type=float,
    metavar="D",
    help="The cylinders reach D either way. By default 5 times --radius.",
)
@click.option(
    "--registration-error", default=0.0, metavar="E", help="Adds to the level of detection."
)
@click.option(
    "--min-points",
    default=MIN_POINTS,
    show_default=True,
    metavar="N",
    help="With fewer of either epoch in a cylinder, the change is NaN.",
)
@click.option(
    "--towards",
    type=(float,) * 3,
    metavar="X Y Z",
    help="Normals point to a position, and not upwards.",
)
def change(**settings: Any) -> "Job":
    """Measure the change from SOURCE to AFTER along the normals, by M3C2.

    Adds change, detection_level, significant, count_before and count_after. AFTER is the last file
    or folder that is named. --where chooses the points of both epochs.
    """
    from octree_cli.jobs.change import MeasureChange

    return MeasureChange(**settings)
