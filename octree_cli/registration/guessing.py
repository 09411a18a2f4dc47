"""Global registration: poses to start ICP from, found by matching descriptors of local shape.

Nothing is random. Matches are grouped by their second-order spatial compatibility, as in Chen et
al. (2022).
"""

import numpy as np

from octree_cli.engines.base import Engine
from octree_cli.engines.searching import Batch
from octree_cli.engines.transfer import to_host
from octree_cli.registration.motion import Body, Matrix, best_fit, moved
from octree_cli.registration.scans import Level, stratified_sample
from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array, by_blocks
from octree_cli.search.kinds import Nearest
from octree_cli.space.vectors import row_dots

_NEIGHBOURS, _ANGLES, _SHELLS, _BINS = 96, 3, 3, 7  # of a descriptor
_MOST_MATCHED = 8000  # of the source's points
_MATCHES, _SEEDS, _GROUP = 2500, 150, 20
_REFITS = 3
_SLACK = 1.5  # cells, by which a right match may miss
_GUESSES = 6


def guesses(engine: Engine, source: Level, reference: Level, cell: float) -> list[Matrix]:
    """Distinct poses, the likeliest first. The levels have cells of size `cell`."""
    points, descriptors = _described(engine, source, cell)
    targets, their_descriptors = _described(engine, reference, cell)
    sample = stratified_sample(points, _MOST_MATCHED)
    matched, partners = _matches(descriptors[sample], their_descriptors)
    points, targets = points[sample[matched]], targets[partners]

    poses, placed = list[Matrix](), list[Matrix]()
    least_gap = Body.of(points).radius / 8
    for pose in _poses_by_inliers(points, targets, _SLACK * cell):
        positions = moved(points, pose)
        if all(np.linalg.norm(positions - other, axis=1).mean() > least_gap for other in placed):
            poses.append(pose)
            placed.append(positions)
        if len(poses) == _GUESSES:
            break
    return poses


def _poses_by_inliers(points: Matrix, targets: Matrix, slack: float) -> list[Matrix]:
    """A pose for each seed match and those most compatible with it, by falling inlier count."""
    compatible = _compatibility(points, targets, slack)
    # How many matches are compatible with both of a pair. With `.T`, BLAS does half the work.
    shared = compatible @ compatible.T
    shared *= compatible

    scored = []
    for seed in np.argsort(-shared.sum(axis=1), kind="stable")[:_SEEDS]:
        inliers = np.append(seed, np.argsort(-shared[seed], kind="stable")[:_GROUP])
        for _ in range(_REFITS):
            pose = best_fit(points.take(inliers, axis=0), targets.take(inliers, axis=0))
            misses = moved(points, pose) - targets
            inliers = np.flatnonzero(row_dots(misses, misses) < slack**2)
            if len(inliers) < 3:
                break
        scored.append((len(inliers), pose))
    return [pose for _, pose in sorted(scored, key=lambda entry: -entry[0])]


def _compatibility(points: Matrix, targets: Matrix, slack: float) -> Array:
    """A float32 matrix with 1 for two matches that lie equally far apart in both clouds."""
    clouds = [np.ascontiguousarray(cloud.T, np.float32) for cloud in (points, targets)]

    def rows(block: slice) -> Array:
        ours, theirs = (np.sqrt(sum((x[block, None] - x) ** 2 for x in axes)) for axes in clouds)
        return ((abs(ours - theirs) < slack) & (ours > 2 * slack)).astype(np.float32)

    return by_blocks(rows, points, 1 << 6)


def _described(engine: Engine, level: Level, cell: float) -> tuple[Matrix, Array]:
    """The points, and their descriptors: unit vectors of histograms of angles to neighbours.

    They are like Rusu's point feature histograms, but do not depend on the normals' signs.
    """
    points, normals = to_host(level.index.points), np.nan_to_num(to_host(level.patches.normals))
    queries = Batch(level.index.points, level.index.rows)
    lists = Nearest(_NEIGHBOURS).lists(engine, level.index, queries)
    nearest = to_host(lists.indices).reshape(-1, lists.longest)
    reach = np.sqrt(_NEIGHBOURS / np.pi) * cell * 0.85  # a surface crosses more cells than it fills
    # With x, y and z along the first axis, NumPy sums over them several times as fast.
    positions, directions = np.ascontiguousarray(points.T), np.ascontiguousarray(normals.T)

    def histograms(block: slice) -> Array:
        steps = positions.take(nearest[block], axis=1) - positions[:, block, None]
        own, theirs = directions[:, block, None], directions.take(nearest[block], axis=1)
        lengths = np.sqrt((steps * steps).sum(axis=0))
        steps /= lengths.clip(1e-30)
        own_tilt, their_tilt = abs((own * steps).sum(axis=0)), abs((theirs * steps).sum(axis=0))
        sine = np.sqrt((1 - (own * theirs).sum(axis=0) ** 2).clip(0))
        places = np.sqrt(np.stack([own_tilt, their_tilt, sine]).clip(0, 1)) * (_BINS - 1.001)
        shells = (lengths / reach * _SHELLS).astype(int).clip(0, _SHELLS - 1)
        weights = ((lengths > 0) & (lengths < reach)) / (shells + 1)

        # Each angle is shared between its two nearest bins.
        lower, count = np.floor(places), len(lengths)
        upper_share = places - lower
        rows = np.arange(count)[:, None] * _ANGLES + np.arange(_ANGLES)[:, None, None]
        bins = ((rows * _SHELLS + shells) * _BINS + lower.astype(int)).ravel()
        size = count * _ANGLES * _SHELLS * _BINS
        counts = np.bincount(bins, (weights * (1 - upper_share)).ravel(), size)
        counts[1:] += np.bincount(bins, (weights * upper_share).ravel(), size)[:-1]
        counts = counts.reshape(count, -1)
        return np.sqrt(counts / counts.sum(axis=1, keepdims=True).clip(1e-30)).astype(np.float32)

    return points.astype(np.float64), by_blocks(histograms, points, 1 << 9)


def _matches(descriptors: Array, others: Array) -> tuple[Array, Array]:
    """The indices of the most distinctive descriptors, and those of their nearest `others`.

    The nearest must stand out from the usual near one, since flat places are all alike.
    """

    def best(block: slice) -> tuple[Array, Array]:
        likeness = descriptors[block] @ others.T
        partners = likeness.argmax(axis=1)
        greatest = likeness[np.arange(len(partners)), partners]
        usual = np.quantile(likeness[:, :: len(others) // 500 + 1], 0.95, axis=1)
        return partners, (1.0001 - greatest) / (1.0001 - usual)

    found = parallel.each(best, parallel.blocks(len(descriptors), (1 << 22) // len(others) + 1))
    partners, ratios = map(np.concatenate, zip(*found, strict=True))
    chosen = np.argsort(ratios, kind="stable")[:_MATCHES]
    return chosen, partners[chosen]
