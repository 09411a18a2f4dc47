"""The mesh: triangles over shared vertices. `api.mesh` adds `write`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from octree_cli.cloud import colours
from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.crs import ReferenceSystem
from octree_cli.cloud.fields import is_numeric
from octree_cli.cloud.names import COLOURS
from octree_cli.engines.transfer import as_array, as_points, moved_to
from octree_cli.runtime.arrays import Array, namespace, on_its_device
from octree_cli.runtime.errors import DataError
from octree_cli.runtime.limits import require_indexable

if TYPE_CHECKING:
    from pyproj import CRS


class Mesh:
    """Vertices of shape (n, 3), and faces of shape (m, 3) that index them.

    A face goes anticlockwise, seen from outside. Any `colours` are bytes of shape (n, 3). All
    arrays are on the device of the vertices.
    """

    name = "the mesh"

    def __init__(self, vertices: Any, faces: Any, colours: Any = None, crs: Any = None) -> None:
        self.vertices: Array = as_points(vertices)
        require_indexable(len(self.vertices))
        faces = moved_to(as_array(faces), self.vertices)
        if faces.shape[1:] != (3,) or faces.dtype.kind not in "iu":
            raise DataError(
                f"faces must be integers of shape (m, 3), not {faces.dtype} of shape {faces.shape}"
            )
        require_vertices(faces, len(self.vertices))
        with on_its_device(faces):
            self.faces: Array = faces.astype(np.int32, order="C", copy=False)
        self.colours: Array | None = None
        if colours is not None:
            self.colours = own = moved_to(as_array(colours), self.vertices)
            if own.shape != self.vertices.shape or own.dtype != np.uint8:
                raise DataError(
                    f"colours must be uint8 of shape {self.vertices.shape}, not {own.dtype} of "
                    f"shape {own.shape}"
                )
        self.system = None if crs is None else ReferenceSystem.of(crs)

    @property
    def crs(self) -> CRS | None:
        """The reference system, if one is declared and understood."""
        return self.system.crs if self.system else None

    @property
    def is_watertight(self) -> bool:
        """Whether each edge has exactly two faces, which run along it in opposite directions."""
        with on_its_device(self.faces):
            xp, starts = namespace(self.faces), self.faces.astype(np.int64)
            ends = xp.roll(starts, 1, axis=1)
            edges = (xp.minimum(starts, ends) << 32 | xp.maximum(starts, ends) << 1).ravel()
            edges |= (starts < ends).ravel()
            edges.sort()
            ones, others = edges[::2], edges[1::2]
            return 0 < len(ones) == len(others) and bool((ones ^ others == 1).all())

    def __repr__(self) -> str:
        return f"<Mesh of {len(self.vertices):,} vertices and {len(self.faces):,} faces>"


def require_vertices(named: Array, vertices: int, first: int = 0) -> None:
    """Refuse faces that name no vertex. A file may count its vertices from a `first` of 1."""
    with on_its_device(named):
        ends = (int(named.min()), int(named.max())) if named.size else ()
    for number in ends:
        if not 0 <= number < vertices:
            last = vertices - 1 + first
            have = f"the vertices are {first} to {last}" if vertices else "there is none"
            raise DataError(f"a face names vertex {number + first}, and {have}")


def points_of(cloud: Any) -> Array:
    """A mesh's vertices, or else `as_points(cloud)`."""
    return cloud.vertices if isinstance(cloud, Mesh) else as_points(cloud)


def colours_of(cloud: Cloud, rows: Array | slice) -> Array | None:
    """The colours of some rows as bytes, or None. LAS colours that are all 0 count as none."""
    head = cloud.emptied()
    if not all(name in head.fields and is_numeric(head.field(name).dtype) for name in COLOURS):
        return None
    ranges = {name: cloud.range_in_source(name) for name in COLOURS}
    fields = {name: cloud.field(name)[rows] for name in COLOURS}
    full = colours.full_colour(fields["red"].dtype, ranges)
    if full is None or (cloud.origin.has_las and not any(own.high > 0 for own in ranges.values())):
        return None
    return (np.column_stack([*colours.in_16_bits(fields, full).values()]) >> 8).astype(np.uint8)
