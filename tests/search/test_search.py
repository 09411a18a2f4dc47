"""Searches on both engines against brute force and SciPy."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import cKDTree
from support.clouds import CLOUDS, UTM
from support.oracle import assert_knn_is_exact, assert_radius_is_exact, distances_between
from support.shapes import sphere

from octree_cli import DataError, TooLargeError, build, load
from octree_cli.bench import synthetic
from octree_cli.engines import choice
from octree_cli.engines.transfer import to_host
from octree_cli.search import queries as batching
from octree_cli.search import searcher
from octree_cli.space.morton import Cube

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])

CASE = {
    "seed": st.integers(0, 2**32),
    "count": st.sampled_from([1, 2, 15, 16, 17, 32, 33, 100, 257, 600, 1025]),
    "depth": st.sampled_from([1, 4, 10, 21]),
    "dtype": st.sampled_from([np.float32, np.float64]),
    "query_count": st.sampled_from([None, None, 1, 40, 300]),
    "exclude_self": st.booleans(),
}


def make_case(device, shape, seed, count, depth, dtype, query_count, exclude_self):
    random = np.random.default_rng(seed)
    points = CLOUDS[shape](random, count).astype(dtype)
    queries = query_count and CLOUDS[shape](random, query_count).astype(dtype)
    tree = build(points, depth, leaf_size=seed % 3 * 20, neighbours=False, device=device)
    return tree, points, queries, exclude_self and queries is None


@pytest.mark.parametrize("shape", CLOUDS)
@settings(max_examples=20)
@given(k=st.sampled_from([1, 2, 3, 8, 16, 17, 33, 65, 66, 128, 200]), **CASE)
def test_knn_equals_brute_force(device, shape, k, **case):
    tree, points, queries, exclude_self = make_case(device, shape, **case)
    found = tree.knn(queries, k, exclude_self=exclude_self)
    assert_knn_is_exact(found, points, queries, k, exclude_self)


@pytest.mark.parametrize("shape", CLOUDS)
@settings(max_examples=20)
@given(share=st.sampled_from([0, 0.01, 0.05, 0.3, 1]), most=st.sampled_from([None, 1, 20]), **CASE)
def test_radius_equals_brute_force(device, shape, share, most, **case):
    tree, points, queries, exclude_self = make_case(device, shape, **case)
    # A distance that occurs, so that some points lie exactly on the sphere.
    occurring = distances_between(points, points[:50] if queries is None else queries)
    r = float(np.quantile(occurring[np.isfinite(occurring)], share, method="nearest"))
    options = {"max_neighbours": most, "exclude_self": exclude_self}
    found = tree.radius(queries, r, **options)
    assert_radius_is_exact(found, points, queries, r, most, exclude_self)
    counts = tree.radius(queries, r, count=True, **options)
    np.testing.assert_array_equal(counts, np.diff(found.offsets))


@pytest.mark.parametrize("shape", ["scan", "terrain", "station", "uniform"])
@pytest.mark.parametrize("k", [1, 16, 50, 100])
def test_knn_agrees_with_scipy(device, shape, k):
    points, others = synthetic.cloud(shape, 40_000), synthetic.cloud(shape, 5_000, seed=1)
    tree, peer = build(points, device=device), cKDTree(points)
    for queries, asked in ((None, points), (others, others), (others[:300], others[:300])):
        distances, indices = tree.knn(queries, k)
        expected, _ = peer.query(asked[::7], range(1, k + 1))
        np.testing.assert_allclose(distances[::7], expected, rtol=1e-6)
        measured = np.linalg.norm(points[indices] - asked[:, None], axis=2)
        np.testing.assert_array_equal(distances, measured)


@pytest.mark.parametrize(("shape", "r"), [("terrain", 12), ("station", 0.25)])
def test_radius_agrees_with_scipy(device, shape, r):
    points = synthetic.cloud(shape, 40_000).astype(np.float64)
    offsets, indices, _ = build(points, device=device).radius(r=r)
    expected = cKDTree(points).query_ball_point(points, r, return_sorted=True)
    assert [sorted(row.tolist()) for row in np.split(indices, offsets[1:-1])] == list(expected)


def cloud_with_ties(name):
    random = np.random.default_rng(0)
    if name == "grid":
        return np.indices((50, 50, 40)).reshape(3, -1).T / 10 + 0.05
    if name == "duplicates":
        return random.random((20_000, 3))[random.integers(0, 20_000, 100_000)] * 5
    return synthetic.cloud("station", 100_000).round(2)


@DTYPES
@pytest.mark.parametrize("name", ["grid", "duplicates", "rounded"])
def test_rows_of_every_length_in_a_large_cloud_with_ties(device, dtype, name):
    """Rows are short, long and very long side by side, and many queries follow each other."""
    points = cloud_with_ties(name).astype(dtype)
    tree, some = build(points, 8, device=device), np.arange(0, len(points), 997)
    every = np.sort(distances_between(points, points[some]), axis=1)
    np.testing.assert_array_equal(tree.knn(k=150)[0][some], every[:, :150])
    for r in np.quantile(every[:, 40], [0.1, 0.3]):
        offsets, indices, distances = tree.radius(r=r, exclude_self=True)
        rows = np.repeat(np.arange(len(points)), np.diff(offsets))
        assert (indices != rows).all()
        assert (np.diff(distances)[rows[1:] == rows[:-1]] >= 0).all()
        assert np.diff(np.sort(rows * len(points) + indices)).all()
        measured = np.linalg.norm(points[indices] - points[rows], axis=1)
        np.testing.assert_array_equal(distances, measured)
        for row, expected in zip(some, every, strict=True):
            found = distances[offsets[row] : offsets[row + 1]]
            np.testing.assert_array_equal(found, expected[1 : len(found) + 1])
            assert expected[len(found) + 1] > r


@DTYPES
@pytest.mark.parametrize(("neighbours", "pile"), [(60, 100), (200, 0), (600, 100), (1300, 0)])
def test_lists_of_a_dense_patch_beside_a_sparse_one(device, dtype, neighbours, pile):
    random = np.random.default_rng(neighbours)
    dense, sparse = random.random((1500, 3)), random.random((1000, 3)) * 12
    points = (np.vstack([dense, sparse, dense[:1].repeat(pile, axis=0)]) * [1, 1, 0]).astype(dtype)
    tree, r = build(points, device=device), float(np.sqrt(neighbours / 1500 / np.pi))
    for queries, exclude_self in (None, False), (None, True), (points + dtype(0.01), False):
        found = tree.radius(queries, r, exclude_self=exclude_self)
        assert_radius_is_exact(found, points, queries, r, None, exclude_self)
        again = tree.radius(queries, r, exclude_self=exclude_self)
        np.testing.assert_array_equal(again.indices, found.indices)


@pytest.mark.parametrize("count", [5, 20, 1500])
def test_lists_leave_out_points_just_beyond_the_radius(device, count):
    random = np.random.default_rng(0)
    directions = random.normal(size=(count, 3))
    shell = directions / np.linalg.norm(directions, axis=1, keepdims=True) * (1 + 1e-7)
    points, queries = np.vstack([shell, 0.9 * shell[:30]]), np.zeros((3, 3)).repeat(5, axis=0)
    assert_radius_is_exact(build(points, device=device).radius(queries, 1), points, queries, 1)


@pytest.mark.parametrize("rows", [0, 1, 255, 257, 300_001])
def test_offsets_of_rows_pass_32_bits(device, rows):
    engine = choice.choose(device)
    counts = np.random.default_rng(rows).integers(0, 2**31, rows, np.int32)
    offsets, total, longest = engine.search.offsets(engine.adopt(counts))
    np.testing.assert_array_equal(to_host(offsets), [0, *counts.cumsum(dtype=np.int64)])
    assert (total, longest) == (sum(counts.tolist()), max(counts, default=0))


@DTYPES
@pytest.mark.parametrize("k", [1024, 2500, 6000])
def test_long_lists(device, dtype, k):
    points = synthetic.cloud("station", 5_000).astype(dtype)
    tree, queries = build(points, device=device), points[:40] + dtype(0.1)
    assert_knn_is_exact(tree.knn(queries, k), points, queries, k)
    r = float(np.quantile(distances_between(points, queries), min(k / 5_000, 1)))
    assert_radius_is_exact(tree.radius(queries, r), points, queries, r)


@settings(max_examples=25)
@given(
    seed=st.integers(0, 2**32),
    k=st.sampled_from([65, 255, 256, 511, 512, 513, 1100]),
    exponents=st.sampled_from([(0, 0), (-3, 0), (-12, 12), (-16, -15)]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_long_lists_of_distances_that_are_spread_unevenly(device, seed, k, exponents, dtype):
    """The points lie on a few shells around the queries, some of them many times."""
    random = np.random.default_rng(seed)
    radii = random.choice(10 ** random.uniform(*exponents, 5), (600, 1))
    points = (sphere(600, seed)[0] * radii)[random.integers(0, 600, 1200)].astype(dtype)
    queries = np.vstack([np.zeros((2, 3), dtype), points[:8]])
    assert_knn_is_exact(build(points, device=device).knn(queries, k), points, queries, k)


@DTYPES
@pytest.mark.parametrize("distance", [1e2, 1e7, 1e17, 1e30])
def test_queries_far_outside_the_cube(device, dtype, distance):
    points = synthetic.cloud("scan", 3_000).astype(dtype)
    queries = (synthetic.cloud("scan", 400, seed=1) * distance).astype(dtype)
    assert_knn_is_exact(build(points, device=device).knn(queries, 5), points, queries, 5)


def test_a_millimetre_grid_in_map_coordinates(device):
    points = (UTM + np.indices((14, 14, 9)).reshape(3, -1).T / 1000).round(3)
    tree = build(points, 3, device=device)
    assert_knn_is_exact(tree.knn(k=16), points, None, 16)
    assert_radius_is_exact(tree.radius(r=0.002), points, None, 0.002)


def test_mixed_precisions_are_searched_in_float64(device):
    narrow, wide = (synthetic.cloud("terrain", 500, seed) for seed in (0, 1))
    for points, queries in ((narrow.astype(np.float32), wide), (wide, narrow.astype(np.float32))):
        found = build(points, device=device).knn(queries, 3)
        assert found[0].dtype == np.float64
        assert_knn_is_exact(found, points, queries, 3)


def uneven(name, count):
    scan = synthetic.cloud("scan", count).astype(np.float64)
    if name == "equal":
        return np.ones_like(scan)
    if name == "two clusters":
        return scan / 100 + (np.arange(count) % 2 * 1e6)[:, None]
    scan[:6] *= 1e6 if name == "strays" else np.logspace(6, 60, 6)[:, None]
    return scan


@pytest.mark.parametrize("name", ["two clusters", "strays", "strays at every scale"])
def test_the_index_is_tight_however_uneven_the_cloud(device, name):
    """A search stays near-linear if points that follow each other are close."""
    points = uneven(name, 20_000)
    index = searcher.Searcher(searcher.Targets(points)).index_on(choice.choose(device))
    steps = np.linalg.norm(np.diff(to_host(index.points), axis=0), axis=1)
    spacing = cKDTree(points).query(points, [2])[0]
    assert np.median(steps) < 3 * np.median(spacing)


@pytest.mark.parametrize("name", ["equal", "two clusters", "strays", "strays at every scale"])
def test_uneven_clouds_are_searched_exactly(device, name):
    points = uneven(name, 1_000_000 if name == "equal" else 200_000)
    tree = build(points, leaf_size=32, neighbours=False, device=device)
    some = np.r_[:8, 8 : len(points) : len(points) // 4]
    every = np.sort(distances_between(points, points[some]), axis=1)
    np.testing.assert_array_equal(tree.knn(k=8)[0][some], every[:, :8])
    np.testing.assert_array_equal(tree.knn(points, k=8)[0][some], every[:, :8])
    r = every[-1, 20]
    np.testing.assert_array_equal(tree.radius(r=r, count=True)[some], (every <= r).sum(axis=1))


def test_batches_do_not_change_the_answer(device, monkeypatch):
    monkeypatch.setattr(batching, "BATCH", 320)
    random = np.random.default_rng(0)
    points, others = CLOUDS["not finite"](random, 1500), CLOUDS["not finite"](random, 1300)
    others[320:640] = np.nan
    tree = build(points, device=device)
    for queries in (None, others):
        assert_knn_is_exact(tree.knn(queries, 5), points, queries, 5)
        assert_radius_is_exact(tree.radius(queries, 0.4), points, queries, 0.4)


def test_shapes_of_one_query_and_of_none(device):
    tree = build([[0, 0, 0], [3, 4, 0]], device=device)
    distances, indices = tree.knn([3, 4, 0], k=3)
    assert (distances.tolist(), indices.tolist()) == ([0, 5, np.inf], [1, 0, -1])
    assert tree.radius([0, 0, 0], 5, count=True) == 2
    assert [part.tolist() for part in tree.radius([3, 4, 0], np.inf)] == [[0, 2], [1, 0], [0, 5]]
    assert tree.knn(np.empty((0, 3)), 4)[1].shape == (0, 4)
    assert [part.tolist() for part in tree.radius(np.empty((0, 3)), 1)] == [[0], [], []]


@pytest.mark.parametrize("compress", [False, True])
def test_a_stored_or_pickled_tree_is_searched_alike(device, tmp_path, compress):
    points = CLOUDS["not finite"](np.random.default_rng(0), 900)
    tree = build(points, 2, device=device)
    tree.knn()
    tree.save(tmp_path / "tree.npz", compress=compress)
    for copy in (load(tmp_path / "tree.npz", device=device), pickle.loads(pickle.dumps(tree))):
        assert_knn_is_exact(copy.knn(k=4), points, None, 4)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("point_index", 10**9, "rows that the input did not have"),
        ("point_index", 7, "a row twice"),
        ("points", np.nan, "the cube does not fit"),
    ],
)
def test_a_damaged_file_reaches_no_kernel(tmp_path, name, value, cause):
    build(synthetic.cloud("scan", 100), device="cpu").save(tmp_path / "tree.npz")
    arrays = dict(np.load(tmp_path / "tree.npz"))
    arrays[name][:2] = value
    np.savez(tmp_path / "damaged.npz", **arrays)
    with pytest.raises(DataError, match=cause):
        load(tmp_path / "damaged.npz").knn()


def test_threads_share_one_index(device, monkeypatch):
    made = []
    make_index = searcher.make_index
    monkeypatch.setattr(searcher, "make_index", lambda *a: made.append(1) or make_index(*a))
    points = synthetic.cloud("scan", 30_000)
    tree = build(points, 3, device=device)
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda k: tree.knn(k=k)[0], [8, 3, 8, 20, 1, 8, 3, 20]))
    assert made == [1]
    expected, _ = cKDTree(points).query(points, 20)
    for distances in results:
        np.testing.assert_allclose(distances, expected[:, : distances.shape[1]], rtol=1e-6)


def test_results_live_where_the_queries_do(cupy):
    points = synthetic.cloud("scan", 2_000)
    expected = build(points, 6, device="cpu")
    for tree in (build(cupy.asarray(points), 6), build(points, 6), expected):
        assert type(tree.knn()[0]) is type(tree.points)
        for move in (np.asarray, cupy.asarray):
            for ask in (
                lambda tree, at: tree.knn(at, 4)[0],
                lambda tree, at: tree.radius(at, 0.2).distances,
                lambda tree, at: tree.radius(at, 0.2, count=True),
                lambda tree, at: tree.locate(at * 0.9),
                lambda tree, at: tree.box(at.min(axis=0) / 2, at.max(axis=0)),
            ):
                found = ask(tree, move(points))
                assert type(found) is type(move(points))
                np.testing.assert_array_equal(to_host(found), ask(expected, points))


def test_an_index_made_on_one_stream_serves_another(cupy):
    points = synthetic.cloud("scan", 300_000)
    tree = build(cupy.asarray(points), 9)
    cupy.cuda.Device().synchronize()

    def search(_):
        with cupy.cuda.Stream(non_blocking=True):
            return tree.knn(k=4)[0].get()

    expected, _ = build(points, device="cpu").knn(k=4)
    with ThreadPoolExecutor(4) as threads:
        for distances in threads.map(search, range(8)):
            np.testing.assert_array_equal(distances, expected)


def test_a_result_too_large_is_refused_with_its_size(device):
    tree = build(np.ones((1_000_000, 3), np.float32), 1, device=device)
    with pytest.raises(TooLargeError, match=r"1,000,000,000,000 neighbours.* 8 TB.*count=True"):
        tree.radius(r=1)
    with pytest.raises(TooLargeError, match=r"takes 8 TB.*a smaller k"):
        tree.knn(k=1_000_000)
    assert (np.diff(tree.radius(r=1, max_neighbours=2).offsets) == 2).all()


def test_auto_leaves_a_gpu_that_the_result_does_not_fit(cupy):
    points = synthetic.cloud("scan", 100_000)
    tree, pool = build(points, 5), cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + 20_000_000)
    try:
        assert (tree.knn(k=50)[1][:, 0] == np.arange(len(points))).all()
        tree.device = "gpu"
        with pytest.raises(TooLargeError, match="the GPU has"):
            tree.knn(k=50)
    finally:
        pool.set_limit(0)


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda tree: tree.knn(k=0), "k must be 1 to"),
        (lambda tree: tree.knn([[1, 2]]), r"shape \(n, 3\)"),
        (lambda tree: tree.knn([0, 0, 0], exclude_self=True), "queries or exclude_self, not both"),
        (lambda tree: tree.knn([1e200, 0, 0]), "coordinates reach 1e"),
        (lambda tree: tree.radius(), "give the radius"),
        (lambda tree: tree.radius(r=-1), "0 or more"),
        (lambda tree: tree.radius(r=np.nan), "0 or more"),
        (lambda tree: tree.radius(r=1, max_neighbours=0), "max_neighbours must be"),
        (lambda tree: tree.box([0, 0], [1, 1]), "three numbers"),
        (lambda tree: tree.box([0, 2, 0], [1, 1, 1]), "from low to high"),
        (lambda tree: tree.box([0, np.nan, 0], [1, 1, 1]), "from low to high"),
    ],
)
def test_bad_arguments_name_the_cause(ask, cause):
    with pytest.raises(DataError, match=cause):
        ask(build([[0, 0, 0], [1, 1, 1]], device="cpu"))


@pytest.mark.parametrize("scale", [1, 2**8, 2**17])
def test_the_order_of_a_search_never_jumps(device, scale):
    """On a lattice of 16 cells a side, at the curve's lowest, middle and highest levels."""
    lattice = np.random.default_rng(0).permutation(np.indices((16, 16, 16)).reshape(3, -1).T)
    points = np.vstack([(lattice + 0.5) * scale, [np.nan] * 3])
    engine, cube = choice.choose(device), Cube((0.0, 0.0, 0.0), 2.0**21)
    _, rows = engine.sort_by_key(engine.adopt(points), len(lattice), cube, 21, hilbert=True)
    assert (abs(np.diff(lattice[to_host(rows)], axis=0)).sum(axis=1) == 1).all()
