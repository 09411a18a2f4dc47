"""Stray points: a few rows far from the rest, such as 0,0,0 in a map or a height of -9999.

One of them can outweigh a whole cloud in a mean or a standard deviation. Ordinary outliers, and the
thin far returns of a tripod scan, are not strays: they are part of the statistics.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from octree_cli.engines.searching import Index
from octree_cli.engines.transfer import to_host
from octree_cli.runtime.arrays import Array, namespace

_SAMPLES = 500
_MOST_WIDTHS, _MOST_SPACINGS = 5, 2000
_OVER_SPARSEST = 4  # a gap must also be this many times the greatest spacing on its near side
_MOST_CLOSE_TOGETHER = 100  # more points than this, if they are not sparse, are a site of their own
_SPARSE = 4  # times the typical spacing


class _Scales(NamedTuple):
    width: float  # of the cloud's core
    widest: float  # any wider gap is wide
    start: float  # points up to this far outside the core are not looked at
    typical: float  # spacing
    sparsest: float  # the greatest spacing of the points that are not looked at


def stray_places(index: Index, spacings: Callable[[Array | slice], Array] | None = None) -> Array:
    """The places of the points that lie beyond a wide, empty gap along some axis.

    A gap is wide if it is _MOST_WIDTHS times as wide as the cloud before it, or just as wide where
    no other point lies that far out. `spacings` gives some points' distances to their neighbours.
    With those, _MOST_SPACINGS typical ones make a wide gap too, however large the cloud is.
    """
    points, xp = index.points, namespace(index.points)
    sample = slice(None, None, len(points) // _SAMPLES + 1)
    ordered = np.sort(to_host(points[sample].copy()), axis=0).astype(np.float64)
    trimmed = max(len(ordered) // 50, min(len(ordered) // 10, 5))
    low, high = ordered[[trimmed, -1 - trimmed]]  # the core of the cloud
    typical = float(np.sort(to_host(spacings(sample)))[len(ordered) // 2]) if spacings else np.inf
    width, widest = (high - low).max(), _MOST_SPACINGS * typical or np.inf
    least_gap, boxes = min(width, widest), to_host(index.boxes[0])  # of the root's children
    if not 0 < least_gap < max((low - boxes[:3].T).max(), (boxes[3:].T - high).max()):
        return xp.zeros(0, np.int64)

    is_far = xp.zeros(len(points), np.bool_)
    for column, start, stop in zip(points.T, low, high, strict=True):
        is_far |= (column < start - least_gap / 2) | (column > stop + least_gap / 2)
    far = xp.flatnonzero(is_far)
    outer = points[far].astype(np.float64)
    outside = xp.pad(outer - outer.clip(xp.asarray(low), xp.asarray(high)), ((0, 1), (0, 0)))
    if not any(xp.diff(xp.sort(column)).max() > least_gap for column in outside.T):
        return far[:0]  # as in any long, narrow survey
    outer = to_host(outer)
    own = to_host(spacings(far)) if spacings else np.zeros(len(far))
    sparsest = float(spacings(~is_far).max()) if spacings else 0.0
    scales = _Scales(width, widest, least_gap / 2, typical, sparsest)
    sides = np.hstack([low - outer, outer - high]).T

    # A stray that is found on one side may have hidden a gap on another.
    is_stray = np.zeros(len(far), np.bool_)
    while len(left := np.flatnonzero(~is_stray)):
        farthest = np.sort(sides[:, left].max(axis=0))
        found = np.concatenate([_past_a_gap(s[left], own[left], farthest, scales) for s in sides])
        if not len(found):
            break
        is_stray[left[found]] = True
    return far[xp.asarray(is_stray)]


def _past_a_gap(beyond: Array, spacings: Array, farthest: Array, scales: _Scales) -> Array:
    """The strays on one side, from how far each far point lies `beyond` it.

    `farthest` has, in order, how far each lies beyond any side.
    """
    order = np.flatnonzero(beyond > scales.start)
    order = order[np.argsort(beyond[order])]
    after = beyond[order]
    before = np.append(scales.start, after[:-1])
    about_as_far = np.diff(farthest.searchsorted([after / 2, 2 * after]), axis=0)[0]
    widths = np.where(about_as_far > np.arange(len(after), 0, -1), _MOST_WIDTHS, 1)
    sparsest = np.maximum.accumulate(np.append(scales.sparsest, spacings[order[:-1]]))
    wide = np.minimum(widths * (scales.width + before), scales.widest)
    for first in np.flatnonzero(after - before > np.maximum(wide, _OVER_SPARSEST * sparsest)):
        group = order[first:]
        is_few = len(group) <= _MOST_CLOSE_TOGETHER
        if is_few or np.median(spacings[group]) > _SPARSE * scales.typical:
            return group
    return order[:0]
