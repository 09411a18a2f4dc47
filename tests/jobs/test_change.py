"""M3C2 on both engines, against its definition by brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.clouds import CLOUDS, UTM
from support.shapes import hills, sphere

from octree_cli import Cloud, DataError, build, change


def by_brute_force(before, after, core, normal_radius, radius, max_distance, error):
    """Each core point's change, level and counts; NaN where the normal is ill-defined."""
    rows = np.full((len(core), 4), np.nan)
    for row, point in zip(rows, core.astype(np.float64), strict=True):
        offsets = [epoch - point for epoch in (before, after)]
        beyond = np.linalg.norm(offsets[0], axis=1) - normal_radius
        near = offsets[0][beyond <= 0]
        variances, axes = np.linalg.eigh(np.cov(near.T) if len(near) > 3 else np.zeros((3, 3)))
        if not variances[1] - variances[0] > 0.01 * variances[2] or abs(beyond).min() < 1e-4:
            continue
        normal, heights = axes[:, 0] * np.sign(axes[2, 0]), []
        for own in offsets:
            along = own @ normal
            beside = np.linalg.norm(own - along[:, None] * normal, axis=1)
            heights.append(along[(beside <= radius) & (abs(along) <= max_distance)])
        row[2:] = len(heights[0]), len(heights[1])
        if row[2:].min() >= 3:
            spread = np.sqrt(sum(own.var(ddof=1) / len(own) for own in heights))
            row[:2] = heights[1].mean() - heights[0].mean(), 1.96 * (spread + error)
    return rows


@settings(max_examples=25)
@given(
    seed=st.integers(0, 2**32),
    sizes=st.sampled_from([(8, 4, 3), (10, 30, 40), (5, 1.5, 0.5), (40, 12, 100)]),
    kind=st.sampled_from(["float32", "mixed", "map", "piles", "foliage"]),
    has_core=st.booleans(),
)
def test_it_is_as_defined(device, seed, sizes, kind, has_core):
    random = np.random.default_rng(seed)
    depth = 4 if kind == "foliage" else 0.2
    before, after, core = (
        hills(count, seed + count) + random.normal(0, depth, (count, 3))
        for count in (1500, 2100, 100)
    )
    if kind == "map":
        before, after, core = before + UTM, after + UTM, core + UTM
    if kind in ("float32", "mixed"):
        before, after = before.astype("f4"), after.astype("f4" if kind == "float32" else "f8")
    if kind == "piles":
        after = after[:40].repeat(70, axis=0)
    found = change(
        before,
        after,
        *sizes,
        core=core if has_core else None,
        registration_error=0.1,
        device=device,
    )
    expected = by_brute_force(before, after, core if has_core else before[:100], *sizes, 0.1)
    columns = np.column_stack(
        [found.change, found.detection_level, found.count_before, found.count_after]
    )[:100]
    # A point may lie on a cylinder to within the rounding of the normal.
    is_same = (columns[:, 2:] == expected[:, 2:]).all(axis=1)
    assert (~is_same & ~np.isnan(expected[:, 2])).sum() <= 3
    np.testing.assert_allclose(columns[is_same], expected[is_same], atol=2e-5)
    np.testing.assert_array_equal(found.significant, abs(found.change) > found.detection_level)


def epochs():
    random = np.random.default_rng(5)
    before, after = (
        hills(20_000, seed) * (1, 1, 0.2) + random.normal(0, 0.03, (20_000, 3)) for seed in (0, 1)
    )
    after[:, 2] += 0.15 * (after[:, 0] < 30) - 0.15 * (after[:, 0] > 70)
    return before + UTM, after + UTM


def test_the_defaults_find_a_change_well_under_the_spacing(device):
    before, after = epochs()
    found, east = change(before, after, device=device), before[:, 0] - UTM[0]
    assert found[5:] == pytest.approx((4.2, 2.1, 10.5), rel=0.1)
    for where, expected in (east < 27, 0.15), (abs(east - 50) < 17, 0), (east > 73, -0.15):
        assert np.median(found.change[where]) == pytest.approx(expected, abs=0.003)
        assert found.significant[where].mean() == pytest.approx(1 if expected else 0.05, abs=0.03)


def test_trees_degrees_and_shuffled_rows_give_the_same():
    before, after = epochs()
    expected = change(before, after)
    of_trees = change(build(before), build(after[::-1]))
    assert of_trees[5:] == expected[5:]
    np.testing.assert_allclose(of_trees.change, expected.change, atol=1e-6)
    in_degrees = change(
        *(Cloud(own, crs=25832).to_crs(4326) for own in (before, after)), *expected[5:]
    )
    assert np.nanmedian(abs(in_degrees.change - expected.change)) < 1e-3


def test_normals_may_face_a_position(device):
    found = change(sphere(5000)[0], 1.02 * sphere(5000, 1)[0], towards=(0, 0, 0), device=device)
    assert found.change == pytest.approx(-0.02, abs=0.006)


def test_a_grid_on_the_radius_counts_evenly(device):
    grid = np.indices((21, 21, 1)).reshape(3, -1).T * 0.1 + UTM
    found = change(
        grid, grid + (0, 0, 0.3), 0.25, 0.2, 0.3, core=grid[[110, 220, 330]], device=device
    )
    assert (found.count_before == 13).all() and (found.count_after == 13).all()
    assert found.change == pytest.approx(0.3)


@pytest.mark.parametrize("name", CLOUDS)
def test_an_awkward_cloud_has_not_changed_from_itself(device, name):
    points = CLOUDS[name](np.random.default_rng(0), 300)
    found = change(points, points.copy(), 1, 0.5, 1, device=device)
    assert not np.nan_to_num(found.change).any() and not found.significant.any()
    np.testing.assert_array_equal(found.count_before, found.count_after)
    np.testing.assert_array_equal(np.isnan(found.change), found.count_before < 3)


def test_device_arrays_give_device_arrays(cupy):
    found = change(*map(cupy.asarray, epochs()))
    assert all(isinstance(own, cupy.ndarray) for own in found[:5])
    assert found[5:] == change(*epochs(), device="cpu")[5:]


@pytest.mark.parametrize(
    "options",
    [{"radius": 0}, {"max_distance": -1}, {"registration_error": -1}, {"min_points": 1}, {}],
)
def test_wrong_options_and_too_few_points_are_refused(options):
    with pytest.raises(DataError, match=next(iter(options), "spacing")):
        change(np.eye(3), np.eye(3), **options)
