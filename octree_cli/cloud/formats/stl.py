"""STL, binary or text. It repeats a vertex for each face, and equal ones are joined here."""

import io
from collections.abc import Iterator

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.faces import FACES, Faces
from octree_cli.cloud.fields import AXES, Points
from octree_cli.cloud.formats.source import Source, clouds_of_columns
from octree_cli.cloud.formats.trimesh_library import trimesh
from octree_cli.runtime.errors import DataError


def read(source: Source) -> Iterator[Cloud]:
    for cloud in clouds_of_columns(source, AXES, list(_contents(source)[0].T), "coordinates"):
        yield cloud.with_left_out(FACES)


def has_faces(source: Source) -> bool:
    return True


def read_faces(source: Source) -> Faces:
    return _contents(source)[1]


def _contents(source: Source) -> tuple[Points, Faces]:
    """The distinct vertices in order of first use, and the faces. The file is parsed only once."""
    if "stl" not in source.memo:
        corners = _corners(bytes(source.data)) + 0  # which makes -0.0 equal to 0.0
        items = corners.view(f"V{3 * corners.itemsize}")[:, 0]
        _, firsts, numbers = np.unique(items, return_index=True, return_inverse=True)
        in_order = np.argsort(firsts)
        faces = Faces(np.argsort(in_order)[numbers], np.full(len(corners) // 3, 3))
        source.memo["stl"] = corners[firsts[in_order]], faces
    contents: tuple[Points, Faces] = source.memo["stl"]
    return contents


def _last_line(data: bytes) -> bytes:
    return data.rstrip(b"\0 \t\r\n")[-1000:].splitlines()[-1]


def _corners(data: bytes) -> Points:
    try:
        loaded = trimesh.exchange.stl.load_stl(io.BytesIO(data))
    except ValueError as error:
        raise DataError(f"not an STL file, or a damaged one: {error}") from None
    solids = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    is_text = not any("face_attributes" in solid for solid in solids)
    if not solids or (is_text and b"endsolid" not in _last_line(data).lower()):
        raise DataError("not an STL file, or one that is empty or cut short")
    return np.concatenate([solid["vertices"] for solid in solids])
