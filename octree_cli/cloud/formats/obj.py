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

_INDENT = rb"(?:\xef\xbb\xbf)?[ \t]*"
_LINE = rb"(?<![^\r\n])" + _INDENT
_LATER_LINE = rb"[\r\n]" + _INDENT  # which is found several times as fast
_ALL_BUT_VERTICES = re.compile(_LINE + rb"(?:v[ \t]|[^\r\n]*)")
_FOREIGN_ROW = re.compile(
    _LATER_LINE + rb"(?!(?:v[ntp]?|[flpgos]|curv2?|surf|parm|trim|hole)\s)\w+(?:[ \t]+[-+.\d]+){2}"
)
_VERTEX = re.compile(_LINE + rb"v[ \t]")
_FACE = re.compile(_LATER_LINE + rb"f[ \t]((?:[^#\\\r\n]+|\\(?:\r\n?|\n))*)")
_END = -(2**62)  # of a face, among the numbers of corners


def read(source: Source) -> Iterator[Cloud]:
    """The other lines are blanked, so that an error gives the right line."""
    if found := _FOREIGN_ROW.search(b"\n" + source.data[:]):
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
    rows = _FACE.findall(source.data)
    text = re.sub(rb"/\S*|\\", b"", (b" %d " % _END).join([*rows, b""]))
    try:
        numbers = np.fromstring(text, np.int64, sep=" ")
    except ValueError:  # NumPy before 2.3 stops there instead
        numbers = np.zeros(0, np.int64)
    if len(ends := np.flatnonzero(numbers == _END)) != len(rows):
        raise DataError("a face is damaged: a corner is no whole number")
    sizes, corners = np.diff(ends, prepend=-1) - 1, np.delete(numbers, ends)
    if (is_relative := corners < 0).any():
        vertices, faces = (
            [at.start() for at in line.finditer(source.data)] for line in (_VERTEX, _FACE)
        )
        corners += is_relative * (np.searchsorted(vertices, faces).repeat(sizes) + 1)
    return Faces(corners - 1, sizes, first=1)
