"""The jobs with their index build: `jobs.py gpu` on device arrays, `jobs.py cpu` beside Open3D."""

import sys
from functools import partial

import numpy as np
from common import finished, installed, race, report

import octree_cli
from octree_cli.bench import synthetic
from octree_cli.engines import choice

K = 16
# Cells that hold about ten of a million points.
CELL_SIZES = {"scan": 0.013, "terrain": 4.0, "station": 0.03, "uniform": 0.022}


def ours(points, other, cell_size, device):
    def distance():
        return octree_cli.distance_statistics(octree_cli.distance(points, other, device=device))

    return {
        "normals": partial(octree_cli.normals, points, K, device=device),
        "denoise": partial(octree_cli.denoise, points, K, 2.0, device=device),
        "distance": distance,
        "thin": partial(octree_cli.thin, points, cell_size, device=device),
        "cluster": partial(octree_cli.cluster, points, cell_size, device=device),
    }


def open3d_jobs(points, other, cell_size):
    import open3d

    cloud, reference = (
        open3d.geometry.PointCloud(open3d.utility.Vector3dVector(array.astype(np.float64)))
        for array in (points, other)
    )
    return {
        "normals": partial(cloud.estimate_normals, open3d.geometry.KDTreeSearchParamKNN(K)),
        "denoise": partial(cloud.remove_statistical_outlier, K + 1, 2.0),
        "distance": partial(cloud.compute_point_cloud_distance, reference),
        "thin": partial(cloud.voxel_down_sample, cell_size),
    }


def measure(shape, count, device):
    clouds = [synthetic.cloud(shape, count, seed) for seed in (0, 1)]
    cell_size = CELL_SIZES[shape]
    peers = open3d_jobs(*clouds, cell_size) if device == "cpu" and installed("open3d") else {}
    for name, job in ours(*map(choice.choose(device).adopt, clouds), cell_size, device).items():
        if device == "gpu":
            times = race({"octree": finished(job)}, runs=9)
        else:
            times = race({"octree": job}, runs=3, pick=min)
        if name in peers:
            runs = 1 if count > 10**6 else 3
            times |= race({"Open3D": peers[name]}, runs, pick=min, warm_up=False)
        report(f"{shape} {count:,} {name}", times)


if __name__ == "__main__":
    _, device, *shapes = sys.argv
    print(choice.choose(device).hardware())
    for shape in shapes or CELL_SIZES:
        for count in (10**7,) if device == "gpu" else (10**6, 10**7):
            measure(shape, count, device)
