"""Meshing, consistent normals and the distance to a mesh, beside Open3D: `surfaces.py gpu|cpu`."""

import sys
from functools import partial

import numpy as np
from common import finished, installed, race, report

from octree_cli import Mesh, distance, mesh, normals
from octree_cli.bench import synthetic
from octree_cli.engines import choice


def globe(rings=500):
    """A unit sphere of a million faces between lines of longitude and latitude."""
    down, around = np.indices((rings + 1, 2 * rings)) * np.pi / rings
    vertices = np.dstack(
        [np.sin(down) * np.cos(around), np.sin(down) * np.sin(around), np.cos(down)]
    )
    own = np.arange(down.size).reshape(down.shape)
    east = np.roll(own, -1, axis=1)
    faces = np.dstack([own[:-1], own[1:], east[1:], own[:-1], east[1:], east[:-1]])
    return vertices.reshape(-1, 3), faces.reshape(-1, 3)


def open3d_calls(points, directions, vertices, faces):
    import open3d as o3d

    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points.astype(float)))
    cloud.normals = o3d.utility.Vector3dVector(directions.astype(float))

    def measure():
        scene = o3d.t.geometry.RaycastingScene()
        scene.add_triangles(*map(o3d.core.Tensor, (vertices.astype("f4"), faces.astype("u4"))))
        return scene.compute_distance(o3d.core.Tensor(points))

    poisson = o3d.geometry.TriangleMesh.create_from_point_cloud_poisson
    return {
        "mesh, depth 9": partial(poisson, cloud, depth=9),
        "consistent normals": partial(cloud.orient_normals_consistent_tangent_plane, 15),
        "distance to a mesh": measure,
    }


def a_million(device):
    adopt, wait = choice.choose(device).adopt, finished if device == "gpu" else lambda work: work
    scan, sphere = synthetic.cloud("scan", 10**6), globe()
    outward = normals(scan, outward=True, device=device).normals
    points, directions, surface = adopt(scan), adopt(outward), Mesh(*map(adopt, sphere))
    peers = open3d_calls(scan, outward, *sphere) if installed("open3d") else {}
    for name, call in {
        "mesh, depth 9": partial(mesh, points, directions, 9),
        "consistent normals": partial(normals, points, consistent=True),
        "distance to a mesh": partial(distance, points, surface),
        "signed distance": partial(distance, points, surface, signed=True),
        "mesh, no options": partial(mesh, points),
        "mesh of terrain, no options": partial(mesh, adopt(synthetic.cloud("terrain", 10**6))),
    }.items():
        times = race({"octree": wait(partial(call, device=device))})
        if name in peers:
            times |= race({"Open3D": peers[name]}, runs=1, warm_up=False)
        report(name, times)


def ten_million():
    import cupy

    points = cupy.asarray(synthetic.cloud("scan", 10**7))
    call = partial(mesh, points, normals(points, outward=True).normals, 11)
    (pool := cupy.get_default_memory_pool()).free_all_blocks()
    faces, memory = len(call().faces), pool.total_bytes()
    remarks = f"{faces:,} faces", f"{memory / 1e9:.1f} GB"
    report("mesh, 10M, depth 11", race({"octree": finished(call)}, runs=3), *remarks)


if __name__ == "__main__":
    _, device = sys.argv
    print(choice.choose(device).hardware())
    a_million(device)
    if device == "gpu":
        ten_million()
