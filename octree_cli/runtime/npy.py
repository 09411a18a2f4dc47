"""The .npy layout, which clouds and the members of a tree file share."""

import io
import math
from tokenize import TokenError
from typing import IO, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from octree_cli.runtime.errors import DataError

_LONGEST_HEADER = 1 << 14


class Header(NamedTuple):
    shape: tuple[int, ...]
    order: Literal["C", "F"]
    dtype: np.dtype[Any]
    length: int

    def view(self, data: Any) -> NDArray[Any]:
        """The array in `data`, the bytes of the whole .npy, without a copy."""
        self.check_size(len(data))
        return np.ndarray(self.shape, self.dtype, data, self.length, order=self.order)

    def check_size(self, size: int) -> None:
        declared, held = math.prod(self.shape) * self.dtype.itemsize, size - self.length
        if held < declared:
            raise DataError(
                f"cut short: the header declares shape {self.shape}, which is {declared:,} bytes, "
                f"and the file holds {held:,}"
            )


def read_header(stream: IO[bytes]) -> Header:
    stream = io.BytesIO(stream.read(_LONGEST_HEADER))  # NumPy would read any declared length
    try:
        short = np.lib.format.read_magic(stream) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if short else np.lib.format.read_array_header_2_0
        shape, fortran_order, dtype = read(stream)
    except (ValueError, SyntaxError, TypeError, TokenError) as error:
        raise DataError(f"damaged .npy header ({error})") from None
    if dtype.hasobject:
        raise DataError("the array holds pickled Python objects, which are never loaded")
    if min(shape, default=0) < 0:
        raise DataError(f"damaged .npy header (shape {shape})")
    return Header(shape, "F" if fortran_order else "C", dtype, stream.tell())
