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


@job_command("tiles/ --where 'classification == 2' -o ground.laz")
@click.option(
    "--crs",
    metavar="CRS",
    help="Assign this reference system, such as EPSG:25832, without moving any point.",
)
@click.option("--to-crs", metavar="CRS", help="Reproject the points to this reference system.")
@click.option(
    "--transform",
    type=files.PATH,
    metavar="FILE",
    help="Apply the 4 by 4 matrix in this text file, before any reprojection.",
)
def convert(transform: str | None, **settings: Any) -> Job:
    """Convert, merge, transform and reproject clouds."""
    from octree_cli.cloud.transform import read_matrix
    from octree_cli.jobs.convert import Convert

    return Convert(matrix=None if transform is None else read_matrix(transform), **settings)


@job_command("site.npz --box 10 20 -inf 30 45 inf -o plot.ply")
@click.option(
    "--box",
    type=(float,) * 6,
    metavar="X0 Y0 Z0 X1 Y1 Z1",
    help="The minimum and maximum corners of the box. Use -inf or inf to leave a side open.",
)
@click.option(
    "--polygon",
    type=files.PATH,
    metavar="FILE_OR_WKT",
    help="A polygon in x and y, as WKT or GeoJSON text, or as a file of either.",
)
def crop(box: tuple[float, ...] | None, polygon: str | None) -> Job:
    """Keep the points inside a box or a polygon.

    Points on the boundary are kept. From a tree or a COPC file, only the nodes that touch the
    region are read.
    """
    from octree_cli.jobs.crop import Crop

    return Crop((box[:3], box[3:]) if box else None, polygon)


@job_command("scan.laz --std 3 -o clean.laz --removed noise.laz")
@click.option(
    "-k",
    type=int,
    metavar="K",
    help=f"Statistical filter: the number of neighbours to average over.  [default: {NEIGHBOURS}]",
)
@click.option(
    "--std",
    type=float,
    metavar="S",
    help="Statistical filter: remove a point if its mean distance to its neighbours is more than "
    f"S standard deviations above the cloud's average.  [default: {DEVIATIONS:g}]",
)
@click.option("-r", type=float, metavar="R", help="Use the radius filter, with this radius.")
@click.option(
    "--min-neighbours",
    type=int,
    metavar="N",
    help="Radius filter: remove a point if fewer than N other points lie within R.  "
    f"[default: {MIN_NEIGHBOURS}]",
)
@click.option("--mark", is_flag=True, help=f"Keep the outliers, and give them class {NOISE_CLASS}.")
@click.option("--removed", type=files.PATH, metavar="FILE", help="Write the outliers to this file.")
def denoise(**settings: Any) -> Job:
    """Remove or mark outliers.

    The default is the statistical filter, which suits a scan of even density. It also removes
    sparse real points, such as the trees in an airborne scan. For those, use the radius filter.
    """
    from octree_cli.jobs.denoise import Denoise

    return Denoise(**settings)


@job_command("scan.laz --cell-size 0.05 -o thinned.laz")
@options.cell_size("Keep one point in each cubic cell of this size.")
@options.level("Keep one point in each cell of this level of the cloud's octree.")
@click.option(
    "--spacing",
    type=float,
    metavar="D",
    help="Keep points that are at least D apart. Every removed point is within D of a kept one.",
)
@click.option("--centroid", is_flag=True, help="Move each kept point to its cell's centroid.")
def thin(**settings: Any) -> Job:
    """Subsample a cloud on a voxel grid or to a minimum spacing.

    Give one of --cell-size, --level and --spacing. In each cell, the point nearest to the centroid
    of the cell's points is kept.
    """
    from octree_cli.jobs.thin import Thin

    return Thin(**settings)


