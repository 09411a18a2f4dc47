"""Consistent normals, by joining groups of points as in Jakob et al. (2019).

Each pair of neighbours votes on whether their normals agree. In each round, every group joins the
one with which its summed votes are most decided, and turns over if they are against. So, unlike in
a spanning tree, no single bad pair turns a region over. Votes are integers, whose sums are exact.
"""

import math

import numpy as np

from octree_cli.engines.base import Engine
from octree_cli.engines.orienting import FULL_VOTE, Links, Voters
from octree_cli.engines.searching import FOREIGN, Batch, Index
from octree_cli.engines.transfer import to_host
from octree_cli.runtime.arrays import Array, by_blocks, namespace
from octree_cli.runtime.errors import TooLargeError
from octree_cli.runtime.indexing import run_offsets, take_rows
from octree_cli.runtime.limits import MAX_INDEX
from octree_cli.search.index import make_index
from octree_cli.search.kinds import Nearest, by_place
from octree_cli.space.vectors import row_dots
from octree_cli.surface.patches import PATCH_POINTS, Patches, median, spread
from octree_cli.tree.pooling import Pooling

_VOTERS = 10  # for each point
_NOISE = np.float32(1 / 3)  # radii
# A thick patch may be two surfaces that touch. At this thickness it is trusted by half, unless most
# are nearly as thick.
_THICK = 0.3
_FULL_SHARE = 1 << 20  # in fixed point, of the share of points that are kept as voters
# Groups of n points that truly meet have many times the root of n votes. A stray point between two
# objects gives them only a few.
_LEAST_VOTES = 0.1 * FULL_VOTE
_OPEN = 0.1  # the least share of an open part's area that shows from above
_BYTES_PER_POINT = 40 * _VOTERS


def consistent_normals(
    engine: Engine, index: Index, patches: Patches, is_stray: Array, up: Array
) -> Array:
    """The patches' normals. Each connected part faces outward, or `up` if it is open."""
    xp, points = namespace(is_stray), len(is_stray)
    if points > MAX_INDEX // 2:
        raise TooLargeError(f"consistent normals take at most {MAX_INDEX // 2:,} points")
    engine.reserve(points * _BYTES_PER_POINT)
    links = _links(engine, index, patches)
    marks, sizes = xp.arange(0, 2 * points, 2, dtype=np.int32), xp.ones(points, np.int32)
    count, before = len(links.votes), math.inf
    while 0 < count < before:
        before = count
        joined = engine.orientation.join_groups(links, sizes, _LEAST_VOTES, marks)
        links, count = engine.orientation.merge_links(links, count, joined)
    del links

    normals = flipped(patches.normals, marks & 1)
    areas = xp.where(is_stray | xp.isnan(patches.curvature), np.float32(0), patches.areas)
    return flipped(normals, _face_inward(index.points, normals, areas, marks >> 1, up))


def flipped(normals: Array, which: Array) -> Array:
    """The normals, reversed where `which` is true."""
    result = normals * namespace(normals).where(which, np.float32(-1), np.float32(1))[:, None]
    result += 0  # which leaves no -0.0 to be printed
    return result


def _links(engine: Engine, index: Index, patches: Patches) -> Links:
    """The links from each point to some neighbours, with their votes on agreeing normals.

    Where patches were widened for noise, the voters are thinned first, so that they cover a patch.
    """
    xp, index = namespace(index.rows), by_place(index)
    thick = np.float32(max(_THICK, 4 * median(patches.thickness[spread(index.rows)])))
    noise = (_NOISE * patches.radii) ** 2
    voters = Voters(index.points, patches.normals, noise, patches.trust(thick))
    queries, among = Batch(index.points, index.rows, first_place=0), index
    if patches.counts.max() > 2 * PATCH_POINTS:
        shares = (_FULL_SHARE * PATCH_POINTS / patches.counts.clip(PATCH_POINTS)).astype(np.int64)
        places = xp.flatnonzero((shares.cumsum() - 1) % _FULL_SHARE < shares).astype(np.int32)
        queries = queries._replace(first_place=FOREIGN)
        among = make_index(engine, take_rows(index.points, places), places)

    search = Nearest(PATCH_POINTS - 1, exclude_self=among is index)
    each, first = min(_VOTERS, len(among.rows) - search.exclude_self), 0
    count = each * len(index.rows)
    links = Links(engine.empty((count, 2), np.int32), engine.empty((count,), np.int64))
    for batch, lists in search.in_pieces(engine, among, [queries] if each else []):
        stop = first + each * len(batch.rows)
        of_batch = Links(*(array[first:stop] for array in links))
        nearest = lists.indices.reshape(len(batch.rows), -1)
        engine.orientation.vote(voters, batch.rows, nearest, of_batch)
        first = stop
    return links


def _face_inward(points: Array, normals: Array, areas: Array, parts: Array, up: Array) -> Array:
    """For each point, whether the normals of its part face inward, or down if the part is open."""
    xp = namespace(points)

    def moments(block: slice) -> Array:
        """The area, and weighted by it: position, normal, their product, and squared position."""
        at = points[block].astype(np.float64) - points.take(parts[block], axis=0)
        own, area = xp.nan_to_num(normals[block]), areas[block, None]
        products = row_dots(own, at)[:, None], row_dots(at, at)[:, None]
        return area * xp.concatenate([xp.ones_like(area), at, own, *products], axis=1)

    order = xp.argsort(parts, kind="stable").astype(np.int32)
    ordered = parts.take(order)
    edges = run_offsets(ordered[1:] != ordered[:-1])
    firsts = edges[:-1]
    pooling = Pooling(firsts, edges[1:] - firsts, order)
    sums = to_host(pooling.apply(by_blocks(moments, points), "sum"))

    means = sums / sums[:, :1].clip(np.finfo(np.float64).tiny)
    centre, normal, flux, square = means[:, 1:4], means[:, 4:7], means[:, 7], means[:, 8]
    radius = np.sqrt((square - row_dots(centre, centre)).clip(0))
    outward, upward = flux - row_dots(normal, centre), normal @ up
    is_open = (abs(upward) > _OPEN) & (2 * abs(upward) * radius >= abs(outward))
    faces_inward = xp.zeros(len(points), np.bool_)
    faces_inward[ordered[firsts]] = xp.asarray(np.where(is_open, upward, outward) < 0)
    return faces_inward.take(parts)
