"""The grid on which LAS stores coordinates: `integer * scale + offset`, in 32 bits."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.fields import Points
from octree_cli.runtime import parallel
from octree_cli.space.bounds import host_bounds

# Points whose bytes stay in the cache. Many threads need more, or they queue for the interpreter.
BLOCK = 1 << (15 if parallel.THREADS < 8 else 17)

_INT32 = np.iinfo(np.int32)
_FEWEST_DECIMALS, _MOST_DECIMALS = 3, 300
_MOST_REFINEMENT = 1000  # a merge divides the finest scale by at most this


def decode(integers: NDArray[Any], scales: Any, offsets: Any, points: Points) -> None:
    """Fill `points` with the coordinates, rounded as laspy rounds them."""
    with np.errstate(over="ignore"):
        for axis in range(3):
            np.add(integers[:, axis] * scales[axis], offsets[axis], out=points[:, axis])


def encode(points: Points, scales: Any, offsets: Any, integers: NDArray[Any]) -> float:
    """Make `integers` stand for `points`, which must fit. Returns the largest rounding error.

    Integers that decode to their coordinate already are left alone, so unmoved points keep their
    bytes even on a grid that is finer than float64.
    """
    error = 0.0
    for axis, (scale, offset) in enumerate(zip(scales, offsets, strict=True)):
        values = points[:, axis].astype(np.float64, copy=False)
        if (differs := integers[:, axis] * scale + offset != values).any():
            steps = np.rint((values - offset) / scale)
            integers[:, axis] = np.where(differs, steps, integers[:, axis])
            error = max(error, _error(values, steps * scale + offset, offset))
    return error


def snapped(points: Points, scales: Any, offsets: Any) -> tuple[Points, float]:
    """The points as they would be read back from a LAS file, and the largest rounding error."""
    result, (low, high, _) = np.empty(points.shape), host_bounds(points)
    grids = list(map(fitted, scales, offsets, low, high, strict=True))

    def snap(block: slice) -> float:
        errors = []
        for axis, (scale, offset) in enumerate(grids):
            values = points[block, axis]
            result[block, axis] = stored = np.rint((values - offset) / scale) * scale + offset
            errors.append(_error(values, stored, offset))
        return max(errors)

    return result, max(parallel.each(snap, parallel.blocks(len(points), BLOCK)), default=0)


def rounding_loss(error: float) -> list[str]:
    lost = f"digits finer than the LAS scale (ordinary rounding, by up to {error:.1g})"
    return [lost] if error else []


def fitted(scale: float, offset: float, low: float, high: float) -> tuple[float, float]:
    """A scale and an offset with which `low` to `high` fits in 32 bits.

    They are the given ones if possible. Otherwise the offset moves by a whole, round number of
    steps, which loses nothing. Only if that is not enough does the scale grow, by powers of ten.
    """

    def fits(offset: float) -> bool:
        steps = ((end - offset) / scale for end in (low, high))
        return all(_INT32.min - 0.49 < step < _INT32.max + 0.49 for step in steps)

    while low <= high and not fits(offset):
        for stride in (scale * 10**9, scale * 10**7, scale):
            strides = (low / 2 + high / 2 - offset) / stride
            if math.isfinite(strides) and fits(moved := offset + _tidy(round(strides) * stride)):
                return scale, moved
        scale = _tidy(10 * scale)
    return scale, offset


def decimals_needed(values: NDArray[Any]) -> int:
    """The fewest decimals, from 3 up, that keep the values to float64's last digit.

    If 32 bits cannot span the values at that many, the result is only some larger number.
    """
    values = values[np.isfinite(values)].astype(np.float64)
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    span, largest = high - low, max(-low, high)
    for decimals in range(_FEWEST_DECIMALS, _MOST_DECIMALS):
        scale = float(f"1e-{decimals}")
        if span > scale * 2**32:
            return decimals
        samples = values[:1000], values  # the first is a quick way to rule out most scales
        with np.errstate(over="ignore"):
            if not any(_error(v, np.rint(v / scale) * scale, largest) for v in samples):
                return decimals
    return _MOST_DECIMALS


def common_scale(scales: Sequence[float], offsets: Sequence[float]) -> float:
    """A scale whose grid, from the first offset, holds the grids of all the files on one axis.

    If there is none of a sensible size, it is the finest of their own.
    """
    if len(set(scales)) == len(set(offsets)) == 1:
        return scales[0]
    shifts = [round(offset - offsets[0], 14 - _digits(offset, offsets[0])) for offset in offsets]
    steps = [Fraction(repr(value)) for value in {*map(_tidy, scales), *shifts}]
    denominator = math.lcm(*(step.denominator for step in steps))
    common = math.gcd(*(int(step * denominator) for step in steps)) / denominator
    finest = min(map(abs, scales))
    return common if common * _MOST_REFINEMENT * 1.001 >= finest else finest


def _digits(*values: float) -> int:
    """How many digits the largest has before the decimal point."""
    return len(str(int(max(map(abs, values)))))


def _tidy(value: float) -> float:
    """Without the noise that binary arithmetic leaves in a decimal's last digits."""
    return float(f"{value:.15g}")


def _error(values: NDArray[Any], stored: NDArray[Any], magnitude: float) -> float:
    """The largest difference; 0 if the rounding of the values, or of `magnitude`, explains it."""
    with np.errstate(invalid="ignore"):
        error = float(np.fmax.reduce(abs(stored - values), initial=0))
    if not error:
        return 0.0
    largest = max(abs(magnitude), float(abs(values[np.isfinite(values)]).max()))
    return error if error > 2 * math.ulp(largest) else 0.0
