"""The other Python calls, with any index build, each beside its peers.

Arrays are on the device before and after. Except for ocnn, peers run on the CPU. Lengths are
multiples of `Sample.reach`, so a neighbourhood holds as many points at every size.
"""

from functools import partial

import numpy as np

import octree_cli as octree
from benchmarks import peers
from benchmarks.timing import Call, race_calls
from octree_cli.engines.transfer import to_host

CLOUDS, SIZES = ["scan"], ["1M"]
K, CHANNELS = 16, 32


def _job(s, function, *arguments, beside=(), **keywords):
    return Call(partial(function, s.put(s.points), *arguments, **keywords), beside)


def normals(s, k=K, consistent=False):
    beside = [peers.open3d_normals(s.points, k, consistent)]
    return _job(s, octree.normals, k, consistent=consistent, beside=beside)


def denoise(s, by_radius=False):
    k, r = (None, s.reach) if by_radius else (K, None)
    return _job(s, octree.denoise, k, r=r, beside=[peers.open3d_denoise(s.points, k, r)])


def thin(s):
    return _job(s, octree.thin, s.reach, beside=[peers.open3d_thin(s.points, s.reach)])


def cluster(s):
    return _job(s, octree.cluster, s.reach, beside=[peers.open3d_cluster(s.points, s.reach)])


def distance(s):
    def with_statistics(points, reference, device):
        return octree.distance_statistics(octree.distance(points, reference, device=device))

    beside = [peers.open3d_distance(s.points, s.other)]
    return _job(s, with_statistics, s.put(s.other), beside=beside)


def mesh_distance(s, signed=False):
    surface = octree.Mesh(s.put(s.surface.vertices), s.put(s.surface.faces))
    beside = [peers.open3d_mesh_distance(s.points, s.surface, signed)]
    return _job(s, octree.distance, surface, signed=signed, beside=beside)


def features(s):
    r = 2 * s.reach
    return _job(s, octree.features, r=r, beside=[peers.pgeof_features(s.points, r)])


def mesh(s):
    beside = [
        peer(s.points, s.normals, s.depth) for peer in (peers.open3d_mesh, peers.meshlab_mesh)
    ]
    return _job(s, octree.mesh, s.put(s.normals), s.depth, beside=beside)


def align(s, search=False):
    ours = partial(octree.align, s.put(s.displaced), s.put(s.points), search=search)
    return Call(ours, [] if search else [peers.small_gicp_align(s.displaced, s.points, s.reach)])


def change_sizes(s):
    """The normals' radius, the cylinder's radius and its half length."""
    return 1.6 * s.reach, s.reach, 3.2 * s.reach


def change(s):
    beside = [peers.py4dgeo_change(s.points, s.other, s.points, *change_sizes(s))]
    return _job(s, octree.change, s.put(s.other), *change_sizes(s), beside=beside)


def build_many(s, size, depth):
    """The cloud is cut into clouds of about `size` points."""
    clouds = list(map(s.put, np.array_split(s.points, max(len(s.points) // size, 2))))
    loop = peers.baseline("loop", lambda: [octree.build(c, depth, device=s.device) for c in clouds])
    batch = peers.ocnn_build(clouds, depth, in_process=s.device == "gpu")
    return Call(partial(octree.build_many, clouds, depth), [loop, batch])


def _tree(s):
    return octree.build(s.put(s.points), s.depth - 1, device=s.device)


def _level_and_values(s):
    tree = _tree(s)
    values = np.random.default_rng(0).random((len(s.points), CHANNELS), np.float32)
    return tree.level(tree.depth), values


def level(s):
    tree = _tree(s)
    return Call(lambda device: ((own := tree.level(tree.depth)).cells, own.neighbours))


def pool(s):
    level, on_host = _level_and_values(s)
    values, beside = s.put(on_host), [peers.scipy_pool(to_host(level.point_nodes), on_host)]
    return Call(lambda device: level.pool(values), beside)


def spread(s):
    level, values = _level_and_values(s)
    pooled, nodes = level.pool(s.put(values)), level.point_nodes
    indexing = peers.baseline("indexing", lambda: pooled[nodes])
    return Call(lambda device: level.spread(pooled), [indexing])


def crop(s, in_tree=False):
    points, (low, high) = s.put(s.points), map(s.put, s.box)
    mask = peers.baseline(
        "mask", lambda: ((points >= low) & (points <= high)).all(axis=1).nonzero()
    )
    ours = partial(_tree(s).box, low, high) if in_tree else partial(octree.crop, points, *s.box)
    return Call(lambda device: ours(), [mask])


def locate(s):
    tree, points = _tree(s), s.put(s.points)
    return Call(lambda device: tree.locate(points))


def save(s):
    tree, path = _tree(s), s.folder / "saved.npz"

    def savez(path):
        np.savez(path, **{name: to_host(array) for name, array in tree.large_arrays().items()})

    def anew(write):
        path.unlink(missing_ok=True)  # replacing a file would make ext4 wait for the disk
        write(path)

    return Call(lambda device: anew(tree.save), [peers.baseline("np.savez", partial(anew, savez))])


def read(s):
    path = s.folder / s.laz
    beside = [peers.laspy_read(path, in_process=True)]  # its threads would hang after a fork
    return Call(lambda device: octree.read_points(path), beside)


CASES = {
    "normals": normals,
    "normals-k200": partial(normals, k=200),
    "normals-radius": lambda s: _job(s, octree.normals, r=3 * s.reach),
    "normals-consistent": partial(normals, consistent=True),
    "denoise": denoise,
    "denoise-radius": partial(denoise, by_radius=True),
    "thin": thin,
    "thin-spacing": lambda s: _job(s, octree.thin, spacing=s.reach / 2),
    "cluster": cluster,
    "distance": distance,
    "distance-mesh": mesh_distance,
    "distance-signed": partial(mesh_distance, signed=True),
    "features": features,
    "features-k16": lambda s: _job(s, octree.features, K),
    "mesh": mesh,
    "mesh-default": lambda s: _job(s, octree.mesh),
    "align": align,
    "align-search": partial(align, search=True),
    "change": change,
    "build-many": partial(build_many, size=20_000, depth=7),
    "build-many-small": partial(build_many, size=2048, depth=5),
    "level": level,
    "pool": pool,
    "spread": spread,
    "crop": crop,
    "box": partial(crop, in_tree=True),
    "locate": locate,
    "save": save,
    "read": read,
}


def measure(name, sample, options):
    return race_calls(CASES[name](sample), sample.device, options)
