"""Features on both engines, against their definitions by brute force."""

import laspy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.clouds import CLOUDS, UTM
from support.oracle import distances_between, within_reach

import octree_cli
from octree_cli import Cloud, DataError, build, features, read
from octree_cli.bench import synthetic
from octree_cli.engines import choice
from octree_cli.engines.transfer import to_host

RATIOS = "linearity", "planarity", "sphericity"


def plane_of(offsets):
    """The falling eigenvalues, and the normal if it is well defined."""
    values, vectors = np.linalg.eigh(np.cov(offsets.T, bias=True))
    return values[::-1].clip(0), vectors[:, 0] if values[1] - values[0] > 0.01 * values[2] else None


def assert_as_defined(found, points, queries, is_neighbour):
    np.testing.assert_array_equal(found["neighbour_count"], is_neighbour.sum(axis=1))
    for row, query in enumerate(points if queries is None else queries):
        own, rows = {name: v[row] for name, v in found.items()}, np.flatnonzero(is_neighbour[row])
        if not len(rows):
            assert np.isnan(list(own.values())[:-1]).all()
            continue
        near = points[rows].astype(np.float64)
        (l1, l2, l3), normal = plane_of(near - near[0])
        eigenvalues = [own[f"eigenvalue{i}"] for i in "123"]
        assert eigenvalues == sorted(eigenvalues, reverse=True)
        np.testing.assert_allclose(eigenvalues, [l1, l2, l3], atol=2e-7 * l1)
        ratios = np.array([l1 - l2, l2 - l3, l3]) / (l1 or np.nan)
        np.testing.assert_allclose([own[name] for name in RATIOS], ratios, atol=1e-6)
        if len(np.unique(near, axis=0)) < 3:
            assert np.isnan([own["verticality"], own["roughness"]]).all()
        elif normal is not None:
            assert own["verticality"] == pytest.approx(1 - abs(normal[2]), abs=1e-5)
        others = (near if queries is not None else near[rows != row]) - query
        if len(others) > 2 and (normal := plane_of(others - others[0])[1]) is not None:
            expected = abs(others.mean(axis=0) @ normal)
            assert own["roughness"] == pytest.approx(expected, abs=1e-5 * abs(others).max())


@pytest.mark.parametrize(
    "shape",
    ["random", "all equal", "flat", "line", "map coordinates", "duplicates", "not finite"],
)
@settings(max_examples=8)
@given(
    seed=st.integers(0, 2**32),
    count=st.sampled_from([150, 1, 2, 33]),
    r=st.sampled_from([0.7, 0, 0.3, 2.5, np.inf]),
    is_foreign=st.booleans(),
    dtype=st.sampled_from([np.float64, np.float32]),
)
def test_a_radius_gives_the_definition(device, shape, seed, count, r, is_foreign, dtype):
    random, dtype = np.random.default_rng(seed), float if shape == "map coordinates" else dtype
    points = CLOUDS[shape](random, count).astype(dtype)
    queries = CLOUDS[shape](random, 40).astype(dtype) if is_foreign else None
    found, positions = (
        features(points, r=r, queries=queries, device=device),
        queries if is_foreign else points,
    )
    is_finite = np.isfinite(distances_between(points, positions))
    assert_as_defined(found, points, queries, within_reach(points, positions, r) & is_finite)


@pytest.mark.parametrize(("shape", "r"), [("terrain", 300), ("terrain", 40), ("station", 3)])
def test_whole_nodes_add_up_to_the_definition(device, shape, r):
    points = synthetic.cloud(shape, 40_000)
    found, rows = features(points, r=r, device=device), slice(0, 150)
    foreign = features(points, r=r, queries=points[rows], device=device)
    assert_as_defined(foreign, points, points[rows], within_reach(points, points[rows], r))
    for name in (*RATIOS, "neighbour_count"):
        np.testing.assert_allclose(found[name][rows], foreign[name], atol=1e-6)


