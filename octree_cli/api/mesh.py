"""The public `Mesh`, and the functions that make and read one."""

import logging
from collections.abc import Iterable
from typing import Any

from octree_cli.cloud import mesh as base
from octree_cli.cloud.formats.writers.mesh import require_writer, write_mesh
from octree_cli.cloud.formats.writing import left_out_note
from octree_cli.jobs.inputs import Inputs
from octree_cli.jobs.mesh import Meshing
from octree_cli.jobs.subject import unit_normals
from octree_cli.runtime.errors import DataError, StrPath
from octree_cli.runtime.output import replacing

log = logging.getLogger(__name__)


class Mesh(base.Mesh):
    """Vertices of shape (n, 3), and faces of shape (m, 3) that index them.

    A face goes anticlockwise, seen from outside. Any `colours` are bytes of shape (n, 3).
    """

    def write(self, path: StrPath) -> None:
        """Write .ply, .obj or .stl. The file appears whole or not at all.

        Whatever that format cannot hold is named in a warning to the logger `octree_cli`.
        """
        require_writer(path)
        with replacing(path) as file:
            left_out = write_mesh(file, path, self)
        for note in left_out_note(path, left_out):
            log.warning("%s", note)


def mesh(
    cloud: Any,
    normals: Any = None,
    depth: int | None = None,
    *,
    cell_size: float | None = None,
    closed: bool = False,
    device: str | None = None,
) -> Mesh:
    """The surface of a scan, by screened Poisson reconstruction.

    `normals` point outward. By default they are the cloud's own, or else consistent ones are made.
    The finest cells come from `depth` or `cell_size`, or else from the points' spacing. Surface
    that is far from the points is trimmed, unless it is to be `closed`.
    """
    job = Meshing(depth, cell_size, closed)
    if normals is not None and (normals := unit_normals(normals)) is None:
        raise DataError("every normal is 0 or not finite")
    return _public(job.of(cloud, normals, device).mesh)


def read_mesh(paths: StrPath | Iterable[StrPath]) -> Mesh:
    """The triangles of one or more PLY, OBJ or STL files, or of a folder of those."""
    return _public(Inputs(paths).mesh())


def _public(mesh: base.Mesh) -> Mesh:
    """The same mesh as an instance of the public class."""
    public = Mesh.__new__(Mesh)
    vars(public).update(vars(mesh))
    return public
