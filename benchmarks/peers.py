"""Each peer's calls. A function prepares the peer's input, and returns the work that is timed."""

import contextlib
import functools
import importlib.util
import logging
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from octree_cli.runtime.parallel import THREADS


class Peer(NamedTuple):
    name: str
    module: str
    prepare: Callable[[], Callable]
    in_process: bool = False  # as one that shares our arrays on the GPU must be


def is_installed(module):
    return importlib.util.find_spec(module) is not None


def peer(name, module=None):
    """Makes a function return a `Peer`, which calls it with the same arguments when needed."""

    def decorate(prepare):
        @functools.wraps(prepare)
        def with_inputs(*inputs, in_process=False):
            return Peer(name, module or name.lower(), partial(prepare, *inputs), in_process)

        return with_inputs

    return decorate


def baseline(name, work):
    """Work that needs no other package."""
    return Peer(name, "numpy", lambda: work, in_process=True)


# Trees


@peer("ocnn")
def ocnn_build(clouds, depth):
    """Several clouds are one batch. ocnn takes float32 that is already scaled to [-1, 1]."""
    import torch

    def scaled(points):
        shifted = points - points.min(dim=0).values
        return (shifted / shifted.max() * 1.999999 - 1).float()

    return partial(ocnn_tree, [scaled(torch.from_dlpack(cloud)) for cloud in clouds], depth)


def ocnn_tree(tensors, depth):
    import torch
    from ocnn.octree import Octree, Points

    count, device = len(tensors), tensors[0].device
    if count == 1:
        points = Points(tensors[0])
    else:
        numbers = torch.repeat_interleave(torch.tensor(list(map(len, tensors)), device=device))
        points = Points(torch.cat(tensors), batch_id=numbers[:, None], batch_size=count)
    tree = Octree(depth, full_depth=0, batch_size=count, device=device)
    tree.build_octree(points)
    tree.construct_all_neigh()
    return tree


@peer("pykdtree")
def pykdtree_build(points):
    from pykdtree.kdtree import KDTree

    return partial(KDTree, points)


@peer("SciPy")
def scipy_pool(point_nodes, values):
    """A product with a sparse matrix, which is made beforehand."""
    from scipy.sparse import csr_array

    shares = (1 / np.bincount(point_nodes)).astype(values.dtype)[point_nodes]
    matrix = csr_array((shares, (point_nodes, np.arange(len(values)))))
    return lambda: matrix @ values


# Searches, each with its index build


@peer("pykdtree")
def pykdtree_search(search, points, queries, radius):
    build = pykdtree_build(points).prepare()
    return lambda: build().query(queries, search.k)


@peer("napf")
def napf_search(search, points, queries, radius):
    import napf

    build = partial(napf.KDT, points, nthread=THREADS)
    if search.kind == "knn":
        return lambda: build().knn_search(queries, search.k)
    return lambda: build().radius_search(queries, radius**2, return_sorted=search.kind == "lists")


@peer("SciPy")
def scipy_search(search, points, queries, radius):
    from scipy.spatial import cKDTree

    build = partial(cKDTree, points, balanced_tree=False, compact_nodes=False)  # its quickest
    if search.kind == "knn":
        return lambda: build().query(queries, search.k, workers=THREADS)
    count = search.kind == "count"
    return lambda: build().query_ball_point(queries, radius, workers=THREADS, return_length=count)


@cache
def _jztree_function(search):
    """Its radius lists are unsorted and have no distances. It counts with a flat kernel."""
    import jax
    from jztree import knn
    from jztree.neighbour_reductions import PolynomialKDE

    def run(points, queries, radius):
        if search.kind == "knn":
            return knn.knn(points, search.k, part_query=queries if search.separate else None)
        if search.kind == "count":
            return knn.query_ball_reduction(points, radius, PolynomialKDE(kernel="tophat"))
        return knn.query_ball(points, radius)

    return jax.jit(run)


