"""Alignment on both engines."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.clouds import CLOUDS, UTM
from support.shapes import BOX_CORNERS, BOX_FACES, box, sphere, torus

from octree_cli import AlignmentError, Cloud, DataError, Mesh, align, build
from octree_cli.bench import synthetic
from octree_cli.registration import icp


def lumpy(count, seed):
    """A closed shape without symmetry, about 2.5 across."""
    rays, _ = sphere(count, seed)
    waves = np.sin(rays @ np.random.default_rng(99).normal(0, 3, (3, 8)) + np.arange(8))
    return rays * (1 + 0.07 * waves.sum(axis=1))[:, None]


def town(seed, plan):
    random, planning = np.random.default_rng(seed), np.random.default_rng(plan)
    houses = [
        box(1000, sizes, seed)[0] + (*planning.uniform(10, 90, 2), sizes[2] / 2)
        for sizes in planning.uniform(4, 14, (8, 3))
    ]
    points = np.vstack([random.random((20_000, 3)) * (100, 100, 0), *houses])
    return points + random.normal(0, 0.01, points.shape)


def displaced(points, seed, degrees=15, step=0.25):
    """About their centre; by any angle if `degrees` is None."""
    random = np.random.default_rng(seed + 500)
    axis, direction = sphere(2, seed + 500)[0]
    turn = Rotation.from_rotvec(axis * (degrees or random.uniform(60, 180)), degrees=True)
    centre = points.mean(axis=0)
    return turn.apply(points - centre) + centre + step * direction


def miss(found, source, truth):
    return np.linalg.norm(Cloud(source).transformed(found.matrix).points - truth, axis=1).max()


@pytest.mark.parametrize("shift", [0, UTM])
@pytest.mark.parametrize("seed", range(2))
def test_two_scans_from_a_rough_start(device, shift, seed):
    truth, reference = lumpy(20_000, 0) + shift, lumpy(20_000, 1) + shift
    found = align(source := displaced(truth, seed), reference, device=device)
    assert miss(found, source, truth) < 2e-4
    assert (found.overlap > 0.98, found.rms < 1e-3, found.free) == (True, True, [])
    np.testing.assert_allclose(found.matrix[:3, :3] @ found.matrix[:3, :3].T, np.eye(3), atol=1e-12)


def test_a_copy_comes_back_to_its_rounding(device):
    truth = lumpy(10_000, 0)
    found = align(source := displaced(truth, 0), build(truth), device=device)
    assert miss(found, source, truth) < 1e-6


@pytest.mark.parametrize("seed", range(3))
def test_half_overlap_with_noise_and_outliers(device, seed):
    random, (one, other) = np.random.default_rng(seed), (lumpy(30_000, own) for own in (7, 8))
    truth, reference = (
        np.vstack([own + random.normal(0, 0.002, own.shape), random.uniform(-1.3, 1.3, (2000, 3))])
        for own in (one[one[:, 0] < 0.33], other[other[:, 0] > -0.33])
    )
    found = align(source := displaced(truth, seed), reference, device=device)
    assert miss(found, source, truth) < 2e-3
    assert found.overlap == pytest.approx(0.5, abs=0.1)


def test_wooded_terrain_that_has_changed_in_part(device):
    truth, reference = np.array_split(synthetic.cloud("terrain", 200_000), 2)
    reference[:, 2] += 2 * (np.sin(reference[:, 0] / 80) * np.sin(reference[:, 1] / 70) > 0.5)
    found = align(source := displaced(truth, 0, 3, 20), reference, device=device)
    assert miss(found, source, truth) < 0.1


@pytest.mark.parametrize("count", [150, 5000])
def test_to_the_triangles_of_a_mesh(device, count):
    sizes = np.array([1, 0.7, 0.5])
    truth, design = box(count, sizes)[0] + UTM, Mesh((BOX_CORNERS - 0.5) * sizes + UTM, BOX_FACES)
    found = align(source := displaced(truth, 0, 10, 0.05), design, device=device)
    assert miss(found, source, truth) < 1e-6


@pytest.mark.parametrize("seed", range(3))
def test_a_search_finds_any_pose_and_always_the_same(device, seed):
    one, other = lumpy(15_000, 0), lumpy(15_000, 1)
    truth, reference = one[one[:, 0] < 0.5], other[other[:, 0] > -0.5]
    source = displaced(truth, seed, None, 100)
    found = align(source, reference, search=True, device=device)
    assert miss(found, source, truth) < 1e-3
    if not seed:
        again = align(source, reference, search=True, device=device)
        np.testing.assert_array_equal(again.matrix, found.matrix)
        with pytest.raises(AlignmentError, match="search=True"):
            align(source, reference, device=device)


def test_a_start_with_few_digits_in_map_coordinates(device):
    truth, turn = lumpy(8000, 0) + UTM, Rotation.from_rotvec([0, 0.3, 2]).as_matrix()
    initial = np.column_stack([turn, UTM + 0.1]).round(4)
    source = (truth - UTM) @ turn
    assert (
        miss(align(source, lumpy(8000, 1) + UTM, initial=initial, device=device), source, truth)
        < 1e-3
    )


def pipe(seed):
    around, along = np.random.default_rng(seed).random((2, 10_000))
    return np.column_stack([8 * along, np.cos(2 * np.pi * around), np.sin(2 * np.pi * around)])


def plane(seed):
    return np.random.default_rng(seed).random((10_000, 3)) * (8, 8, 0)


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize(
    ("shape", "undone", "free"),
    [
        (
            plane,
            (0, 0, 0.3),
            ["shift along (1, 0, 0)", "shift along (0, 1, 0)", "turn about (0, 0, 1)"],
        ),
        (pipe, (0, 0.2, 0.3), ["shift along (1, 0, 0)", "turn about (1, 0, 0)"]),
    ],
)
def test_free_motions_are_named_and_not_made(device, noise, shape, undone, free):
    source, reference = (
        shape(seed) + np.random.default_rng(9 + seed).normal(0, noise, (10_000, 3))
        for seed in (0, 1)
    )
    found = align(source := source + (0.4, 0.2, 0.3), reference, device=device)
    assert found.free == free
    assert miss(found, source, source - undone) < 0.004


def town_from_the_air(seed, pitch, plan=0):
    """Two kilometres of roofs and streets, without walls. The coarser cells blur them."""
    random, planning = np.random.default_rng(seed), np.random.default_rng(plan)
    blocks, within = np.divmod(places := random.uniform(0, 2000, (300_000, 2)), 60)
    houses = planning.uniform((24, 24, 8, 8, 5, 0), (36, 36, 22, 22, 35, np.pi), (34, 34, 6))
    x, y, width, length, height, angle = houses[*blocks.astype(int).T].T
    offsets = ((within[:, 0] - x) + 1j * (within[:, 1] - y)) * np.exp(1j * angle)
    from_eaves = width - abs(offsets.real)
    roofs = ((from_eaves > 0) & (abs(offsets.imag) < length)) * (height + pitch * from_eaves)
    return np.column_stack([places, roofs + random.normal(0, 0.02, len(roofs))]) + UTM


def test_flat_roofs_fix_only_the_height(device):
    source = town_from_the_air(1, pitch=0) + (2, -1, 1.5)
    found = align(source, town_from_the_air(2, pitch=0), device=device)
    assert found.free == ["shift along (1, 0, 0)", "shift along (0, 1, 0)", "turn about (0, 0, 1)"]
    assert miss(found, source, source - (0, 0, 1.5)) < 0.01


def test_pitched_roofs_give_the_true_pose_or_none(device):
    truth, reference = town_from_the_air(1, 0.6), town_from_the_air(2, 0.6)
    found = align(source := displaced(truth, 0, 0.5, 10), reference, device=device)
    assert miss(found, source, truth) < 0.02
    with pytest.raises(AlignmentError, match="do not match"):
        align(town_from_the_air(1, 0.6, plan=1), reference, device=device)


@pytest.mark.parametrize("count", [150, 1500, 10_000])
def test_a_sparse_source_over_a_town_gives_the_true_pose(device, count):
    truth, reference = town_from_the_air(1, 0.6)[:count], town_from_the_air(2, 0.6)
    found = align(source := truth + (4, -3, 2), reference, device=device)
    assert found.free == []
    assert miss(found, source, truth) < 0.1


@pytest.mark.parametrize("count", [400, 10_000])
def test_a_sparse_source_of_another_town_is_refused(device, count):
    source, reference = town_from_the_air(1, 0.6, plan=1)[:count], town_from_the_air(2, 0.6)
    with pytest.raises(AlignmentError, match="do not match"):
        align(source, reference, device=device)


def test_the_noise_of_a_plane_does_not_hold_a_sparse_source(device):
    random = np.random.default_rng(0)
    plane = np.column_stack([random.uniform(0, 100, (20_300, 2)), random.normal(0, 0.05, 20_300)])
    found = align(source := plane[:300] + (2, -1, 1), plane[300:], device=device)
    assert len(found.free) == 3
    assert miss(found, source, source - (0, 0, 1)) < 0.05


MISMATCHES = {
    "other shapes": lambda: (sphere(8000)[0], torus(8000)[0]),
    "other sizes": lambda: (1.15 * lumpy(8000, 0), lumpy(8000, 1)),
    "only the ground": lambda: (town(0, 1), town(1, 2)),
    "volumes": lambda: tuple(np.random.default_rng(0).random((2, 8000, 3))),
}


@pytest.mark.parametrize("search", [False, True])
@pytest.mark.parametrize("name", MISMATCHES)
def test_no_fit_is_claimed_for_clouds_that_do_not_match(device, name, search):
    with pytest.raises(AlignmentError, match=r"do not match|no surface"):
        align(*MISMATCHES[name](), search=search, device=device)


def test_no_fit_is_claimed_without_convergence(monkeypatch):
    monkeypatch.setattr(icp, "MOST_ITERATIONS", 1)
    with pytest.raises(AlignmentError, match="no convergence"):
        align(lumpy(8000, 0) + 0.01, lumpy(8000, 1))


@pytest.mark.parametrize("name", CLOUDS)
@pytest.mark.parametrize("count", [1, 20, 400])
def test_awkward_clouds_stay_on_themselves_or_give_an_error(device, name, count):
    points = CLOUDS[name](np.random.default_rng(count), count)
    try:
        found = align(points, points, device=device)
    except (AlignmentError, DataError) as error:
        assert any(word in str(error) for word in ("surface", "far apart"))
    else:
        np.testing.assert_allclose(found.matrix, np.eye(4), atol=1e-6)


def test_wrong_inputs_are_refused():
    points = lumpy(500, 0)
    with pytest.raises(DataError, match="must be rigid"):
        align(points, points, initial=np.diag([2.0, 2, 2, 1]))
    with pytest.raises(DataError, match="one unit of length"):
        align(Cloud(points, crs=4326), points)
    with pytest.raises(DataError, match="the reference: no point"):
        align(points, points * np.nan)
