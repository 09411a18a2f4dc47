"""The patch of surface around each point: its normal, its size, and whether there is one at all."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from octree_cli.engines.base import Engine
from octree_cli.engines.searching import Batch, Index
from octree_cli.engines.transfer import to_host
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.indexing import put_rows, take_rows
from octree_cli.search.kinds import Ball, Fitted, Nearest, by_place
from octree_cli.search.queries import OwnQueries

PATCH_POINTS = 16

_WIDER = 2 ** (np.arange(1, 7) / 2)  # times the usual radius, as noise may ask for
_LARGEST = 1e36  # squared radius that leaves room for its area in float32
_SAMPLES = 1000
_SCALE = np.float32(0.52)  # radii
_FLAT = 0.1  # the most thickness of a flat patch
_SMOOTH = 0.05  # radii: with less noise than this, a patch that is not flat shows the shape
_OFF_THE_PLANE = 0.6  # radii: how far a stray lies from the plane of its neighbours
_SPARSE = 2  # times the usual radius, and also times that of most neighbours
_APART = 20  # times the usual radius, and also times that of any one neighbour
_SCATTERED = 4  # times the usual radius, for a patch that is not flat


class Patches(NamedTuple):
    """The plane fitted around each point, in the index's order."""

    normals: Array  # either way round; NaN where there is no plane
    radii: Array
    counts: Array  # of points, as float32
    curvature: Array
    thickness: Array  # the least variance over the middle one
    roughness: Array  # the point's distance from the plane of the others

    @property
    def areas(self) -> Array:
        """The area of surface that each point stands for."""
        return np.float32(math.pi) * self.radii**2 / (self.counts - 1).clip(1)

    @property
    def scales(self) -> Array:
        """The finest cell size at which each normal counts in full: about the points' spacing.

        It grows less than a widened patch does, since the noise of many points averages out.
        """
        xp = namespace(self.radii)
        return _SCALE * self.radii * xp.sqrt(xp.sqrt(xp.sqrt(PATCH_POINTS / self.counts)))

    def trust(self, half_at: np.float32) -> Array:
        """A weight for each normal: 1 in a flat patch, and a half at the thickness `half_at`."""
        return 1 / (1 + (self.thickness / half_at) ** 2)

    def take(self, places: Array) -> Patches:
        return Patches(*(take_rows(array, places) for array in self))


def fit_patches(engine: Engine, index: Index, search: Nearest | Ball) -> Patches:
    own = OwnQueries(by_place(index), len(index.rows))
    return _collected(engine, own.rows, search.shapes(engine, index, own, in_full=True))


def widen_for_noise(engine: Engine, index: Index, patches: Patches, normals: Array | None) -> None:
    """Where points are so dense that the nearest show mostly noise, fit to a ball instead.

    The two faces of a thin plate look like noise too, unless given `normals` tell them apart.
    """
    usual = usual_radius(patches.radii)
    is_smooth = normals is not None and usual_noise(index.points, normals, patches.radii) < _SMOOTH
    if not is_smooth and (radius := _flattening_radius(engine, index, patches, usual)):
        is_dense = patches.radii < radius
    else:
        radius, is_dense = usual, (patches.radii < usual / 2) & (patches.thickness >= _FLAT)
    if len(dense := namespace(is_dense).flatnonzero(is_dense)):
        for whole, part in zip(patches, _in_balls(engine, index, dense, radius), strict=True):
            put_rows(whole, dense, part)


def usual_radius(radii: Array, percent: float = 50) -> float:
    """A percentile of the positive radii in a sample, or 0 if there are none."""
    radii = to_host(radii[spread(radii)])
    return float(np.percentile(radii[radii > 0], percent)) if radii.any() else 0.0


def usual_noise(points: Array, normals: Array, units: Array) -> float:
    """About the standard deviation from the surface, in `units`, of points in curve order.

    A chord of a smooth surface is perpendicular to the mean of its ends' normals, however it bends.
    """
    ones = spread(points[1:])
    chords, sums = points[ones + 1] - points[ones], normals[ones + 1] + normals[ones]
    steps = np.abs((to_host(chords) * to_host(sums)).sum(axis=1)) / 2
    with np.errstate(invalid="ignore", divide="ignore"):
        return median(steps / to_host(units[ones])) if len(steps) else 0.0


