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

_SIZES = 16, 32, 64, 128  # of a neighbourhood, as noise may ask for
_SAMPLES = 1000
_FLAT = 0.1  # the most thickness of a flat patch
_OFF_THE_PLANE = 0.6  # radii: how far a stray lies from the plane of its neighbours
_SPARSE = 2  # times the usual radius, and also times that of most neighbours
_APART = 20  # times the usual radius, and also times that of any one neighbour
_SCATTERED = 4  # times the usual radius, for a patch that is not flat


class Patches(NamedTuple):
    """In the index's order."""

    normals: Array  # either way round; NaN where there is no plane
    radii: Array
    areas: Array  # each point's own share
    curvature: Array
    thickness: Array  # the least variance over the middle one
    roughness: Array  # the point's distance from the plane of the others


def size_for_noise(engine: Engine, index: Index) -> int:
    """The fewest neighbours that mostly lie flat, or else those that lie flattest."""
    sample, thickness = _queries(index, spread(index.rows)), {}
    for k in _SIZES:
        fitted = Nearest(k).shapes(engine, index, [sample], in_full=True)
        thickness[k] = _median(_filled(engine, len(sample.rows), fitted).thickness)
        if thickness[k] < _FLAT:
            return k
    flattest = min(thickness, key=thickness.__getitem__)
    return flattest if 2 * thickness[flattest] < thickness[_SIZES[0]] else _SIZES[0]


def fit_patches(engine: Engine, index: Index, search: Nearest | Ball) -> Patches:
    own = OwnQueries(by_place(index), len(index.rows))
    return _filled(engine, own.rows, search.shapes(engine, index, own, in_full=True))


def widen_dense(engine: Engine, index: Index, patches: Patches) -> None:
    """Where points are so dense that the nearest show only noise, fit to the usual radius."""
    usual = usual_radius(patches.radii)
    is_dense = (patches.radii < usual / 2) & (patches.thickness >= _FLAT)
    if len(dense := namespace(is_dense).flatnonzero(is_dense)):
        wider = Ball(usual).shapes(engine, index, [_queries(index, dense)], in_full=True)
        for whole, part in zip(patches, _filled(engine, len(dense), wider), strict=True):
            put_rows(whole, dense, part)


def usual_radius(radii: Array, percent: float = 50) -> float:
    radii = to_host(radii[spread(radii)])
    return float(np.percentile(radii[radii > 0], percent)) if radii.any() else 0.0


def usual_size(patches: Patches) -> int:
    """The number of points in a patch, within the sizes that are searched for."""
    radii, areas = (to_host(own[spread(own)]) for own in (patches.radii, patches.areas))
    others = math.pi * radii[areas > 0] ** 2 / areas[areas > 0]
    return int(np.clip(round(np.median(others)) + 1 if len(others) else 0, _SIZES[0], _SIZES[-1]))


def are_strays(engine: Engine, index: Index, patches: Patches, k: int) -> Array:
    """Points that lie off their neighbours' plane, far sparser than those, or in a sparse haze."""
    xp, radii, usual = namespace(index.rows), patches.radii, usual_radius(patches.radii)
    is_stray = ~(patches.areas > 0) | (patches.roughness > _OFF_THE_PLANE * radii)
    is_stray |= (radii > _SCATTERED * usual) & (patches.thickness > 2 * _FLAT)
    if len(sparse := xp.flatnonzero((radii > _SPARSE * usual) & ~is_stray)):
        for batch, lists in Nearest(k).in_pieces(
            engine, by_place(index), [_queries(index, sparse)]
        ):
            places, around = sparse[batch.rows], radii[lists.indices.reshape(len(batch.rows), -1)]
            own = radii[places, None]
            is_stray[places] = (2 * (own > _SPARSE * around).sum(axis=1) > lists.longest) | (
                own > _APART * around
            ).any(axis=1) & (own[:, 0] > _APART * usual)
    return is_stray


def _filled(engine: Engine, rows: int, pieces: Iterable[Fitted]) -> Patches:
    patches = Patches(*(engine.empty(shape, np.float32) for shape in [(rows, 3), *[(rows,)] * 5]))
    for queries, (normals, curvature, eigenvalues, roughness), counts in pieces:
        xp, (longest, middle, least) = namespace(normals), eigenvalues.T
        # A disc's variance is a quarter of its squared radius. No patch counts as very narrow.
        squares = 4 * xp.sqrt(longest) * xp.sqrt(xp.maximum(middle, longest / 16))
        areas = np.float32(math.pi) * squares / (xp.asarray(counts, np.float32) - 1).clip(1)
        with np.errstate(invalid="ignore"):
            thickness = xp.where(xp.isnan(curvature), np.float32(1), least / middle)
        parts = normals, xp.sqrt(squares), areas, curvature, thickness, roughness
        for whole, part in zip(patches, parts, strict=True):
            put_rows(whole, queries.rows, part)
    return patches


def spread(items: Array) -> Array:
    """The indices of a sample, evenly spaced."""
    return namespace(items).arange(0, len(items), len(items) // _SAMPLES + 1)


def _queries(index: Index, places: Array) -> Batch:
    return Batch(
        take_rows(index.points, places), namespace(places).arange(len(places), dtype=np.int32)
    )


def _median(values: Array) -> float:
    return float(np.median(to_host(values)))
