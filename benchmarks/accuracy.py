"""The error of meshes and alignments beside the peers', and agreement with the peers' results.

A mesh's error is its mean distance to the true surface and back, as a share of the shape's size.
Those cases take a solid or a file with faces, and sample it with its true normals. The other cases
take any other cloud. An alignment's error is the farthest that a point ends from its true place.
"""

from functools import lru_cache, partial

import numpy as np

import octree_cli as octree
from benchmarks import jobs, peers
from benchmarks.sample import SHAPES, some
from benchmarks.solids import SOLIDS, points_on
from benchmarks.timing import Line, NoResultError, apart
from octree_cli.registration.motion import moved

CLOUDS, SIZES = ["terrain", *SOLIDS], ["150k"]


@lru_cache(1)
def _true_surface(source):
    """A `trimesh` mesh, or None for a cloud."""
    if source in SHAPES:
        return SOLIDS[source]() if source in SOLIDS else None
    try:
        mesh = octree.read_mesh(source)
    except octree.DataError:
        return None
    from trimesh import Trimesh

    return Trimesh(mesh.vertices, mesh.faces, process=False)


def _result(peer):
    return apart(lambda: peer.prepare()())


def _errors(error, ours, others, options):
    """Our error and each peer's, where `error` measures a result."""
    cells = [f"octree {(own := error(ours)):.2e}"]
    for peer in others:
        if options.peers and peers.is_installed(peer.module):
            try:
                theirs = error(_result(peer))
                cells.append(f"{peer.name} {theirs:.2e} ({theirs / own:.2f}x)")
            except NoResultError as failure:
                cells.append(f"{peer.name} failed: {failure}")
    return cells


def mesh(depth, noise, s, options):
    from trimesh import Trimesh

    truth = _true_surface(s.source)
    size, (points, normals) = truth.extents.max(), points_on(truth, s.size, seed=2)
    points += np.random.default_rng(3).normal(0, noise * size, points.shape)

    def error(arrays):
        found, count = Trimesh(*arrays, process=False), min(s.size, 50_000)
        distances = [
            octree.distance(
                points_on(a, count, seed=1)[0], octree.Mesh(b.vertices, b.faces), device=s.device
            )
            for a, b in ((found, truth), (truth, found))
        ]
        return np.mean(distances) / size

    ours = octree.mesh(points, normals, depth, closed=True, device=s.device)  # as the peers' are
    others = [peer(points, normals, depth) for peer in (peers.open3d_mesh, peers.meshlab_mesh)]
    return _errors(error, (ours.vertices, ours.faces), others, options)


def align(s, options):
    def error(matrix):
        return np.linalg.norm(moved(some(s.displaced), matrix) - some(s.other), axis=1).max()

    ours, others = jobs.align(s)
    return _errors(error, ours(device=s.device).matrix, others, options)


def _agreement(module):
    """Makes a case of a function that returns a sentence, and that needs a peer."""

    def decorate(compare):
        def case(s, options):
            return [compare(s) if options.peers and peers.is_installed(module) else f"no {module}"]

        return case

    return decorate


