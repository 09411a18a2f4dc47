"""The vertices of a Wavefront OBJ, with any colours that follow them, and its faces.

trimesh would count relative indices from the file's end, and fill the notches of concave faces.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.faces import Faces
from octree_cli.cloud.formats.source import Source
from octree_cli.cloud.formats.text import table
from octree_cli.cloud.formats.text.rows import Text
from octree_cli.runtime.errors import DataError

_LINE = rb"(?<![^\r\n])(?:\xef\xbb\xbf)?[ \t]*"
_ALL_BUT_VERTICES = re.compile(_LINE + rb"(?:v[ \t]|[^\r\n]*)")
_FOREIGN_ROW = re.compile(
    _LINE + rb"(?!(?:v[ntp]?|[flpgos]|curv2?|surf|parm|trim|hole)\s)\w+(?:[ \t]+[-+.\d]+){2}"
)
_VERTEX = re.compile(_LINE + rb"v[ \t]")
_FACE = re.compile(_LINE + rb"f[ \t]((?:[^#\\\r\n]+|\\(?:\r\n?|\n))*)")


def read(source: Source) -> Iterator[Cloud]:
    """The other lines are blanked, so that an error gives the right line."""
    if found := _FOREIGN_ROW.search(source.data):
        raise Text(source.data).error(
            found.start(), "this looks like a point, but is no OBJ vertex"
        )
    rows = _ALL_BUT_VERTICES.sub(b"", source.data)
    for cloud in table.read(replace(source, data=rows, suffix=".xyzrgb", columns="1,2,3")):
        yield cloud.with_left_out("all of the OBJ file but its vertices")


def has_faces(source: Source) -> bool:
    return bool(_FACE.search(source.data))


def read_faces(source: Source) -> Faces:
    """A corner counts vertices from 1, or back from the face. A `/` and more may follow."""
    rows = b";".join(_FACE.findall(source.data)).replace(b"\\", b"")
    rings = [row.split() for row in re.sub(rb"/[^\s;]*", b"", rows).split(b";")]
    sizes = np.array([len(ring) for ring in rings])
    try:
        corners = np.array([int(corner) for ring in rings for corner in ring], np.int64)
    except (ValueError, OverflowError) as error:
        raise DataError(f"a face is damaged: {error}") from None
    if (is_relative := corners < 0).any():
        vertices, faces = (
            [at.start() for at in line.finditer(source.data)] for line in (_VERTEX, _FACE)
        )
        corners += is_relative * (np.searchsorted(vertices, faces).repeat(sizes) + 1)
    return Faces(corners - 1, sizes, first=1)
