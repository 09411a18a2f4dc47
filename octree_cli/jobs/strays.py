"""Stray points: a few rows far from the rest, such as 0,0,0 in a map or a height of -9999.

One of them can outweigh a whole cloud in a mean or a standard deviation. Ordinary outliers, and the
thin far returns of a tripod scan, are not strays: they are part of the statistics.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from octree_cli.engines.transfer import to_host
from octree_cli.jobs.pieces import Piece, Pieces
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.indexing import run_offsets
from octree_cli.space.bounds import is_inside
from octree_cli.tree.pooling import Pooling

SPACING = "spacing"  # a value that pieces may have: each point's distance to its neighbours

Box = NDArray[np.float64]  # a low and a high corner

_SAMPLES = 1000
_GOLDEN = np.uint32(0x9E3779B1)  # its multiples are spread evenly, and in step with no scanner
_MOST_WIDTHS, _MOST_SPACINGS = 5, 2000
_OVER_SPARSEST = 4  # a gap must also be this many times the greatest spacing on its near side
_MOST_CLOSE_TOGETHER = 100  # more points than this, if they are not sparse, are a site of their own
_SPARSE = 4  # times the typical spacing


class _Scales(NamedTuple):
    core: Box
    width: float  # of the core
    widest: float  # any wider gap is wide
    typical: float  # spacing

    @property
    def least_gap(self) -> float:
        """No lesser gap is wide. Points up to half of it outside the core are not looked at."""
        return min(self.width, self.widest)


class _Runs(NamedTuple):
    """Groups of far points on one side, between gaps, by how far they lie beyond the core."""

    first: Array
    last: Array
    points: Array
    sparse: Array  # how many of them are
    spacing: Array  # the greatest


def ordinary_box(pieces: Pieces) -> Box | None:
    """A box that holds all points but those beyond a wide, empty gap along some axis, if any are.

    A gap is wide if it is _MOST_WIDTHS times as wide as the cloud before it, or just as wide where
    no other point lies that far out. If the pieces have a SPACING, _MOST_SPACINGS typical ones make
    a wide gap too, however large the cloud is.
    """
    low, high, count = pieces.bounds
    samples = np.concatenate(pieces.each(partial(_sample, _SAMPLES / count)), dtype=np.float64)
    if not len(ordered := np.sort(samples, axis=0)):
        return None
    trimmed = max(len(ordered) // 50, min(len(ordered) // 10, 5))
    core, typical = ordered[[trimmed, -1 - trimmed], :3], float(ordered[len(ordered) // 2, 3])
    scales = _Scales(core, np.ptp(core, axis=0).max(), _MOST_SPACINGS * typical or np.inf, typical)
    if not 0 < scales.least_gap < max(*(core[0] - low), *(high - core[1])):
        return None
    # A stray that is found on one side may have hidden a gap on another.
    box = None
    while (smaller := _without_strays(pieces, scales, box)) is not None:
        box = smaller
    return box


def _sample(share: float, piece: Piece) -> NDArray[np.float64]:
    """x, y, z and the spacing of a share of the rows: the same ones, however they are divided."""
    turns = piece.rows.astype(np.uint32) * _GOLDEN
    places = namespace(turns).flatnonzero(turns <= int(min(share, 1) * (2**32 - 1)))
    spacings = piece.values[SPACING][places] if piece.values else np.full(len(places), np.inf)
    return np.column_stack([to_host(piece.points.take(places, axis=0)), to_host(spacings)])


def _without_strays(pieces: Pieces, scales: _Scales, box: Box | None) -> Box | None:
    """A smaller box, if there are strays in this one."""
    found = pieces.each(partial(_far_runs, scales, box))
    sparsest = max(spacing for spacing, _ in found)
    sides = [_joined(own, scales.least_gap) for own in zip(*(s for _, s in found), strict=True)]
    starts = np.unique(np.concatenate([runs.first for runs in sides]))
    if not len(starts := starts[starts > 1.5 * scales.least_gap]):
        return None
    about_as_far = np.sum(pieces.each(partial(_count_as_far, scales, box, starts)), axis=0)

    smaller, is_cut = np.full((2, 3), [[-np.inf], [np.inf]]) if box is None else box.copy(), False
    for side, runs in enumerate(sides):
        as_far = about_as_far[starts.searchsorted(runs.first)]
        if (cut := _first_wide_gap(runs, as_far, sparsest, scales)) is not None:
            smaller.flat[side], is_cut = scales.core.flat[side] + (cut if side > 2 else -cut), True
    return smaller if is_cut else None


def _beyond(scales: _Scales, box: Box | None, piece: Piece) -> tuple[Array, Array, Array]:
    """Which points are near; the far ones in the box; and how far those lie beyond each side."""
    xp, margin = namespace(piece.points), scales.least_gap / 2 * np.array([[-1], [1]])
    is_near = is_inside(piece.points, scales.core + margin)
    far = xp.flatnonzero(~is_near)
    far = far if box is None else far[is_inside(piece.points[far], box)]
    points, (low, high) = piece.points[far].astype(np.float64), xp.asarray(scales.core)
    return is_near, far, xp.concatenate([(low - points).T, (points - high).T])


def _far_runs(scales: _Scales, box: Box | None, piece: Piece) -> tuple[float, list[_Runs]]:
    """The greatest spacing of the near points, and the runs on each side."""
    xp, (is_near, far, sides) = namespace(piece.points), _beyond(scales, box, piece)
    spacings = piece.values[SPACING][far] if piece.values else xp.zeros(len(far))
    sparsest = float(xp.where(is_near, piece.values[SPACING], 0).max()) if piece.values else 0.0
    side, own = xp.nonzero(sides > scales.least_gap / 2)
    if not len(own):
        return sparsest, [_Runs(*np.zeros((5, 0)))] * len(sides)
    # All sides at once, and on the device, since a tripod scan has many far points.
    order = xp.argsort(beyond := sides[side, own])
    order = order[xp.argsort(side[order].astype(np.uint8), kind="stable")]
    side, beyond, spacings = side[order], beyond[order], spacings[own[order]]
    edges = run_offsets((xp.diff(side) != 0) | (xp.diff(beyond) > scales.least_gap))
    firsts, points = edges[:-1], xp.diff(edges)
    sparse = xp.diff(xp.pad((spacings > _SPARSE * scales.typical).cumsum(), (1, 0))[edges])
    greatest = Pooling(firsts, points, xp.arange(len(side), dtype=np.int32)).apply(spacings, "max")
    columns = side[firsts], beyond[firsts], beyond[edges[1:] - 1], points, sparse, greatest
    runs = to_host(xp.stack(columns))
    return sparsest, [_Runs(*runs[1:, runs[0] == number]) for number in range(len(sides))]


def _joined(of_pieces: tuple[_Runs, ...], gap: float) -> _Runs:
    """The runs of the whole: those that no `gap` parts become one."""
    columns = np.hstack(of_pieces)
    runs = _Runs(*columns[:, np.argsort(columns[0])])
    reached = np.maximum.accumulate(np.append(-np.inf, runs.last))
    opens = np.flatnonzero(runs.first - reached[:-1] > gap)
    last, spacing = (np.maximum.reduceat(own, opens) for own in (runs.last, runs.spacing))
    points, sparse = (np.add.reduceat(own, opens) for own in (runs.points, runs.sparse))
    return _Runs(runs.first[opens], last, points, sparse, spacing)


def _count_as_far(scales: _Scales, box: Box | None, distances: Array, piece: Piece) -> Array:
    """How many far points lie between half and twice each distance beyond any side."""
    xp, (_, _, sides) = namespace(piece.points), _beyond(scales, box, piece)
    if not sides.size:
        return np.zeros(len(distances), np.int64)
    ends = xp.asarray(np.array([distances / 2, 2 * distances]))
    return np.diff(to_host(xp.sort(sides.max(axis=0)).searchsorted(ends)), axis=0)[0]


def _first_wide_gap(runs: _Runs, as_far: Array, sparsest: float, scales: _Scales) -> float | None:
    """How far beyond the core its middle lies, if strays follow it."""
    before = np.append(scales.least_gap / 2, runs.last)[:-1]
    points, sparse = (own[::-1].cumsum()[::-1] for own in (runs.points, runs.sparse))
    widths = np.where(as_far > points, _MOST_WIDTHS, 1)
    wide = np.minimum(widths * (scales.width + before), scales.widest)
    spacings = np.maximum.accumulate(np.append(sparsest, runs.spacing))[:-1]
    is_wide = runs.first - before > np.maximum(wide, _OVER_SPARSEST * spacings)
    gaps = np.flatnonzero(is_wide & ((points <= _MOST_CLOSE_TOGETHER) | (2 * sparse > points)))
    return float(before[gaps[0]] + runs.first[gaps[0]]) / 2 if len(gaps) else None
