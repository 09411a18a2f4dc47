"""Exact linear octrees with 27-neighbour tables from point clouds, on the GPU or the CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from octree_cli.runtime import forks as _forks  # noqa: F401 (it must see every fork)
from octree_cli.runtime.errors import (
    AlignmentError,
    ClusterError,
    DataError,
    DeviceError,
    OctreeError,
    Option,
    TooLargeError,
)

if TYPE_CHECKING:
    from octree_cli.api.building import build, build_many, build_sharded
    from octree_cli.api.cloud import Cloud, read, read_points
    from octree_cli.api.mesh import Mesh, mesh, read_mesh
    from octree_cli.api.tree import Tree, load
    from octree_cli.drawing.view import view
    from octree_cli.jobs.align import align
    from octree_cli.jobs.change import change
    from octree_cli.jobs.cluster import cluster
    from octree_cli.jobs.crop import crop
    from octree_cli.jobs.denoise import denoise
    from octree_cli.jobs.distance import distance, distance_statistics
    from octree_cli.jobs.features import features
    from octree_cli.jobs.normals import normals
    from octree_cli.jobs.thin import thin
    from octree_cli.tree.level import Level

__all__ = [
    "AlignmentError",
    "Cloud",
    "ClusterError",
    "DataError",
    "DeviceError",
    "Level",
    "Mesh",
    "OctreeError",
    "Option",
    "TooLargeError",
    "Tree",
    "align",
    "build",
    "build_many",
    "build_sharded",
    "change",
    "cluster",
    "crop",
    "denoise",
    "distance",
    "distance_statistics",
    "features",
    "load",
    "mesh",
    "normals",
    "read",
    "read_mesh",
    "read_points",
    "thin",
    "view",
]

# Imported on first use, so that `octree --help` does not wait for NumPy.
_MODULE_OF = {
    "Cloud": "api.cloud",
    "Level": "tree.level",
    "Mesh": "api.mesh",
    "Tree": "api.tree",
    "align": "jobs.align",
    "build": "api.building",
    "build_many": "api.building",
    "build_sharded": "api.building",
    "change": "jobs.change",
    "cluster": "jobs.cluster",
    "crop": "jobs.crop",
    "denoise": "jobs.denoise",
    "distance": "jobs.distance",
    "distance_statistics": "jobs.distance",
    "features": "jobs.features",
    "load": "api.tree",
    "mesh": "api.mesh",
    "normals": "jobs.normals",
    "read": "api.cloud",
    "read_mesh": "api.mesh",
    "read_points": "api.cloud",
    "thin": "jobs.thin",
    "view": "drawing.view",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    found = globals()[name] = getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    return found
