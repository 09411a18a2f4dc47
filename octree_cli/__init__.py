"""Exact linear octrees with 27-neighbour tables from point clouds, on the GPU or the CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from octree_cli.errors import ClusterError, DataError, DeviceError, OctreeError, TooLargeError

if TYPE_CHECKING:
    from octree_cli.builder import build
    from octree_cli.formats import read_points
    from octree_cli.jobs.cluster import cluster
    from octree_cli.jobs.crop import crop
    from octree_cli.jobs.denoise import denoise
    from octree_cli.jobs.distance import distance, distance_statistics
    from octree_cli.jobs.normals import normals
    from octree_cli.jobs.thin import thin
    from octree_cli.jobs.view import view
    from octree_cli.loading import load
    from octree_cli.sharded.build import build_sharded
    from octree_cli.tree import Tree

__all__ = [
    "ClusterError",
    "DataError",
    "DeviceError",
    "OctreeError",
    "TooLargeError",
    "Tree",
    "build",
    "build_sharded",
    "cluster",
    "crop",
    "denoise",
    "distance",
    "distance_statistics",
    "load",
    "normals",
    "read_points",
    "thin",
    "view",
]

# Imported on first use, so that `octree --help` does not wait for NumPy.
_MODULE_OF = {
    "Tree": "tree",
    "build": "builder",
    "build_sharded": "sharded.build",
    "distance_statistics": "jobs.distance",
    "cluster": "jobs.cluster",
    "crop": "jobs.crop",
    "denoise": "jobs.denoise",
    "distance": "jobs.distance",
    "normals": "jobs.normals",
    "thin": "jobs.thin",
    "view": "jobs.view",
    "load": "loading",
    "read_points": "formats",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
