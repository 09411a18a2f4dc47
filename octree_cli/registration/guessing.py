"""Poses to start from, whatever the clouds' own: from matches of local shape that fit together.

Nothing is random. Matches are grouped by the lengths that they keep, as in Chen et al. (2022).
"""

import numpy as np

from octree_cli.engines.base import Engine
from octree_cli.engines.searching import Batch
from octree_cli.engines.transfer import to_host
from octree_cli.registration.motion import Body, Matrix, best_fit, moved
from octree_cli.registration.scans import Level, evenly
from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array, by_blocks
from octree_cli.search.kinds import Nearest

_NEIGHBOURS, _SHELLS, _BINS = 96, 3, 7
_MOST_DESCRIBED = 8000  # of the source's points
_MATCHES, _SEEDS, _GROUP = 2500, 150, 20
_SLACK = 1.5  # cells, by which a right match may miss
_GUESSES = 6


def guesses(engine: Engine, source: Level, reference: Level, cell: float) -> list[Matrix]:
    """The likeliest first, and no two alike. The levels have cells of this size."""
    some = to_host(evenly(source.index.rows, min(len(source.index.rows), _MOST_DESCRIBED)))
    (points, shapes), (targets, their_shapes) = (
        _described(engine, own, cell) for own in (source, reference)
    )
    ones, others = _matches(shapes[some], their_shapes)
    points, targets, slack = points[some[ones]], targets[others], _SLACK * cell

    lengths = [_lengths(own.astype(np.float32)) for own in (points, targets)]
    fits = ((abs(lengths[0] - lengths[1]) < slack) & (lengths[0] > 2 * slack)).astype(np.float32)
    shared = fits * (fits @ fits)  # how many other matches fit both of two
    scored = []
    for seed in np.argsort(-shared.sum(axis=1), kind="stable")[:_SEEDS]:
        group = np.append(seed, np.argsort(-shared[seed], kind="stable")[:_GROUP])
        for _ in range(3):
            pose = best_fit(points[group], targets[group])
            misses = np.linalg.norm(moved(points, pose) - targets, axis=1)
            if len(group := np.flatnonzero(misses < slack)) < 3:
                break
        scored.append((len(group), pose))

    found, radius = list[Matrix](), Body.of(points).radius
    for _, pose in sorted(scored, key=lambda own: -own[0]):
        gaps = (np.linalg.norm(moved(points, pose) - moved(points, own), axis=1) for own in found)
        if len(found) < _GUESSES and all(own.mean() > radius / 8 for own in gaps):
            found.append(pose)
    return found


def _described(engine: Engine, level: Level, cell: float) -> tuple[Matrix, Array]:
    """The points, and for each a unit vector of histograms of the angles to those around it.

    They are like Rusu's point feature histograms, but do not depend on the normals' signs.
    """
    points, normals = to_host(level.index.points), np.nan_to_num(to_host(level.patches.normals))
    queries = Batch(level.index.points, level.index.rows)
    pieces = Nearest(_NEIGHBOURS).in_pieces(engine, level.index, [queries])
    nearest = np.vstack([to_host(lists.indices).reshape(-1, lists.longest) for _, lists in pieces])
    reach = np.sqrt(_NEIGHBOURS / np.pi) * cell * 0.85  # a surface crosses more cells than it fills

    def histograms(block: slice) -> Array:
        steps = points[nearest[block]] - points[block, None]
        own, theirs = normals[block, None], normals[nearest[block]]
        lengths = np.linalg.norm(steps, axis=2)
        steps /= lengths[..., None].clip(1e-30)
        own_tilt, their_tilt, cosine = (
            (a * b).sum(axis=2) for a, b in ((own, steps), (theirs, steps), (own, theirs))
        )
        angles = np.stack([abs(own_tilt), abs(their_tilt), np.sqrt((1 - cosine**2).clip(0))])
        places = np.sqrt(angles.clip(0, 1)) * (_BINS - 1.001)
        shells = (lengths / reach * _SHELLS).astype(int).clip(0, _SHELLS - 1)
        rows = np.arange(len(steps))[:, None] * 3 + np.arange(3)[:, None, None]
        bins = ((rows * _SHELLS + shells) * _BINS + places.astype(int)).ravel()
        weights, upper = ((lengths > 0) & (lengths < reach)) / (shells + 1), places % 1
        size = len(steps) * 3 * _SHELLS * _BINS
        counts = np.bincount(bins, (weights * (1 - upper)).ravel(), size)
        counts += np.bincount(bins + 1, (weights * upper).ravel(), size)
        counts = counts.reshape(len(steps), -1)
        return np.sqrt(counts / counts.sum(axis=1, keepdims=True).clip(1e-30)).astype(np.float32)

    return points.astype(np.float64), by_blocks(histograms, points, 1 << 9)


def _matches(shapes: Array, others: Array) -> tuple[Array, Array]:
    """Those whose best partner is much nearer than the usual one. Flat places are all alike."""

    def best(block: slice) -> tuple[Array, Array]:
        likeness = shapes[block] @ others.T
        usual = np.quantile(likeness[:, :: len(others) // 500 + 1], 0.95, axis=1)
        return likeness.argmax(axis=1), (1.0001 - likeness.max(axis=1)) / (1.0001 - usual)

    found = parallel.each(best, parallel.blocks(len(shapes), (1 << 22) // len(others) + 1))
    partners, ratios = map(np.concatenate, zip(*found, strict=True))
    chosen = np.argsort(ratios, kind="stable")[:_MATCHES]
    return chosen, partners[chosen]


def _lengths(points: Array) -> Array:
    return np.sqrt(sum((axis[:, None] - axis) ** 2 for axis in points.T))
