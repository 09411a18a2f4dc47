"""A few far rows leave the result for the others as it was."""

import tracemalloc

import numpy as np
import pytest
from scipy.spatial import cKDTree
from support.clouds import UTM

import octree_cli
from octree_cli import DataError, build
from octree_cli.bench import synthetic
from octree_cli.space import lattice

TERRAIN = synthetic.cloud("terrain", 5000)


def sunken(count):
    return TERRAIN[:count] * (1, 1, 0) + (0, 0, -9999)


STRAYS = {
    "origin": np.zeros((1, 3)),
    "pile at the origin": np.zeros((40, 3)),
    "no height": sunken(1),
    "many without height": sunken(60),
    "both": np.vstack([sunken(3), np.zeros((2, 3))]),
    "largest float32": np.full((1, 3), -3.4e38),
}


def by_the_formula(points):
    means = cKDTree(points).query(points, 17)[0][:, 1:].mean(axis=1)
    return np.flatnonzero(means <= means.mean() + 2 * means.std(ddof=1))


@pytest.mark.parametrize("kind", STRAYS)
def test_denoise_removes_strays_and_what_it_would_without_them(device, kind):
    kept = octree_cli.denoise(np.vstack([STRAYS[kind], TERRAIN]), device=device)
    np.testing.assert_array_equal(kept - len(STRAYS[kind]), by_the_formula(TERRAIN))


def test_one_stray_hides_no_other(device):
    plot = UTM + np.random.default_rng(0).random((3000, 3)) * (300, 300, 5)
    kept = octree_cli.denoise(np.vstack([plot, (0, 0, 0), UTM - (0, 0, 9999)]), device=device)
    np.testing.assert_array_equal(kept, by_the_formula(plot))


def test_a_stray_below_a_survey_that_is_wider_than_its_depth(device):
    random = np.random.default_rng(0)
    road = UTM + random.random((150_000, 3)) * (60_000, 3, 1)
    kept = octree_cli.denoise(np.vstack([road, road[9] * (1, 1, 0) - (0, 0, 9999)]), device=device)
    np.testing.assert_array_equal(kept, by_the_formula(road))


def test_a_small_distant_site_and_ordinary_noise_are_no_strays(device):
    site = UTM + 50_000 + np.random.default_rng(0).random((200, 3)) * 50
    for points in (np.vstack([TERRAIN, site]), np.vstack([TERRAIN, TERRAIN[:9] + (0, 0, 300)])):
        np.testing.assert_array_equal(
            octree_cli.denoise(points, device=device), by_the_formula(points)
        )


def test_outward_normals_ignore_a_stray(device):
    points = UTM + synthetic.cloud("scan", 2000)
    expected = octree_cli.normals(points, outward=True, device=device).normals
    found = octree_cli.normals(np.vstack([points, (0, 0, 0)]), outward=True, device=device).normals
    np.testing.assert_allclose(found[:-1], expected, atol=1e-6)


@pytest.mark.parametrize("key_bits", [63, 4], ids=["one key", "two keys"])
@pytest.mark.parametrize("far", [0, -1e15, 1.7e308])
def test_thin_and_cluster_at_any_extent(device, monkeypatch, key_bits, far):
    points = (UTM + synthetic.cloud("scan", 3000) / 20).round(4)
    kept = octree_cli.thin(points, 0.003, device=device)
    labels = octree_cli.cluster(points, 0.003, device=device)
    assert 1 < labels.max() < len(kept) < len(points)
    monkeypatch.setattr(lattice, "_KEY_BITS", key_bits)
    points = np.vstack([points, [(far,) * 3, (np.nan, 0, 0), (-far, 1, far)]])
    np.testing.assert_array_equal(
        octree_cli.thin(points, 0.003, device=device), [*kept, 3000, 3002]
    )
    found = octree_cli.cluster(points, 0.003, device=device)
    np.testing.assert_array_equal(found[:3000, None] == found[:3000], labels[:, None] == labels)
    assert found[3001] == -1 and all((found == found[row]).sum() == 1 for row in (3000, 3002))


@pytest.mark.parametrize("cell_size", [1e-12, 1e-300, 5e-324])
def test_cells_that_are_finer_than_the_coordinates(device, cell_size):
    points = np.vstack([TERRAIN[:50], TERRAIN[:50]])
    assert octree_cli.thin(points, cell_size, device=device).tolist() == list(range(50))
    assert octree_cli.cluster(points, cell_size, device=device).max() == 49


@pytest.mark.parametrize("cell_size", [0.01, 1e-7])
def test_cluster_takes_little_memory_with_fine_cells(cell_size):
    points = synthetic.cloud("terrain", 100_000)
    octree_cli.cluster(points, cell_size, device="cpu")
    tracemalloc.start()
    octree_cli.cluster(points, cell_size, device="cpu")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak + points.nbytes < 150 * len(points)


def test_a_build_that_strays_prevent_names_them(device):
    points = np.insert(TERRAIN, [7, 300], [(0, 0, 0), (np.nan, 0, 0)], axis=0)
    with pytest.raises(DataError, match=r"counting from 0: row 7 at \(0.0, 0.0, 0.0\); remove"):
        build(points, cell_size=1, device=device)
    with pytest.raises(DataError, match=r"smallest cell size is 0.000482$"):
        build(TERRAIN, cell_size=1e-6, device=device)


def test_a_sharded_build_names_them_too(octree, scheduler):
    np.save("a.npy", TERRAIN)
    np.save("b.npy", np.vstack([TERRAIN[:3], np.zeros((7, 3))]))
    failed = octree(f"build a.npy b.npy --cell-size 1 --scheduler {scheduler}")
    assert failed.code == 1 and "row 5003 at" in failed.err and "and 2 more" in failed.err
