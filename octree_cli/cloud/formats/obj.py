"""The vertices of a Wavefront OBJ, with any colours that follow them."""

import re
from collections.abc import Iterator
from dataclasses import replace

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.formats.source import Source
from octree_cli.cloud.formats.text import table

_ALL_BUT_VERTICES = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?[ \t]*(?:v[ \t]|[^\r\n]*)")


def read(source: Source) -> Iterator[Cloud]:
    """The other lines are blanked, so that an error gives the right line."""
    rows = _ALL_BUT_VERTICES.sub(b"", source.data)
    for cloud in table.read(replace(source, data=rows, suffix=".xyzrgb", columns="1,2,3")):
        yield cloud.with_left_out("all of the OBJ file but its vertices")