@job_command("room.laz -k 24 --towards 0 0 1.6 -o normals.ply")
@click.option(
    "-k",
    type=int,
    metavar="K",
    help=f"Fit a plane to the K nearest points, the point included.  [default: {NEIGHBOURS}]",
)
@click.option("-r", type=float, metavar="R", help="Fit it to the points within R instead.")
@click.option("--up", is_flag=True, help="Orient the normals upwards. This is the default.")
@click.option(
    "--towards",
    type=(float,) * 3,
    metavar="X Y Z",
    help="Orient the normals towards this position, such as the scanner's.",
)
@click.option("--outward", is_flag=True, help="Orient the normals away from the cloud's centroid.")
@click.option(
    "--consistent",
    is_flag=True,
    help="Make neighbouring normals agree. They then point out of a closed surface, and upwards "
    "on an open one.",
)
def normals(**settings: Any) -> Job:
    """Estimate each point's normal and curvature.

    Adds the fields nx, ny, nz and curvature. All four are NaN where a point's neighbours do not
    define a plane.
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
@click.option(
    "-k",
    type=int,
    metavar="K",
    help="Use the K nearest points instead, including the point itself.",
)
@click.option(
    "--reference",
    type=files.PATH,
    metavar="CLOUD",
    help="Take the neighbours from this cloud, in place of SOURCE.",
)
def features(**settings: Any) -> Job:
    """Compute geometric features of each point's neighbourhood.

    Adds the three eigenvalues of the neighbourhood's covariance, and linearity, planarity,
    sphericity, verticality, roughness and neighbour_count. Give -r or -k.
    """
    from octree_cli.jobs.features import Features

    return Features(**settings)


@job_command("trees.laz --cell-size 0.3 -o crowns.laz")
@options.cell_size("The size of the cells. Points closer than this share a cluster.", required=True)
@click.option(
    "--min-points",
    default=1,
    metavar="N",
    help="Give the label -1 to clusters of fewer than N points.",
)
def cluster(**settings: Any) -> Job:
    """Label groups of points that are connected.

    Adds the field cluster. Occupied cells are connected if they share a face, an edge or a corner.
    Clusters are numbered from 0, largest first.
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
    help=f"Exit with code {FAILED_TEST} if any point is more than T from the reference.",
)
@click.option(
    "--signed",
    is_flag=True,
    help="Make the distance negative behind a mesh's faces, or behind a reference cloud's normals.",
)
@click.option("--vertices", is_flag=True, help="Measure to a mesh's vertices, not its triangles.")
def distance(**settings: Any) -> Job:
    """Measure each point's distance to a cloud or a mesh.

    REFERENCE is the last file or folder on the command line, and may be a cloud, a tree or a mesh.
    Without -o, only the statistics are printed.
    """
    from octree_cli.jobs.distance import Distance

    return Distance(**settings)


@job_command(
    "spring/ autumn/ --radius 1 --registration-error 0.02 -o change.laz", compares_epochs=True
)
@click.argument("after", type=files.PATH)
@click.option(
    "--core",
    type=files.PATH,
    metavar="CLOUD",
    help="Measure at the points of this cloud, and write those in place of SOURCE.",
)
@click.option(
    "--radius",
    type=float,
    metavar="R",
    help="The radius of the cylinder.  [default: 3 times the point spacing]",
)
@click.option(
    "--normal-radius",
    type=float,
    metavar="R",
    help="Fit each normal to the points within R.  [default: twice --radius]",
)
@click.option(
    "--max-distance",
    type=float,
    metavar="D",
    help="How far the cylinder extends on each side of the point, and so the largest change that "
    "can be measured.  [default: 5 times --radius]",
)
@click.option(
    "--registration-error",
    default=0.0,
    metavar="E",
    help="The error of alignment, which raises the level of detection.  [default: 0]",
)
@click.option(
    "--min-points",
    default=MIN_POINTS,
    show_default=True,
    metavar="N",
    help="The change is NaN where either epoch has fewer than N points in the cylinder.",
)
@click.option(
    "--towards",
    type=(float,) * 3,
    metavar="X Y Z",
    help="Orient the normals towards this position instead of upwards.",
)
def change(**settings: Any) -> Job:
    """Measure the change between two epochs with M3C2.

    SOURCE is the earlier epoch. AFTER, the last file or folder on the command line, is the later
    one. At each point of SOURCE, the epochs are compared in a cylinder along the normal. Adds the
    fields change, detection_level, significant, count_before and count_after. --where applies to
    both epochs.
    """
    from octree_cli.jobs.change import MeasureChange

    return MeasureChange(**settings)
