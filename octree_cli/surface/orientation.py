"""Consistent normals, by joining groups of points as in Jakob et al. (2019).

Each pair of neighbours votes on whether their normals agree. In each round, every group joins the
one with which its summed votes are most decided, and turns over if they are against. So, unlike in
a spanning tree, no single bad pair turns a region over. Votes are integers, whose sums are exact.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from octree_cli.engines.base import Engine
from octree_cli.engines.searching import FOREIGN, Batch, Index
from octree_cli.runtime.arrays import Array, by_blocks, namespace
from octree_cli.runtime.indexing import run_offsets, take_rows
from octree_cli.search.index import make_index
from octree_cli.search.kinds import Nearest, by_place
from octree_cli.surface.patches import PATCH_POINTS, Patches, median, spread
from octree_cli.tree.pooling import Pooling

_VOTERS = 10  # for each point
_NOISE = np.float32(1 / 3)  # radii
_THICK = 0.3  # at which a patch is trusted by half, unless most are nearly as thick
_WHOLE = 1 << 20  # of a point's share in being a voter
_FULL_VOTE = 1 << 12
# Groups of n points that truly meet have many times the root of n votes. A stray point between two
# objects gives them only a few.
_LEAST_VOTES = 0.1 * _FULL_VOTE
_OPEN = 0.1  # of a part's area: the least that an open one covers on the ground


class _Ends(NamedTuple):
    """What the votes need of each point. The first two have a row for each axis."""

    points: Array
    normals: Array
    noise: Array  # the squared length of a step that may be only noise
    trust: Array


class _Links(NamedTuple):
    ones: Array
    others: Array
    votes: Array  # positive if the two agree


def consistent_normals(
    engine: Engine, index: Index, patches: Patches, is_stray: Array, up: Array
) -> Array:
    """The patches' normals. Each connected part faces outward, or `up` if it is open."""
    xp = namespace(is_stray)
    normals = xp.where(xp.isnan(patches.normals), np.float32(0), patches.normals)
    links = _links(engine, index, normals, patches)
    parts, is_turned = _connected_parts(len(normals), links)
    areas = xp.where(is_stray, np.float32(0), patches.areas)
    agreeing = flipped(normals, is_turned) * areas[:, None]
    return flipped(
        patches.normals, is_turned ^ _faces_inward(index.points, agreeing, parts, up)[parts]
    )


def flipped(normals: Array, which: Array) -> Array:
    result = normals * namespace(normals).where(which, np.float32(-1), np.float32(1))[:, None]
    result += 0  # which leaves no -0.0 to be printed
    return result


def _links(engine: Engine, index: Index, normals: Array, patches: Patches) -> _Links:
    """A full patch evens out noise, so its voters must be spread over it, and are thinned first."""
    xp, index, found = namespace(normals), by_place(index), []
    thick = np.float32(max(_THICK, 4 * median(patches.thickness[spread(normals)])))
    noise, trust = (_NOISE * patches.radii) ** 2, 1 / (1 + (patches.thickness / thick) ** 2)
    ends = _Ends(index.points.T.copy(), normals.T.copy(), noise, trust)
    queries, voters = Batch(index.points, index.rows, first_place=0), index
    if patches.counts.max() > 2 * PATCH_POINTS:
        shares = (_WHOLE * PATCH_POINTS / patches.counts.clip(PATCH_POINTS)).astype(np.int64)
        places = xp.flatnonzero((shares.cumsum() - 1) % _WHOLE < shares).astype(np.int32)
        queries = queries._replace(first_place=FOREIGN)
        voters = make_index(engine, take_rows(index.points, places), places)
    search = Nearest(PATCH_POINTS - 1, exclude_self=voters is index)
    for batch, lists in search.in_pieces(engine, voters, [queries]):
        ranks = np.linspace(0, lists.longest - 1, min(lists.longest, _VOTERS), dtype=np.int32)
        others = lists.indices.reshape(len(batch.rows), -1).take(xp.asarray(ranks), axis=1)
        votes = by_blocks(partial(_votes, ends, batch.rows, others), others, 1 << 11)
        ones = xp.broadcast_to(batch.rows[:, None], others.shape)
        found.append([array.ravel() for array in (ones, others, votes)])
    return _Links(*map(xp.concatenate, zip(*found, strict=True)))


def _votes(ends: _Ends, ones: Array, others: Array, block: slice) -> Array:
    """One normal is mirrored in the plane between the two points (Xie et al., 2003).

    That is right across a sharp edge and through a thin plate. It is wrong for noise, so a pair
    counts for less the more it lies along its normals. A thick patch may be two surfaces that
    touch, so its vote that they are one counts for less too.
    """
    xp, one, other = namespace(ones), ones[block, None], others[block]
    own, theirs = ([axis.take(end) for axis in ends.normals] for end in (one, other))
    with np.errstate(over="ignore", invalid="ignore"):
        step = [(axis.take(other) - axis.take(one)).astype(np.float32) for axis in ends.points]
        along = _dot(own, step) * _dot(theirs, step) / (_dot(step, step) + ends.noise.take(one))
    along[xp.isnan(along)] = 0
    cosine = _dot(own, theirs)
    agreement = (cosine - 2 * along) * (1 - abs(along) / 2)
    trust = ends.trust.take(one) * ends.trust.take(other)
    trust = xp.maximum(trust, agreement * cosine < 0) * (one != other)
    return (_FULL_VOTE * trust * agreement * abs(agreement)).astype(np.int32)


