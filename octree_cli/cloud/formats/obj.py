"""The vertices of a Wavefront OBJ, with any colours that follow them, and its faces.

trimesh would count relative indices from the file's end, and fill the notches of concave faces.
"""

import codecs
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.faces import FACES, Faces
from octree_cli.cloud.formats.source import Source
from octree_cli.cloud.formats.text import obj_kernels as kernels
from octree_cli.cloud.formats.text import table
from octree_cli.cloud.formats.text.kernels import CR
from octree_cli.cloud.formats.text.rows import CHUNK, Text
from octree_cli.runtime import parallel
from octree_cli.runtime.errors import DataError

# A word that is no keyword, and then numbers: a row of a table that only starts like an OBJ.
_FOREIGN_ROW = re.compile(
    rb"(?!(?:v[ntp]?|[flpgos]|curv2?|surf|parm|trim|hole)\s)\w+(?:[ \t]+[-+.\d]+){2}"
)
_DAMAGED_VERTEX = re.compile(rb"v(?!\w)")  # no space or tab follows its keyword


class _Statements(NamedTuple):
    starts: NDArray[np.int64]
    kinds: NDArray[np.uint8]


def read(source: Source) -> Iterator[Cloud]:
    as_table = replace(source, data=_vertex_rows(source), suffix=".xyzrgb", columns="1,2,3")
    faces = [FACES] if has_faces(source) else []
    listed, count = np.count_nonzero(_statements(source).kinds == kernels.VERTEX), 0
    for cloud in table.read(as_table):
        count += len(cloud)
        yield cloud.with_left_out(*faces, "any normals, textures and groups of the OBJ file")
    # A table skips titles and empty rows, which here would renumber the vertices after them.
    if count < listed and source.part.chunk_rows and not source.part.number:
        raise DataError(f"there are {listed:,} `v` lines, and only {count:,} have x, y and z")


def has_faces(source: Source) -> bool:
    return kernels.FACE in _statements(source).kinds


def read_faces(source: Source) -> Faces:
    """A corner counts vertices from 1, or if it is negative back from the face."""
    text = np.frombuffer(source.data, np.uint8)
    starts, kinds = _statements(source)
    is_face = kinds == kernels.FACE
    starts = starts[is_face]
    sizes = np.empty(len(starts), np.int64)

    def corners_of(part: slice) -> NDArray[np.int64]:
        if not kernels.parse_faces(text, starts[part], sizes[part], np.empty(0, np.int64)):
            raise DataError("a face is damaged: a corner is no whole number")
        corners = np.empty(sizes[part].sum(), np.int64)
        kernels.parse_faces(text, starts[part], sizes[part], corners)
        return corners

    corners = np.concatenate(parallel.each(corners_of, parallel.parts(len(starts))))
    if (is_relative := corners < 0).any():
        vertices_before = (kinds == kernels.VERTEX).cumsum()[is_face]
        corners += is_relative * (vertices_before + 1).repeat(sizes)
    corners -= 1
    return Faces(corners, sizes, first=1)


def _vertex_rows(source: Source) -> bytes:
    """The vertices as a table. Other lines are left blank, so that errors give the right line."""
    text = np.frombuffer(source.data, np.uint8)
    starts, kinds = _statements(source)
    for start in starts[kinds == kernels.OTHER].tolist():
        if _FOREIGN_ROW.match(source.data, start):
            raise Text(source.data).error(start, "this looks like a point, but is no OBJ vertex")
        if _DAMAGED_VERTEX.match(source.data, start):
            raise Text(source.data).error(start, "`v` must be followed by a space, and x, y and z")
    rows = np.empty(len(text), np.uint8)
    length = kernels.copy_vertices(text, starts[kinds == kernels.VERTEX], rows)
    return rows[:length].tobytes()


def _statements(source: Source) -> _Statements:
    if "obj" not in source.memo:
        if source.data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            raise DataError("an OBJ file cannot be UTF-16", "save it as UTF-8")
        text = np.frombuffer(source.data, np.uint8)
        blocks = parallel.blocks(len(text), CHUNK)
        most_lines = 1 + sum(np.count_nonzero(text[block] <= CR) for block in blocks)
        starts, kinds = np.empty(most_lines, np.int64), np.empty(most_lines, np.uint8)
        count = kernels.find_statements(text, starts, kinds)
        source.memo["obj"] = _Statements(starts[:count], kinds[:count])
    statements: _Statements = source.memo["obj"]
    return statements
