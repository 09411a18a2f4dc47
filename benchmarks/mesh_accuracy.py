"""The error of meshes beside Open3D's and MeshLab's: `mesh_accuracy.py [MESH...]`.

It is the mean distance from the mesh to the true surface and back, for points that are sampled from
some shapes and from any given meshes, with their true normals.
"""

import sys
from pathlib import Path

import numpy as np
import open3d as o3d
import pymeshlab
import trimesh

from octree_cli import Mesh, distance, mesh

# Points, depth, and the noise as a share of the shape's size.
CASES = [(150_000, 6, 0), (150_000, 7, 0), (150_000, 8, 0), (30_000, 8, 0)]
CASES += [(150_000, depth, 0.001) for depth in (6, 7, 8)] + [(150_000, 7, 0.004)]


def ours(points, normals, depth):
    found = mesh(points, normals, depth, closed=True)  # as the peers' are
    return found.vertices, found.faces


def open3d(points, normals, depth):
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points))
    cloud.normals = o3d.utility.Vector3dVector(normals)
    found, _ = o3d.geometry.TriangleMesh.create_from_point_cloud_poisson(cloud, depth, n_threads=1)
    return np.array(found.vertices), np.array(found.triangles)


def meshlab(points, normals, depth):
    meshes = pymeshlab.MeshSet()
    meshes.add_mesh(pymeshlab.Mesh(vertex_matrix=points, v_normals_matrix=normals))
    meshes.generate_surface_reconstruction_screened_poisson(depth=depth, threads=1)
    return meshes.current_mesh().vertex_matrix(), meshes.current_mesh().face_matrix()


def error(truth, vertices, faces):
    found = trimesh.Trimesh(vertices, faces, process=False)
    return sum(
        distance(
            trimesh.sample.sample_surface(a, 50_000, seed=1)[0], Mesh(b.vertices, b.faces)
        ).mean()
        for a, b in ((found, truth), (truth, found))
    )


def measure(name, truth):
    for count, depth, noise in CASES:
        points, faces = trimesh.sample.sample_surface(truth, count, seed=2)
        points = points + np.random.default_rng(3).normal(
            0, noise * truth.extents.max(), (count, 3)
        )
        job = np.array(points), np.array(truth.face_normals[faces]), depth
        own, *peers = (error(truth, *make(*job)) for make in (ours, open3d, meshlab))
        print(
            name,
            count,
            depth,
            noise,
            *(f"{own / peer:.2f}" for peer in peers),
            sep="\t",
            flush=True,
        )


if __name__ == "__main__":
    tilt = trimesh.transformations.rotation_matrix(0.9, (3, 1, 2))
    shapes = {
        "sphere": trimesh.creation.icosphere(7),
        "torus": trimesh.creation.torus(1, 0.3, 768, 384),
        "box": trimesh.creation.box((1, 0.8, 0.4), tilt),
        "cylinder": trimesh.creation.cylinder(0.3, 1, sections=512),
    } | {Path(path).stem: trimesh.load(path, process=False) for path in sys.argv[1:]}
    print("shape", "points", "depth", "noise", "ours/Open3D", "ours/MeshLab", sep="\t")
    for shape in shapes.items():
        measure(*shape)