def jztree_searches(searches, points, queries, radius):
    """The work of each search, on shifted float32. They are compiled together, which is quicker."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    shift = points.min(axis=0) if points.dtype == "float64" else 0
    inputs = *(jax.numpy.asarray((p - shift).astype("float32")) for p in (points, queries)), radius

    def compiled(function):
        ready = function.lower(*inputs).compile()
        return lambda: jax.block_until_ready(ready(*inputs))

    functions = list(map(_jztree_function, searches))
    with ThreadPoolExecutor() as threads:
        return dict(zip(searches, threads.map(compiled, functions), strict=True))


# Jobs


def _open3d_cloud(points, normals=None):
    from open3d import geometry, utility

    cloud = geometry.PointCloud(utility.Vector3dVector(points.astype(float)))
    if normals is not None:
        cloud.normals = utility.Vector3dVector(np.nan_to_num(normals).astype(float))
    return cloud


@peer("Open3D")
def open3d_normals(points, k, consistent=False):
    from open3d.geometry import KDTreeSearchParamKNN

    cloud = _open3d_cloud(points)

    def work():
        cloud.estimate_normals(KDTreeSearchParamKNN(k))
        if consistent:
            cloud.orient_normals_consistent_tangent_plane(k - 1)
        return np.asarray(cloud.normals)

    return work


@peer("Open3D")
def open3d_denoise(points, k=None, r=None):
    """Open3D counts a point among its own nearest."""
    cloud = _open3d_cloud(points)
    if r:
        return lambda: cloud.remove_radius_outlier(2, r)[1]
    return lambda: cloud.remove_statistical_outlier(k + 1, 2.0)[1]


@peer("Open3D")
def open3d_thin(points, cell_size):
    cloud = _open3d_cloud(points)
    return lambda: np.asarray(cloud.voxel_down_sample(cell_size).points)


@peer("Open3D")
def open3d_cluster(points, reach):
    """It joins points within a distance, where we join cells that touch."""
    return partial(_open3d_cloud(points).cluster_dbscan, reach, 1)


@peer("Open3D")
def open3d_distance(points, reference):
    cloud, other = _open3d_cloud(points), _open3d_cloud(reference)
    return lambda: np.asarray(cloud.compute_point_cloud_distance(other))


@peer("Open3D")
def open3d_mesh_distance(points, mesh, signed=False):
    import open3d

    low = points.min(axis=0)
    queries, vertices = (
        open3d.core.Tensor((p - low).astype("f4")) for p in (points, mesh.vertices)
    )
    faces = open3d.core.Tensor(mesh.faces.astype("u4"))

    def work():
        scene = open3d.t.geometry.RaycastingScene()
        scene.add_triangles(vertices, faces)
        return (scene.compute_signed_distance if signed else scene.compute_distance)(queries)

    return work


@peer("Open3D")
def open3d_mesh(points, normals, depth):
    from open3d.geometry import TriangleMesh

    low = points.min(axis=0)
    cloud = _open3d_cloud(points - low, normals)

    def work():
        found, _ = TriangleMesh.create_from_point_cloud_poisson(cloud, depth, n_threads=THREADS)
        return np.asarray(found.vertices) + low, np.array(found.triangles)

    return work


@peer("MeshLab", "pymeshlab")
def meshlab_mesh(points, normals, depth):
    import pymeshlab

    low = points.min(axis=0)
    cloud = pymeshlab.Mesh(
        vertex_matrix=(points - low).astype(float),
        v_normals_matrix=np.nan_to_num(normals).astype(float),
    )

    def work():
        (meshes := pymeshlab.MeshSet()).add_mesh(cloud)
        meshes.generate_surface_reconstruction_screened_poisson(
            depth=depth, threads=THREADS, preclean=True
        )
        return meshes.current_mesh().vertex_matrix() + low, meshes.current_mesh().face_matrix()

    return work


@peer("pgeof")
def pgeof_features(points, r):
    """Four of the features."""
    import pgeof

    ids, near_origin = pgeof.EFeatureID, points.astype(float) - points.min(axis=0)
    wanted = [ids.Linearity, ids.Planarity, ids.Scattering, ids.Verticality]
    return partial(pgeof.compute_features_selected, near_origin, r, 50_000, wanted)


@peer("small_gicp")
def small_gicp_align(source, reference, reach):
    """Point-to-plane ICP. It needs coordinates near zero; the matrix is for the given ones."""
    import small_gicp

    from octree_cli.registration.motion import shift

    centre = reference.mean(axis=0, dtype=float)
    align = partial(
        small_gicp.align,
        reference - centre,
        source - centre,
        registration_type="PLANE_ICP",
        downsampling_resolution=reach / 6,
        max_correspondence_distance=8 * reach,
        max_iterations=50,
        num_threads=THREADS,
    )
    return lambda: shift(centre) @ align().T_target_source @ shift(-centre)


@peer("py4dgeo")
def py4dgeo_change(before, after, core, normal_radius, radius, max_distance):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        import py4dgeo  # it opens a log where it is imported

    logging.getLogger("py4dgeo").disabled = True
    low = before.min(axis=0).astype(float)
    before, after, core = before - low, after - low, core - low
    sizes = {"normal_radii": [normal_radius], "cyl_radius": radius, "max_distance": max_distance}

    def work():
        epochs = py4dgeo.Epoch(before), py4dgeo.Epoch(after)
        changes, rest = py4dgeo.M3C2(epochs=epochs, corepoints=core, **sizes).run()
        return changes, rest["lodetection"]

    return work


# Files


@peer("laspy")
def laspy_read(path):
    import laspy

    return lambda: laspy.read(path).xyz


def denoise_script(source, out):
    """The usual way to denoise a LAZ file in Python."""
    import laspy

    las = laspy.read(source)
    las.points = las.points[open3d_denoise(las.xyz, 16).prepare()()]
    las.write(out)
