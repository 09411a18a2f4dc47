"""Rows of float32 with no header, as KITTI and nuScenes store their sweeps in .bin files."""

from collections.abc import Iterator

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.formats.source import Source, clouds_of_columns, packed_columns
from octree_cli.runtime.errors import DataError, Option, Phrase

_FLOAT32 = np.dtype("<f4")


def read(source: Source) -> Iterator[Cloud]:
    names = [name.strip() for name in (source.columns or "").split(",")]
    if not source.columns or names[0].isdecimal():
        raise DataError(
            "a .bin file does not say what it holds",
            Phrase(
                "if it is rows of float32, name all their values, as in {} for KITTI",
                Option("columns", "x,y,z,intensity"),
            ),
        )
    count, rest = divmod(len(source.data), len(names) * _FLOAT32.itemsize)
    if rest:
        raise DataError(f"{len(source.data):,} bytes are not whole rows of {len(names)} float32")
    columns = packed_columns(source.data, 0, count, [_FLOAT32] * len(names))
    return clouds_of_columns(source, names, columns, "columns")
