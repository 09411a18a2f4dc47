"""NumPy's .npy: rows that start with x, y and z, or records with fields of those names."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli import npy
from octree_cli.errors import DataError
from octree_cli.formats.scan import Scan, scans_of_columns
from octree_cli.formats.source import Source


def read(source: Source) -> Iterator[Scan]:
    with source.stream() as stream:
        header = npy.read_header(stream)
    array = header.view(source.data)
    if surplus := len(source.data) - header.length - array.nbytes:
        raise DataError(f"{surplus:,} bytes follow the array of shape {array.shape}; save just one")
    if names := array.dtype.names:
        fields = [_plain(array.reshape(-1)[name], source) for name in names]
        return scans_of_columns(names, fields, "fields", source.share)
    if array.ndim == 3 and array.shape[2] == 3:  # an organised cloud: an image of points
        array = array.reshape(-1, 3)
    if array.ndim != 2 or array.shape[1] < 3:
        raise DataError(f"the array's shape is {array.shape}, not (n, 3) or wider")
    if array.shape[0] <= 4 and array.shape[1] > 3:
        raise DataError(
            f"an array of shape {array.shape} may have a point in each row or in each column; "
            "save it with shape (n, 3)"
        )
    numbered = [*"xyz", *(f"column_{number}" for number in range(4, array.shape[1] + 1))]
    return scans_of_columns(numbered, list(array.T), "columns", source.share)


def _plain(values: NDArray[Any], source: Source) -> NDArray[Any]:
    if values.dtype.kind == "S" and source.with_fields:
        return np.strings.decode(values, "utf-8", "surrogateescape")
    return values
