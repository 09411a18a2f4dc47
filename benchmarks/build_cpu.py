"""`build()` on the CPU at depth 10 with neighbours, beside the peers that are installed.

With --all, also ocnn and Open3D, which take minutes.
"""

import sys
import tracemalloc

from common import installed, race, report

from octree_cli import build
from octree_cli.bench import synthetic
from octree_cli.engines import choice

CASES = [("scan", 10**6), ("scan", 10**7), ("terrain", 10**7), ("station", 10**7)]
DEPTH = 10


def kd_trees(points):
    if installed("pykdtree"):
        from pykdtree.kdtree import KDTree

        yield "pykdtree", lambda: KDTree(points)


def octrees(points):
    if installed("ocnn"):
        import ocnn_peer
        import torch

        unit = ocnn_peer.normalised(torch.from_numpy(points))
        yield "ocnn", lambda: ocnn_peer.build(unit, DEPTH)
    if installed("open3d"):
        import open3d

        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points.astype(float)))
        yield "Open3D", lambda: open3d.geometry.Octree(DEPTH).convert_from_point_cloud(cloud)


def measure(shape, count):
    points = synthetic.cloud(shape, count)

    def ours():
        return build(points, DEPTH, device="cpu")

    times = race({"octree": ours, **dict(kd_trees(points))})
    if "--all" in sys.argv:
        times |= race(dict(octrees(points)), runs=1)
    tracemalloc.start()
    result = sum(array.nbytes for array in ours().large_arrays().values())
    peak = (points.nbytes + tracemalloc.get_traced_memory()[1]) / (points.nbytes + result)
    tracemalloc.stop()
    report(f"{shape} {count:,}", times, f"peak memory {peak:.2f}x input and result")


if __name__ == "__main__":
    print(choice.cpu_engine().hardware())
    for case in CASES:
        measure(*case)