def _dot(a: list[Array], b: list[Array]) -> Array:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _connected_parts(points: int, links: _Links) -> tuple[Array, Array]:
    """Each point's part, and whether it must turn over to agree with that."""
    xp, rounds = namespace(links.votes), []
    sizes = xp.ones(points, np.float64)
    while len(links.votes):
        groups, is_turned, count = _joined(links, sizes)
        if count == len(sizes):
            break
        rounds.append((groups, is_turned))
        sizes = xp.bincount(groups, sizes, count)
        links = _between(links, groups, is_turned, count)
    parts, is_turned = xp.arange(len(sizes), dtype=np.int32), xp.zeros(len(sizes), np.bool_)
    for groups, was_turned in reversed(rounds):
        parts, is_turned = parts.take(groups), is_turned.take(groups) ^ was_turned
    return parts, is_turned


def _joined(links: _Links, sizes: Array) -> tuple[Array, Array, int]:
    """Each group's next group, whether it turns over, and the number of next groups."""
    xp, (ones, others, votes) = namespace(sizes), links
    # The bits of a positive float order like it. The link's number below them breaks ties.
    ranks = abs(votes).astype(np.float32).view(np.uint32).astype(np.uint64) << np.uint64(32)
    ranks |= xp.arange(len(ranks), dtype=np.uint64)
    best, own = xp.zeros(len(sizes), np.uint64), xp.arange(len(sizes), dtype=np.int32)
    xp.maximum.at(best, ones, ranks)
    xp.maximum.at(best, others, ranks)
    link = best.astype(np.uint32)
    partners, decided = ones.take(link) + others.take(link) - own, votes.take(link)
    partners = xp.where(best > 0, partners, own)
    is_too_weak = abs(decided) <= _LEAST_VOTES * xp.sqrt(
        xp.minimum(sizes, sizes.take(partners)) - 1
    )
    is_root = is_too_weak | ((partners.take(partners) == own) & (own <= partners))

    roots, is_turned = xp.where(is_root, own, partners), ~is_root & (decided < 0)
    while not is_root.take(roots).all():
        roots, is_turned = roots.take(roots), is_turned ^ is_turned.take(roots)
    numbers = is_root.cumsum(dtype=np.int32)
    return numbers.take(roots) - 1, is_turned, int(numbers[-1])


def _between(links: _Links, groups: Array, is_turned: Array, count: int) -> _Links:
    """The summed votes of each pair of the next groups."""
    xp, marked = namespace(groups), 2 * groups + is_turned
    ones, others = marked.take(links.ones), marked.take(links.others)
    kept = xp.flatnonzero(ones ^ others > 1)
    ones, others, votes = ones.take(kept), others.take(kept), links.votes.take(kept)
    if not len(kept):
        return _Links(ones, others, votes)
    votes *= 1 - 2 * ((ones ^ others) & 1)
    pairs = (xp.minimum(ones, others) >> 1).astype(np.int64) * count + (
        xp.maximum(ones, others) >> 1
    )
    order = xp.argsort(pairs)
    pairs = pairs.take(order)
    edges = run_offsets(pairs[1:] != pairs[:-1])
    totals = xp.pad(votes.take(order).cumsum(dtype=np.int64), (1, 0)).take(edges)
    ones, others = (ends.astype(np.int32) for ends in divmod(pairs.take(edges[:-1]), count))
    return _Links(ones, others, totals[1:] - totals[:-1])


def _faces_inward(points: Array, normals: Array, parts: Array, up: Array) -> Array:
    """For each part, from normals as long as their areas. If it is open, inward means down."""
    xp = namespace(points)
    order = xp.argsort(parts, kind="stable").astype(np.int32)
    sizes = xp.bincount(parts)
    firsts = sizes.cumsum() - sizes
    origins = points.take(order.take(firsts), axis=0)

    def moments(block: slice) -> Array:
        at = [*(points[block] - origins.take(parts[block], axis=0)).T.astype(np.float64)]
        own = [*normals[block].T.astype(np.float64)]
        area = xp.sqrt(_dot(own, own))
        columns = area, _dot(own, at), area * _dot(at, at), *own, *(area * axis for axis in at)
        return xp.stack(columns, axis=1)

    sums = Pooling(firsts, sizes, order).apply(by_blocks(moments, points), "sum")
    flux, square, *vectors = (sums[:, 1:] / sums[:, :1].clip(np.finfo(np.float64).tiny)).T
    normal, centre = vectors[:3], vectors[3:]
    radius = xp.sqrt((square - _dot(centre, centre)).clip(0))
    outward, upward = flux - _dot(normal, centre), _dot(normal, up.tolist())
    is_open = (abs(upward) > _OPEN) & (2 * abs(upward) * radius >= abs(outward))
    return xp.where(is_open, upward, outward) < 0
