"""Exact percentiles of values that lie in pieces, in memory that does not grow with their number.

Numbers that are not negative order like their bits. So each round counts the values by 16 more
bits, among those that share the bits that are known.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from octree_cli.jobs.pieces import Piece, Pieces

_DIGIT = 16


def percentiles(pieces: Pieces, name: str, percents: Sequence[float]) -> list[float]:
    """The percentiles of the values `name`, which are not negative, interpolated as in NumPy."""
    positions = np.array(percents) / 100 * (pieces.bounds.finite - 1)
    ranks = np.concatenate([np.floor(positions), np.ceil(positions)]).astype(np.int64)
    known = np.zeros(len(ranks), np.int64)
    for shift in range(64 - _DIGIT, -1, -_DIGIT):
        counts = np.zeros((len(ranks), 1 << _DIGIT), np.int64)
        for found in pieces.each(partial(_count_digits, name, known, shift)):
            for row, (digits, own) in zip(counts, found, strict=True):
                row[digits] += own
        below = counts.cumsum(axis=1) - counts
        digits = (below <= ranks[:, None]).sum(axis=1) - 1
        known, ranks = known << _DIGIT | digits, ranks - below[np.arange(len(ranks)), digits]
    low, high = known.view(np.float64).reshape(2, -1)
    return list(map(float, low + (high - low) * (positions % 1)))


def _count_digits(
    name: str, known: NDArray[np.int64], shift: int, piece: Piece
) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """For each of the `known` prefixes: the digits that follow it, and how often each does."""
    bits, found = piece.values[name].astype(np.float64).view(np.int64) >> shift, {}
    for start in set(known.tolist()):
        counts = np.bincount(bits[bits >> _DIGIT == start] & (1 << _DIGIT) - 1)
        found[start] = np.flatnonzero(counts), counts[counts > 0]
    return [found[start] for start in known.tolist()]
