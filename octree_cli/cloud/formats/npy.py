"""NumPy's .npy: rows that start with x, y and z, or records with fields of those names."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.formats.source import Source, clouds_of_columns
from octree_cli.runtime import npy
from octree_cli.runtime.errors import DataError
from octree_cli.runtime.limits import require_few_fields

_USUAL_COLUMNS = 16


def read(source: Source) -> Iterator[Cloud]:
    with source.stream() as stream:
        header = npy.read_header(stream)
    array = header.view(source.data)
    if surplus := len(source.data) - header.length - array.nbytes:
        raise DataError(f"{surplus:,} bytes follow the array of shape {array.shape}; save just one")
    if names := array.dtype.names:
        fields = [_decoded(array.reshape(-1)[name], source) for name in names]
        return clouds_of_columns(source, names, fields, "fields")
    if array.ndim == 3 and array.shape[2] == 3:  # an organised cloud: an image of points
        array = array.reshape(-1, 3)
    if array.ndim != 2 or array.shape[1] < 3:
        raise DataError(f"the array's shape is {array.shape}, not (n, 3) or wider")
    rows, columns = array.shape
    if columns > (3 if rows <= 4 else max(rows, _USUAL_COLUMNS)):
        raise DataError(
            f"an array of shape {array.shape} may have a point in each row or in each column; "
            "save it with shape (n, 3), or as records with fields x, y and z"
        )
    require_few_fields(columns)
    numbered = [*"xyz", *(f"column_{number}" for number in range(4, columns + 1))]
    return clouds_of_columns(source, numbered, list(array.T), "columns")


def _decoded(values: NDArray[Any], source: Source) -> NDArray[Any]:
    if values.dtype.kind == "S" and source.with_fields:
        return np.strings.decode(values, "utf-8", "surrogateescape")
    return values
