"""Writing a mesh as PLY, OBJ or STL."""

from typing import Any, BinaryIO

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.faces import FACES, Triangles
from octree_cli.cloud.fields import AXES, Points
from octree_cli.cloud.formats.paths import Target, mesh_format
from octree_cli.cloud.formats.ply_header import system_comments
from octree_cli.cloud.formats.writers.ply import write_elements, write_with_faces
from octree_cli.cloud.formats.writing import lost_in_format
from octree_cli.cloud.mesh import Mesh, colours_of
from octree_cli.cloud.metric import metric_for
from octree_cli.cloud.names import COLOURS
from octree_cli.engines.transfer import to_host
from octree_cli.runtime.errors import DataError, StrPath

# STL may move a vertex by at most these shares of the usual edge and of the whole mesh.
_OF_AN_EDGE, _OF_THE_MESH = 1e-2, 1e-4
_EDGES = 10_000  # that are measured


def require_writer(path: StrPath) -> None:
    """Refuse a wrong extension or a missing library before any work."""
    if mesh_format(path) != "ply":
        _trimesh()


def write_mesh(file: BinaryIO, path: StrPath, mesh: Mesh) -> list[str]:
    """Write in the format of the path's extension. Returns the names of what is left out."""
    vertices, faces, kind = to_host(mesh.vertices), to_host(mesh.faces), mesh_format(path)
    colours = None if mesh.colours is None else to_host(mesh.colours)
    if kind == "ply":
        fields = dict(zip(AXES, vertices.T, strict=True))
        fields |= {} if colours is None else dict(zip(COLOURS, colours.T, strict=True))
        elements = {"vertex": fields, "face": {"vertex_indices": faces}}
        write_elements(file, elements, system_comments(mesh.system))
    elif kind == "obj":
        shown = _trimesh().Trimesh(vertices, faces, vertex_colors=colours, process=False)
        text = shown.export(
            file_type="obj", digits=_decimals(vertices), header=None, include_normals=False
        )
        file.write(text.encode())
    else:
        _require_float32(path, mesh, vertices, faces)
        file.write(_trimesh().Trimesh(vertices, faces, process=False).export(file_type="stl"))
    lost = {
        "the colours": colours is not None and kind == "stl",
        "the reference system": mesh.system and not (mesh.crs and kind == "ply"),
    }
    return [name for name, is_lost in lost.items() if is_lost]


def write_cloud_as_mesh(
    file: BinaryIO, target: Target, cloud: Cloud, faces: Triangles
) -> list[str]:
    """As `write_mesh`, for vertices that have fields. Only PLY holds more than their colours."""
    if (kind := mesh_format(target.path)) == "ply":
        unfit = write_with_faces(file, target, cloud, faces)
    else:
        mesh = Mesh(cloud.points, faces, colours_of(cloud, slice(None)))
        mesh.system, held = cloud.system, () if mesh.colours is None else COLOURS
        unfit = write_mesh(file, target.path, mesh)
        unfit += [f"the field {name}" for name in cloud.fields if name not in held]
    lost = dict.fromkeys([*cloud.origin.left_out, *lost_in_format(cloud, kind), *unfit])
    return [name for name in lost if name != FACES]


def _trimesh() -> Any:
    from octree_cli.cloud.formats.trimesh_library import trimesh

    return trimesh


def _decimals(vertices: Points) -> int:
    """The number of decimals that keeps every digit of the greatest coordinate along each axis."""
    greatest = np.abs(np.nan_to_num(vertices, posinf=0, neginf=0)).max(axis=0, initial=0)
    least = greatest[greatest > 0].min(initial=1)
    return int(np.finfo(vertices.dtype).precision + 3 - np.floor(np.log10(least)))


def _require_float32(path: StrPath, mesh: Mesh, vertices: Points, faces: Any) -> None:
    finite = np.asarray(np.isfinite(vertices).all(axis=1))
    edges = faces[:: len(faces) // _EDGES + 1, :2]
    edges = edges[finite[edges].all(axis=1)]
    if not len(edges):
        return
    with np.errstate(over="ignore"):
        stored = vertices.astype(np.float32).astype(vertices.dtype)
    if metric := metric_for(mesh.system, vertices):
        vertices, stored = metric.cartesian(vertices), metric.cartesian(stored)
    moved = np.abs(stored[finite] - vertices[finite]).max()
    edge = np.median(np.linalg.norm(vertices[edges[:, 0]] - vertices[edges[:, 1]], axis=1))
    if moved > min(_OF_AN_EDGE * edge, _OF_THE_MESH * np.ptp(vertices[finite], axis=0).max()):
        raise DataError(
            f"{path}: STL stores float32, which would move vertices by {moved:.2g} where edges are "
            f"{edge:.2g} long, since the mesh lies far from the origin",
            "write .ply or .obj",
        )