@pytest.mark.parametrize("shift", [0, UTM], ids=["origin", "UTM"])
@pytest.mark.parametrize("is_foreign", [False, True])
def test_the_nearest_give_the_definition(device, monkeypatch, shift, is_foreign):
    monkeypatch.setattr(type(choice.choose(device).search), "piece", 900)
    points, queries = shift + 0.02 * np.random.default_rng(0).random((2, 300, 3))
    distances = distances_between(points, queries if is_foreign else points)
    queries = queries if is_foreign else None
    found = features(points, k=9, queries=queries, device=device)
    assert_as_defined(found, points, queries, distances <= np.sort(distances)[:, 8:9])


def test_piles_of_duplicates_are_added_whole(device):
    """Listing these neighbours would take terabytes."""
    points = np.repeat(UTM + np.eye(3), 100_000, axis=0)
    assert (features(points, r=0.5, device=device)["neighbour_count"] == 100_000).all()
    normals, _ = octree_cli.normals(points, r=2, device=device)
    assert abs(normals - 3**-0.5).max() < 1e-6


def test_results_live_where_the_rows_do(device):
    points = synthetic.cloud("scan", 2000)
    expected, living = (
        features(points, r=[0.2, 1], device="cpu"),
        choice.choose(device).adopt(points),
    )
    assert list(expected)[8::9] == ["neighbour_count_r0.2", "neighbour_count_r1"]
    for cloud in (living, build(living, 3, device=device)):
        for name, values in features(cloud, r=(0.2, 1)).items():
            assert type(values) is type(living)
            np.testing.assert_allclose(to_host(values), expected[name], atol=1e-5)
    assert type(features(points, k=5, queries=living)["roughness"]) is type(living)


def test_queries_that_are_all_unknown_get_nan(device):
    found = features(np.eye(3), r=1, queries=np.full((2, 3), np.nan), device=device)
    assert np.isnan(found["linearity"]).all() and found["neighbour_count"].tolist() == [0, 0]


def test_verticality_in_degrees_is_against_the_local_vertical(device):
    ground = np.random.default_rng(0).random((500, 3)) * (1e-4, 1e-4, 0) + (9, 48, 300)
    found = features(Cloud(ground, crs="EPSG:4326"), r=3, device=device)
    assert found["verticality"].max() < 1e-5 and found["neighbour_count"].min() > 20


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "give either r or k"),
        ({"k": 5, "r": 1}, "not both"),
        ({"k": 2}, "k must be 3 to"),
        ({"r": [1, -1]}, "r must be a number, 0 or more"),
        ({"r": [1, 1.0]}, "different radii"),
    ],
)
def test_bad_arguments_name_the_cause(options, cause):
    with pytest.raises(DataError, match=cause):
        features(np.eye(3), **options)


def test_the_command_takes_several_radii(octree):
    (summary,) = octree("features house.laz -r 1 2.5 -o a.laz --json").records
    assert octree("features -r 1 -r 2.5 house.laz -o b.laz").code == 0
    assert octree("run house.laz --step 'features -r 1 2.5' -o c.laz").code == 0
    expected = features(read("house.laz"), r=[1, 2.5])
    assert summary["without_plane"] == np.isnan(expected["verticality_r1"]).sum()
    for written in map(laspy.read, ("a.laz", "b.laz", "c.laz")):
        for name, values in expected.items():
            np.testing.assert_array_equal(written[name], values, strict=True)
    assert octree("convert a.laz --where 'planarity_r2.5 > 0.5' -o flat.csv").code == 0


def test_the_command_describes_other_queries(octree):
    assert octree("thin house.laz --spacing 3 -o core.laz").code == 0
    assert octree("features core.laz -k 20 --reference house.laz -o out.laz").code == 0
    core, written = read("core.laz"), read("out.laz")
    np.testing.assert_array_equal(written["classification"], core["classification"])
    expected = features(read("house.laz"), 20, queries=core)
    np.testing.assert_array_equal(written["roughness"], expected["roughness"])
