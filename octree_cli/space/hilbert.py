"""The table that turns a Morton key into a Hilbert key, after Hamilton (2006).

Morton order jumps at every split plane, and this curve never does. Searches use it; trees do not.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

STEP_BITS = 9  # three levels at a time

# For each of a cell's eight children along the curve: its octant, the corner at which the curve
# enters it, and the axis along which the curve crosses it, all for a cell in its base orientation.
_GRAY_CODE = (0, 1, 3, 2, 6, 7, 5, 4)
_ENTRY = (0, 0, 0, 3, 3, 6, 6, 5)
_AXIS = (0, 1, 1, 2, 2, 1, 1, 0)


@cache
def table() -> NDArray[np.uint16]:
    """Entry `state << 9 | morton bits` is `next state << 9 | hilbert bits`. The root's is 0."""
    state, morton = np.divmod(np.arange(12 << STEP_BITS), 1 << STEP_BITS)
    axis, corner = state % 3, np.array([0, 3, 5, 6])[state // 3]  # the only corners of entry
    hilbert = np.zeros_like(morton)
    for shift in (6, 3, 0):
        child = np.argsort(_GRAY_CODE)[_rotated((morton >> shift & 7) ^ corner, 2 - axis)]
        corner = corner ^ _rotated(np.take(_ENTRY, child), axis + 1)
        axis = (axis + np.take(_AXIS, child) + 1) % 3
        hilbert = hilbert << 3 | child
    return np.asarray((corner // 2 * 3 + axis) << STEP_BITS | hilbert, np.uint16)


def _rotated(bits: NDArray[np.int64], left: NDArray[np.int64]) -> NDArray[np.int64]:
    return (bits << left | bits >> 3 - left) & 7
