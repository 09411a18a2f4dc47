"""How the jobs' results differ from Open3D's, on a cloud file or on a generated terrain."""

import sys

import numpy as np
import open3d

import octree_cli
from octree_cli.bench import synthetic

K = 16


def cloud_of(points):
    return open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))


def compare_normals(name, points):
    cloud = cloud_of(points)
    cloud.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(K))
    ours, theirs = octree_cli.normals(points, K).normals, np.asarray(cloud.normals)
    degrees = np.degrees(np.arcsin(np.linalg.norm(np.cross(ours, theirs), axis=1).clip(max=1)))
    median, high = np.nanpercentile(degrees, [50, 99])
    missing = np.isnan(degrees).sum()
    print(f"normals {name}: median {median:.2g}°, 99% within {high:.2g}°, {missing} without")


def compare(points):
    centred = points - points.mean(axis=0)
    compare_normals("as given", points)
    compare_normals("centred", centred)
    small = centred * (0.02 / np.ptp(points, axis=0).max())
    compare_normals("2 cm wide in UTM", np.add(small, (512_000, 5_403_000, 300)))

    cloud = cloud_of(points)
    spacing = np.median(cloud.compute_nearest_neighbor_distance()) * np.pi
    for name, ours, (_, theirs) in (
        ("statistical", octree_cli.denoise(points, K), cloud.remove_statistical_outlier(K + 1, 2)),
        ("radius", octree_cli.denoise(points, r=spacing), cloud.remove_radius_outlier(2, spacing)),
    ):
        print(f"{name} outliers: {len(np.setxor1d(ours, theirs))} of {len(points)} points differ")

    half, other = points[::2], points[1::2]
    theirs = cloud_of(half).compute_point_cloud_distance(cloud_of(other))
    print(f"distance: at most {abs(octree_cli.distance(half, other) - theirs).max():.2g} apart")

    # Open3D's grid starts half a cell below the least coordinates. One more point moves ours there.
    corner = points.min(axis=0) - spacing / 2
    ours = octree_cli.thin(np.vstack([points, corner]), spacing, centroid=True)[1]
    theirs = np.asarray(cloud.voxel_down_sample(spacing).points)
    apart = np.percentile(octree_cli.distance(theirs, ours), 99.9)
    print(f"thin on its grid: {len(ours) - 1} cells to {len(theirs)}, 99.9% within {apart:.2g}")


if __name__ == "__main__":
    given = (
        octree_cli.read_points(sys.argv[1]) if sys.argv[1:] else synthetic.cloud("terrain", 10**5)
    )
    compare(given.astype(np.float64))
