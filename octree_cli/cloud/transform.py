"""A 4 by 4 matrix that moves a cloud, and its text file."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.fields import Fields
from octree_cli.cloud.names import NORMALS
from octree_cli.engines.transfer import as_array, to_host
from octree_cli.runtime.arrays import blockwise
from octree_cli.runtime.errors import DataError, StrPath, naming

Matrix = NDArray[np.float64]

_LAST_ROW = 0, 0, 0, 1
_LONGEST_FILE = 1 << 16


def as_matrix(given: Any) -> Matrix:
    """The checked 4 by 4 float64 matrix, from 4 rows of 4 numbers or from the first 3."""
    matrix = to_host(as_array(given))
    if matrix.shape not in ((3, 4), (4, 4)) or matrix.dtype.kind not in "fiu":
        raise DataError(f"a matrix has 4 rows of 4 numbers, not the shape {matrix.shape}")
    if not np.isfinite(matrix).all():
        raise DataError("the matrix has a number that is not finite")
    if not np.allclose(matrix[3:], _LAST_ROW, rtol=0, atol=1e-9):
        advice = ["it seems to be transposed"] * np.allclose(matrix[:, 3], _LAST_ROW)
        raise DataError("the matrix's last row must be 0 0 0 1", *advice)
    if np.linalg.matrix_rank(matrix[:3, :3]) < 3:
        raise DataError("the matrix would flatten the cloud")
    return np.vstack([matrix[:3], _LAST_ROW], dtype=np.float64)


def read_matrix(path: StrPath) -> Matrix:
    """The matrix in a text file. Spaces, commas, semicolons or brackets separate its numbers."""
    with naming(path), Path(path).open(encoding="utf-8-sig", errors="replace") as file:
        text = re.sub(r"(?m)(#|//).*", "", file.read(_LONGEST_FILE))
        words = re.findall(r'[^\s,;\[\]"]+', text)
        try:
            numbers = [float(word) for word in words]
        except ValueError as error:
            raise DataError(f"a matrix has only numbers, in UTF-8: {str(error)[:80]}") from None
        if re.search(r"\d,\d", text) and re.search(r"\d[ \t;]+-?\d", text) and "." not in text:
            raise DataError("the numbers have decimal commas", "write them with points")
        if len(numbers) not in (12, 16):
            raise DataError(
                f"a matrix has 4 rows of 4 numbers, and the file has {len(numbers)} numbers"
            )
        return as_matrix(np.reshape(numbers, (-1, 4)))


def matrix_text(matrix: Matrix) -> str:
    """The matrix with every digit: on a map, a rotation's ninth digit is worth millimetres."""
    return "".join(" ".join(map(repr, row)) + "\n" for row in matrix.tolist())


def transformed(cloud: Cloud, matrix: Matrix) -> Cloud:
    """The cloud moved by the matrix, in float64, with any normals turned too."""
    points = blockwise(lambda own: _times(matrix[:3, :3], own) + matrix[:3, 3], cloud.points)
    moved = cloud.replaced(points=points).with_origin(offsets=(0, 0, 0))
    if not all(name in cloud.fields for name in NORMALS):
        return moved
    normals = np.column_stack([cloud.field(name) for name in NORMALS])
    turned = _times(np.linalg.inv(matrix[:3, :3]).T, normals)
    return moved.with_fields(normal_fields(turned, normals))


def normal_fields(directions: NDArray[Any], old: NDArray[Any]) -> Fields:
    """The fields of normals in new `directions`, with the lengths and the type of the `old`."""
    with np.errstate(invalid="ignore"):
        lengths = np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-300)
        normals = directions * (np.linalg.norm(old, axis=1, keepdims=True) / lengths)
    return dict(zip(NORMALS, normals.T.astype(np.result_type(old, np.float32), "C"), strict=True))


def _times(matrix: NDArray[Any], vectors: NDArray[Any]) -> Matrix:
    """`vectors @ matrix.T`, but rounded alike however the rows are cut into blocks."""
    with np.errstate(invalid="ignore"):
        return np.asarray(sum(vectors[:, axis, None] * matrix[:, axis] for axis in range(3)))