@_agreement("ocnn")
def tree(s):
    """Keys, children and neighbours at depth 10."""
    ours = octree.build(s.points, depth := 10, device=s.device)
    # Cell centres are exact in float32, so ocnn's own rounding plays no part.
    centres = (ours.cube.cells(s.points, depth) + 0.5) / 2 ** (depth - 1) - 1

    def differing_levels():
        import torch

        theirs, levels = peers.ocnn_tree([torch.from_numpy(centres).float()], depth), []
        for level in range(1, depth + 1):
            start, stop = ours.level_offsets[level : level + 2]
            rows, first = ours.neighbours[start:stop], ours.first_child[start:stop]
            pairs = [
                (ours.keys[start:stop] >> 3 * (depth - level), theirs.keys[level]),
                (np.where(rows < 0, -1, rows - start), theirs.neighs[level]),
            ]
            if level < depth:
                pairs.append((np.where(first < 0, -1, (first - stop) // 8), theirs.children[level]))
            if not all(np.array_equal(own, other.numpy()) for own, other in pairs):
                levels.append(level)
        return levels

    if levels := apart(differing_levels):
        return f"ocnn: levels {levels} differ"
    return f"ocnn: all {ours.node_count:,} nodes agree"


@_agreement("open3d")
def normals(s):
    """Open3D sums raw coordinates, so it agrees better near the origin."""
    parts = []
    for where, points in (("as given", s.points.astype(float)), ("centred", s.points - s.centre)):
        ours = octree.normals(points, jobs.K, device=s.device).normals
        sines = np.linalg.norm(
            np.cross(ours, _result(peers.open3d_normals(points, jobs.K))), axis=1
        )
        median, high = np.nanpercentile(np.degrees(np.arcsin(sines.clip(max=1))), [50, 99])
        parts.append(f"{where}, median {median:.2g}° and 99% within {high:.2g}°")
    return "Open3D: " + "; ".join(parts)


@_agreement("open3d")
def denoise(s):
    points, counts = s.points.astype(float), []
    for k, r in (jobs.K, None), (None, s.reach / np.pi):
        ours = octree.denoise(points, k, r=r, device=s.device)
        theirs = _result(peers.open3d_denoise(points, k, r))
        counts.append(len(np.setxor1d(ours, theirs)))
    return "Open3D: {} points differ by statistics, and {} by radius".format(*counts)


@_agreement("open3d")
def distance(s):
    clouds = s.points.astype(float), s.other.astype(float)
    gaps = octree.distance(*clouds, device=s.device) - _result(peers.open3d_distance(*clouds))
    return f"Open3D: at most {abs(gaps).max():.2g} apart"


@_agreement("open3d")
def thin(s):
    """Open3D's grid starts half a cell below the least coordinates. One point moves it to ours."""
    corner = (np.floor(s.points.min(axis=0).astype(float) / s.reach) - 0.5) * s.reach
    points = np.vstack([s.points, corner])
    ours = octree.thin(points, s.reach, centroid=True, device=s.device)[1]
    theirs = _result(peers.open3d_thin(points, s.reach))
    gap = np.percentile(octree.distance(theirs, ours, device=s.device), 99.9)
    return f"Open3D: {len(theirs):,} cells to our {len(ours):,}, 99.9% within {gap:.2g}"


@_agreement("py4dgeo")
def change(s):
    """py4dgeo counts a point at the very middle of a cylinder twice, or not at all."""
    core, sizes = s.points[::10].astype(float) + s.reach / 3000, jobs.change_sizes(s)
    ours = octree.change(s.points, s.other, *sizes, core=core, device=s.device)
    changes, levels = _result(peers.py4dgeo_change(s.points, s.other, core, *sizes))
    both = np.isfinite(ours.change + changes)
    gaps = ours.change - changes, ours.detection_level - levels
    shares = (np.mean(abs(gap[both]) < 1e-5) for gap in gaps)
    return "py4dgeo: {:.3%} of changes and {:.3%} of levels agree to 1e-5".format(*shares)


_MESHES = {
    **{f"mesh-{depth}": partial(mesh, depth, 0) for depth in (6, 7, 8)},
    **{f"mesh-{depth}-noisy": partial(mesh, depth, 0.001) for depth in (6, 7, 8)},
    "mesh-7-noisier": partial(mesh, 7, 0.004),
}
CASES = _MESHES | {
    "align": align,
    "tree": tree,
    "normals": normals,
    "denoise": denoise,
    "distance": distance,
    "thin": thin,
    "change": change,
}


def measure(name, sample, options):
    if (name in _MESHES) == (_true_surface(sample.source) is not None):
        return Line(CASES[name](sample, options))
    return None
