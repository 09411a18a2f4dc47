"""The vertices of a Wavefront OBJ, with any colours that follow them."""

import re
from collections.abc import Iterator
from dataclasses import replace

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.formats.source import Source
from octree_cli.cloud.formats.text import table
from octree_cli.cloud.formats.text.rows import Text

_ALL_BUT_VERTICES = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?[ \t]*(?:v[ \t]|[^\r\n]*)")
_FOREIGN_ROW = re.compile(
    rb"(?m)^[ \t]*(?!(?:v[ntp]?|[flpgos]|curv2?|surf|parm|trim|hole)\s)\w+(?:[ \t]+[-+.\d]+){2}"
)


def read(source: Source) -> Iterator[Cloud]:
    """The other lines are blanked, so that an error gives the right line."""
    if found := _FOREIGN_ROW.search(source.data):
        raise Text(source.data).error(
            found.start(), "this looks like a point, but is no OBJ vertex"
        )
    rows = _ALL_BUT_VERTICES.sub(b"", source.data)
    for cloud in table.read(replace(source, data=rows, suffix=".xyzrgb", columns="1,2,3")):
        yield cloud.with_left_out("all of the OBJ file but its vertices")
