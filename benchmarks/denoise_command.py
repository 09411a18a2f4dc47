"""`octree denoise` from LAZ to LAZ as a process, beside a script of laspy and Open3D."""

import tempfile
from pathlib import Path

import laspy
import numpy as np
from common import python, race, report

from octree_cli.bench import synthetic

COUNT = 10**6
SCRIPT = """
import sys, laspy, open3d
las = laspy.read(sys.argv[1])
cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(las.xyz))
las.points = las.points[cloud.remove_statistical_outlier(17, 2.0)[1]]
las.write(sys.argv[2])
"""


def write_tile(path, points):
    header = laspy.LasHeader(point_format=6)
    header.scales, header.offsets = [0.001] * 3, points.min(axis=0).round()
    tile, random = laspy.LasData(header), np.random.default_rng(0)
    tile.xyz = points
    tile.intensity, tile.gps_time = random.integers(0, 4096, COUNT), np.arange(COUNT) * 1e-5
    tile.write(path)


def measure(order, points, folder):
    tile, ours, theirs = (folder / name for name in ("tile.laz", "ours.laz", "theirs.laz"))
    write_tile(tile, points)
    command = "-m", "octree_cli", "denoise", tile, "-o", ours, "--device", "cpu"
    contestants = {
        "octree": lambda: python(*command),
        "script": lambda: python("-c", SCRIPT, tile, theirs),
    }
    times = race(contestants, pick=min)
    is_same = np.array_equal(laspy.read(ours).points.array, laspy.read(theirs).points.array)
    report(f"terrain {COUNT:,} {order}", times, f"same points: {is_same}")


if __name__ == "__main__":
    shuffled = synthetic.cloud("terrain", COUNT)
    in_lines = shuffled[np.lexsort((shuffled[:, 0], shuffled[:, 1].round()))]
    with tempfile.TemporaryDirectory() as name:
        measure("shuffled", shuffled, Path(name))
        measure("in scan lines", in_lines, Path(name))
