"""`thin --spacing` on both engines, against brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import cKDTree
from support.clouds import CLOUDS, UTM

from octree_cli import DataError, read, thin
from octree_cli.bench import synthetic


def assert_spaced(points, kept, spacing):
    assert (np.diff(kept) > 0).all()
    finite, peer = points[np.isfinite(points).all(axis=1)], cKDTree(points[kept])
    assert peer.query(points[kept], 2)[0][:, 1].min() >= spacing
    assert peer.query(finite)[0].max() < spacing


@pytest.mark.parametrize("shape", sorted(CLOUDS.keys() - {"denormal"}))
@settings(max_examples=10)
@given(
    seed=st.integers(0, 2**32),
    count=st.sampled_from([900, 1, 2, 70]),
    spacing=st.sampled_from([0.23, 0.0371, 1.7, 99.0, 1e-7]),
    dtype=st.sampled_from([np.float64, np.float32]),
)
def test_kept_points_are_apart_and_cover_the_others(device, shape, seed, count, spacing, dtype):
    dtype = float if shape == "map coordinates" else dtype
    points = CLOUDS[shape](np.random.default_rng(seed), count).astype(dtype)
    kept = thin(points, spacing=spacing, device=device)
    assert_spaced(points, kept, spacing)
    np.testing.assert_array_equal(kept, thin(points, spacing=spacing, device="cpu"))


@pytest.mark.parametrize(
    ("shape", "spacing"), [("terrain", 2.0001), ("station", 0.4), ("scan", 0.01)]
)
def test_large_clouds_are_the_same_on_both_engines(device, shape, spacing):
    points = synthetic.cloud(shape, 200_000)
    kept = thin(points, spacing=spacing, device=device)
    assert_spaced(points, kept, spacing)
    np.testing.assert_array_equal(kept, thin(points, spacing=spacing, device="cpu"))


@pytest.mark.parametrize(("shift", "dtype"), [(0, np.float32), (0, np.float64), (UTM, np.float64)])
def test_a_grid_stays_regular(device, shift, dtype):
    steps = np.indices((30, 30, 4)).reshape(3, -1).T
    points = (shift + 0.1 * steps).astype(dtype)
    assert len(thin(points, spacing=0.1, device=device)) == len(points)
    kept = thin(points, spacing=0.2, device=device)
    np.testing.assert_array_equal(kept, np.flatnonzero((steps % 2 == 0).all(axis=1)))


def test_a_far_point_changes_nothing(device):
    points = synthetic.cloud("terrain", 3000)
    kept = thin(np.vstack([points, [-1e17] * 3]), spacing=30, device=device)
    np.testing.assert_array_equal(kept, [*thin(points, spacing=30, device=device), 3000])


@pytest.mark.parametrize("other", [{"cell_size": 1}, {"level": 2}, {"centroid": True}])
def test_it_goes_with_no_other_rule(other):
    with pytest.raises(DataError, match="not both"):
        thin(np.eye(3), spacing=1, **other)


def test_the_command_keeps_the_points_as_they_are(octree):
    (summary,) = octree("thin house.laz --spacing 1.5 -o out.laz --json").records
    source, written = read("house.laz"), read("out.laz")
    kept = thin(source, spacing=1.5)
    assert summary["kept"] == len(kept) < len(source) / 2
    np.testing.assert_array_equal(written.las.rows, source.las.rows[kept])
