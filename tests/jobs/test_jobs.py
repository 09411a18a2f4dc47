"""The jobs on both engines, against analytic shapes and against their definitions in SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree
from support.clouds import CLOUDS, UTM

import octree_cli
from octree_cli import DataError, build
from octree_cli.bench import synthetic
from octree_cli.engines import choice
from octree_cli.engines.transfer import to_host

PLACES = pytest.mark.parametrize("shift", [np.zeros(3), UTM], ids=["origin", "UTM"])
TILT = np.array([2, -3, 6]) / 7


def sphere(count, radius=1.0):
    """Evenly covered."""
    z = 1 - (2 * np.arange(count) + 1) / count
    turn, ring = np.arange(count) * np.pi * (3 - 5**0.5), np.sqrt(1 - z * z)
    return radius * np.column_stack([ring * np.cos(turn), ring * np.sin(turn), z])


def with_a_hole(points):
    return np.insert(points, 5, np.nan, axis=0)


@pytest.fixture
def small_pieces(device, monkeypatch):
    monkeypatch.setattr(type(choice.choose(device).search), "piece", 5000)


@PLACES
@pytest.mark.parametrize("neighbours", [{"k": 12}, {"r": 0.002}])
def test_normals_of_a_plane_two_centimetres_wide(device, shift, neighbours):
    spread = np.random.default_rng(0).random((2000, 3)) * 0.02
    points = shift + (spread - np.outer(spread @ TILT, TILT))
    normals, curvature = octree_cli.normals(points, **neighbours, device=device)
    fitted = ~np.isnan(curvature)
    assert fitted.mean() > 0.99
    np.testing.assert_allclose(normals[fitted], np.tile(TILT, (fitted.sum(), 1)), atol=1e-4)
    assert curvature[fitted].max() < 1e-9


@PLACES
def test_normals_of_a_sphere_point_as_asked(device, shift):
    radial = sphere(4000)
    points = shift + 0.01 * radial
    for options, expected in [
        ({"outward": True}, radial),
        ({"towards": shift}, -radial),
        ({}, radial * np.sign(radial[:, 2:])),
    ]:
        normals, _ = octree_cli.normals(points, **options, device=device)
        off_the_equator = abs(radial[:, 2]) > 0.03
        assert ((normals * expected).sum(axis=1)[off_the_equator] > np.cos(0.02)).all()


@pytest.mark.parametrize("shape", ["scan", "terrain", "station"])
@pytest.mark.parametrize("by_radius", [False, True])
def test_normals_equal_numpy_eigenvectors(device, small_pieces, shape, by_radius):
    points = synthetic.cloud(shape, 1500)
    peer = cKDTree(points)
    distances, lists = peer.query(points, 10)
    r = float(np.median(distances[:, -1])) * 1.002
    lists = peer.query_ball_point(points, r) if by_radius else lists
    options = {"r": r} if by_radius else {"k": 10}
    found = octree_cli.normals(with_a_hole(points), **options, device=device)
    assert np.isnan(found.normals[5]).all()
    for normal, curvature, rows in zip(*(np.delete(a, 5, 0) for a in found), lists, strict=True):
        if len(rows) < 3:
            assert np.isnan([*normal, curvature]).all()
            continue
        values, vectors = np.linalg.eigh(np.cov(points[rows].astype(np.float64).T))
        if values[1] - values[0] > 1e-4 * values[2]:
            assert abs(normal @ vectors[:, 0]) > 1 - 1e-6
            assert curvature == pytest.approx(values[0] / values.sum(), abs=1e-6)


@pytest.mark.parametrize(
    "points",
    [
        np.ones((40, 3)),
        np.eye(3)[:2],
        np.eye(3)[:1],
        np.arange(40.0)[:, None] * TILT,
        UTM + np.arange(40.0)[:, None] * TILT * 1e-8,
        (1000 + np.arange(40.0)[:, None] * TILT * 1e-3).astype(np.float32),
        np.indices((2, 2, 2)).reshape(3, -1).T * 0.1,
    ],
    ids=["pile", "pair", "one", "line", "line in UTM", "rounded line", "cube"],
)
def test_no_normal_is_made_up(device, points):
    assert all(np.isnan(array).all() for array in octree_cli.normals(points, device=device))


@pytest.mark.parametrize("shape", ["scan", "terrain", "station"])
def test_denoise_equals_its_definitions(device, small_pieces, shape):
    points = synthetic.cloud(shape, 3000)
    peer, rows = cKDTree(points), np.delete(np.arange(3001), 5)
    distances = peer.query(points, 9)[0][:, 1:]
    means = distances.mean(axis=1)
    kept = octree_cli.denoise(with_a_hole(points), 8, 0.7, device=device)
    np.testing.assert_array_equal(kept, rows[means <= means.mean() + 0.7 * means.std(ddof=1)])

    r = float(np.median(distances[:, 3])) * 1.001
    kept = octree_cli.denoise(with_a_hole(points), r=r, min_neighbours=4, device=device)
    np.testing.assert_array_equal(
        kept, rows[peer.query_ball_point(points, r, return_length=True) > 4]
    )


@PLACES
def test_denoise_removes_what_floats_around_a_sphere(device, shift):
    points = shift + np.vstack([sphere(3000), sphere(20, 1.5)])
    for options in ({}, {"r": 0.2}):
        assert octree_cli.denoise(points, **options, device=device).tolist() == list(range(3000))


@pytest.mark.parametrize("points", [np.zeros((1, 3)), np.eye(3) * 0.1, np.ones((50, 3))])
def test_denoise_keeps_a_cloud_in_which_no_point_stands_out(device, points):
    assert len(octree_cli.denoise(points, std=0, device=device)) == len(points)


def cells_of(points, cell_size):
    """The finite rows and their cells, with the slack that the manual gives."""
    rows = np.flatnonzero(np.isfinite(points).all(axis=1))
    scaled = points[rows].astype(np.float64) / cell_size
    rounding = 2.0**-23 if points.dtype == np.float32 else 2.0**-50
    return rows, np.floor(scaled + (rounding * abs(scaled) + 2.0**-32).clip(0, 0.25)).astype(int)


GRIDDED = {
    "seed": st.integers(0, 2**32),
    "count": st.sampled_from([1, 2, 70, 900]),
    "cell_size": st.sampled_from([0.0371, 0.23, 1.7, 99.0]),
    "dtype": st.sampled_from([np.float32, np.float64]),
}
SHAPES = pytest.mark.parametrize(
    "shape", ["random", "flat", "map coordinates", "duplicates", "not finite"]
)


@SHAPES
@settings(max_examples=15)
@given(**GRIDDED)
def test_thin_equals_its_definition(device, shape, seed, count, cell_size, dtype):
    points = CLOUDS[shape](np.random.default_rng(seed), count).astype(dtype)
    kept, centroids = octree_cli.thin(points, cell_size, centroid=True, device=device)
    np.testing.assert_array_equal(kept, octree_cli.thin(points, cell_size, device="cpu"))
    rows, cells = cells_of(points, cell_size)
    assert len(kept) == len(np.unique(cells, axis=0)) and (np.diff(kept) > 0).all()
    for row, centroid in zip(kept, centroids, strict=True):
        members = rows[(cells == cells[rows == row]).all(axis=1)]
        offsets = points[members].astype(np.float64) - points[row]
        from_centroid = np.linalg.norm(offsets - offsets.mean(axis=0), axis=1)
        assert row == members[from_centroid <= from_centroid.min() + 1e-12][0]
        expected = (points[row] + offsets.mean(axis=0)).astype(dtype)
        np.testing.assert_allclose(centroid, expected, rtol=2 * np.finfo(dtype).eps, atol=1e-13)


@pytest.mark.parametrize("level", [0, 1, 3, 5])
def test_thin_by_level_keeps_one_point_in_each_occupied_node(device, level):
    points = synthetic.cloud("terrain", 4000)
    for tree in (build(points, 5, device=device), build(points, cell_size=40, device=device)):
        kept = octree_cli.thin(tree, level=level)
        places = np.flatnonzero(np.isin(tree.point_index, kept))
        nodes = slice(*tree.level_offsets[level : level + 2])
        firsts = tree.first_point[nodes][tree.point_count[nodes] > 0]
        assert (firsts.searchsorted(places, side="right") - 1).tolist() == list(range(len(firsts)))
    as_array = octree_cli.thin(points, level=level, device=device)
    np.testing.assert_array_equal(as_array, octree_cli.thin(build(points, 2), level=level))


@PLACES
def test_distance_between_spheres(device, shift):
    inner, outer = shift + sphere(2000), with_a_hole(shift + sphere(2000, 1.25))
    distances = octree_cli.distance(outer, inner, device=device)
    np.testing.assert_allclose(distances, with_a_hole(np.full(2000, 0.25)), atol=1e-8)


def test_distance_equals_scipy(device):
    points, reference = (synthetic.cloud("terrain", 3000, seed) for seed in (0, 1))
    expected, _ = cKDTree(reference).query(points)
    distances = octree_cli.distance(with_a_hole(points), with_a_hole(reference), device=device)
    np.testing.assert_allclose(distances, with_a_hole(expected), rtol=1e-14)
    assert octree_cli.distance_statistics(distances) == pytest.approx(
        {
            "mean": expected.mean(),
            "rms": np.sqrt(np.mean(expected**2)),
            "median": np.median(expected),
            "p95": np.percentile(expected, 95),
            "max": expected.max(),
        }
    )


@SHAPES
@settings(max_examples=15)
@given(min_points=st.sampled_from([1, 3]), **GRIDDED)
def test_cluster_equals_scipy(device, shape, seed, count, cell_size, dtype, min_points):
    points = CLOUDS[shape](np.random.default_rng(seed), count).astype(dtype)
    labels = octree_cli.cluster(points, cell_size, min_points, device=device)
    np.testing.assert_array_equal(
        labels, octree_cli.cluster(points, cell_size, min_points, device="cpu")
    )
    rows, cells = cells_of(points, cell_size)
    _, expected = connected_components(abs(cells[:, None] - cells).max(axis=2) <= 1)
    is_large = np.bincount(expected)[expected] >= min_points
    np.testing.assert_array_equal(np.flatnonzero(labels >= 0), rows[is_large])
    found, expected = labels[rows[is_large]], expected[is_large]
    np.testing.assert_array_equal(found[:, None] == found, expected[:, None] == expected)
    sizes = np.bincount(found)
    assert sizes.all() and (np.diff(sizes) <= 0).all()


@PLACES
def test_nested_spheres_are_clusters_by_size(device, shift):
    points = shift + np.vstack([sphere(5_000, 0.5), sphere(60_000, 2), sphere(20_000)])
    labels = octree_cli.cluster(points, 0.06, device=device)
    np.testing.assert_array_equal(labels, np.repeat([2, 0, 1], [5_000, 60_000, 20_000]))


JOBS = {
    "normals": lambda cloud: octree_cli.normals(cloud, outward=True).normals,
    "denoise": octree_cli.denoise,
    "thin": lambda cloud: octree_cli.thin(cloud, 0.1, centroid=True)[1],
    "distance": lambda cloud: octree_cli.distance(cloud, sphere(100).astype(np.float32)),
    "cluster": lambda cloud: octree_cli.cluster(cloud, 0.05),
    "crop": lambda cloud: octree_cli.crop(cloud, (0, -np.inf, -0.5), (np.inf, 0.5, 0.5)),
}


@pytest.mark.parametrize("job", JOBS)
def test_a_tree_gives_what_its_points_do_and_where_they_live(device, job):
    points = with_a_hole(synthetic.cloud("scan", 3000))
    expected = JOBS[job](build(points, 7, device="cpu"))
    assert len(expected) > 100
    living = choice.choose(device).adopt(points)
    for cloud in (living, build(living, 2, device=device)):
        found = JOBS[job](cloud)
        assert type(found) is type(living)
        np.testing.assert_allclose(to_host(found), expected, atol=1e-6)


def test_crop_includes_the_faces_and_nothing_infinite():
    points = [[0, 0, 0], [1, 1, 1], [1.0000001, 1, 1], [0, 0, np.inf], [np.nan, 0, 0]]
    assert octree_cli.crop(points, (0, 0, 0), (1, 1, np.inf)).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("job", "options", "cause"),
    [
        ("normals", {"k": 2}, "k must be 3 to"),
        ("normals", {"k": 5, "r": 1}, "not both"),
        ("normals", {"towards": (0, 0, 0), "outward": True}, "not both"),
        ("normals", {"towards": (0, np.nan, 0)}, "three finite numbers"),
        ("denoise", {"std": 1, "r": 1}, "give std or r, not both"),
        ("denoise", {"min_neighbours": 1}, "min_neighbours needs r"),
        ("denoise", {"std": np.nan}, "std must be"),
        ("thin", {}, "either cell_size or level"),
        ("thin", {"level": 22}, "level must be 0 to 21"),
        ("thin", {"cell_size": 0}, "cell_size must be"),
        ("distance", {"reference": np.empty((0, 3))}, "there are no points"),
    ],
)
def test_bad_arguments_name_the_cause(job, options, cause):
    with pytest.raises(DataError, match=cause):
        getattr(octree_cli, job)(np.eye(3), **options, device="cpu")


@pytest.mark.parametrize("k", [4, 16, 30])
def test_the_choice_among_equally_near_points_does_not_depend_on_their_order(device, k):
    steps = np.indices((12, 12, 2)).reshape(3, -1).T
    points = np.vstack([steps, steps[::7]]).astype(float)
    order = np.random.default_rng(0).permutation(len(points))
    found = octree_cli.features(points[order], k, device=device)["eigenvalue1"]
    for value, point in zip(found, points[order], strict=True):
        nearest = np.lexsort([*points.T[::-1], np.linalg.norm(points - point, axis=1)])[:k]
        covariance = np.cov(points[nearest].T, bias=True)
        assert value == pytest.approx(np.linalg.eigvalsh(covariance)[2], rel=1e-6)
