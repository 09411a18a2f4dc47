"""The cube of a build. If there is none, or points lie outside it, the error says which."""

import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from octree_cli.engines.transfer import to_host
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.errors import DataError
from octree_cli.runtime.limits import MAX_DEPTH
from octree_cli.space.bounds import Bounds, joined_bounds
from octree_cli.space.morton import Cube
from octree_cli.tree.options import Options

_SAMPLES, _MOST_NAMED = 64, 5
_MOST_STRAYS = 0.1  # of the points


class Piece(NamedTuple):
    """Consecutive rows of the input, of which some are finite."""

    first_row: int
    bounds: Bounds
    points: Callable[[], Array]


def cube_for(pieces: Sequence[Piece], options: Options, dtype: DTypeLike) -> Cube:
    low, high, finite = (
        pieces[0].bounds if len(pieces) == 1 else joined_bounds([p.bounds for p in pieces])
    )
    if options.cube:
        if not options.cube.contains(np.array([low, high])).all():
            outside = _count_outside(pieces, options.cube)
            raise DataError(
                f"{outside:,} of {finite:,} points lie outside the cube",
                f"the points reach from {tuple(low)} to {tuple(high)}",
            )
        return options.cube
    cell_size = options.cell_size
    try:
        return Cube.of_cells(low, high, cell_size, dtype) if cell_size else Cube.around(low, high)
    except DataError as error:
        widest = min((cell_size or np.inf) * (2**MAX_DEPTH - 2), sys.float_info.max)
        count, named = _rows_beyond(pieces, _median(pieces), widest / 2)
        if not 0 < count <= max(1, _MOST_STRAYS * finite):
            raise
        listed = ", ".join(f"row {row} at {tuple(point)}" for row, point in named)
        more = f" and {count - len(named):,} more" * (count > len(named))
        raise DataError(
            error.cause,
            f"far from the rest, counting from 0: {listed}{more}",
            "remove those first, as denoise does",
        ) from None


def _count_outside(pieces: Sequence[Piece], cube: Cube) -> int:
    count = 0
    for piece in pieces:
        if not cube.contains(np.array(piece.bounds[:2])).all():
            count += piece.bounds.finite - int(cube.contains(to_host(piece.points())).sum())
    return count


def _median(pieces: Sequence[Piece]) -> Array:
    """Of a sample in which each piece has a share by its size."""
    step, samples = sum(piece.bounds.finite for piece in pieces) // _SAMPLES + 1, []
    before = 0
    for piece in pieces:
        if (first := -before % step) < piece.bounds.finite:
            points = piece.points()
            samples.append(to_host(points[_finite_rows(points)[first::step]]))
        before += piece.bounds.finite
    return np.quantile(np.concatenate(samples).astype(np.float64), 0.5, axis=0, method="lower")


def _rows_beyond(
    pieces: Sequence[Piece], centre: Array, reach: float
) -> tuple[int, list[tuple[int, list[float]]]]:
    """How many points lie outside a cube around `centre`, and the first few with their rows."""
    count, named = 0, list[tuple[int, list[float]]]()
    with np.errstate(over="ignore"):
        low, high = centre - reach, centre + reach
    for piece in pieces:
        if (low <= piece.bounds.low).all() and (piece.bounds.high <= high).all():
            continue
        points = to_host(piece.points())
        rows = np.intersect1d(
            _finite_rows(points), np.flatnonzero(((points < low) | (points > high)).any(axis=1))
        )
        count += len(rows)
        first = rows[: _MOST_NAMED - len(named)]
        named += zip((piece.first_row + first).tolist(), points[first].tolist(), strict=True)
    return count, named


def _finite_rows(points: Array) -> Array:
    xp = namespace(points)
    return xp.flatnonzero(xp.isfinite(points).all(axis=1))