def are_strays(engine: Engine, index: Index, patches: Patches) -> Array:
    """Whether each point is off its neighbours' plane, far sparser than they, or in a sparse haze.

    The edge of a sparse surface beside a dense one would pass for strays too. It is kept because
    the points of that surface count it among their nearest.
    """
    xp, radii, usual = namespace(index.rows), patches.radii, usual_radius(patches.radii)
    is_stray = patches.roughness > _OFF_THE_PLANE * radii
    is_stray |= (radii > _SCATTERED * usual) & (patches.thickness > 2 * _FLAT)
    is_counted = xp.zeros_like(is_stray)
    if len(sparse := xp.flatnonzero((radii > _SPARSE * usual) & ~is_stray)):
        queries = [_queries(index, sparse)]
        for batch, lists in Nearest(PATCH_POINTS).in_pieces(engine, by_place(index), queries):
            places, nearest = sparse[batch.rows], lists.indices.reshape(len(batch.rows), -1)
            own, around = radii[places], radii.take(nearest)
            is_sparser = 2 * (own[:, None] > _SPARSE * around).sum(axis=1) > lists.longest
            is_apart = own > _APART * around.min(axis=1).clip(usual)
            is_stray[places] = is_flagged = is_sparser | is_apart
            is_counted[nearest[~is_flagged & (patches.thickness[places] < _FLAT)]] = True
    return (is_stray & ~is_counted) | ~(radii > 0)


def _flattening_radius(
    engine: Engine, index: Index, patches: Patches, usual: float
) -> float | None:
    """The least radius at which most patches are flat. None if they are already, or never."""
    sample = spread(index.rows)
    if median(patches.thickness[sample]) < _FLAT:
        return None
    for radius in (usual * _WIDER).tolist():
        if median(_in_balls(engine, index, sample, radius).thickness) < _FLAT:
            return float(radius)
    return None


def _in_balls(engine: Engine, index: Index, places: Array, radius: float) -> Patches:
    fitted = Ball(radius).shapes(engine, index, [_queries(index, places)], in_full=True)
    return _collected(engine, len(places), fitted)


def _collected(engine: Engine, rows: int, pieces: Iterable[Fitted]) -> Patches:
    """The patches of `rows` queries, from the batches of their fitted shapes."""
    patches = Patches(*(engine.empty(shape, np.float32) for shape in [(rows, 3), *[(rows,)] * 5]))
    for queries, (normals, curvature, eigenvalues, roughness), counts in pieces:
        xp = namespace(normals)
        longest, middle, least = eigenvalues.T
        # A disc's variance is a quarter of its squared radius. No patch counts as very narrow.
        with np.errstate(over="ignore", invalid="ignore"):
            squares = 4 * xp.sqrt(longest) * xp.sqrt(xp.maximum(middle, longest / 16))
            thickness = least / middle
        squares[~(squares < _LARGEST)] = 0
        thickness[xp.isnan(thickness + curvature)] = 1
        counts = xp.zeros_like(squares) + xp.asarray(counts, np.float32)
        parts = normals, xp.sqrt(squares), counts, curvature, thickness, roughness
        if queries.first_place == 0 and len(normals) == rows:  # all of them, in order
            patches = Patches(*parts)
            continue
        for whole, part in zip(patches, parts, strict=True):
            put_rows(whole, queries.rows, part)
    return patches


def spread(items: Array) -> Array:
    """The indices of a sample of up to 1,000 items, at a fixed step, for rough statistics."""
    return namespace(items).arange(0, len(items), len(items) // _SAMPLES + 1)


def _queries(index: Index, places: Array) -> Batch:
    rows = namespace(places).arange(len(places), dtype=np.int32)
    return Batch(take_rows(index.points, places), rows)


def median(values: Array) -> float:
    return float(np.median(to_host(values)))
