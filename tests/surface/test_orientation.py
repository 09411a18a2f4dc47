"""Consistent normals on both engines."""

import numpy as np
import pytest
from support.clouds import CLOUDS, UTM
from support.shapes import TILT, box, hills, sphere, torus

from octree_cli import Cloud, DataError, build, normals


def inverted(points, truth, device, **options):
    """The share of normals that clearly point the wrong way."""
    found, _ = normals(points, consistent=True, device=device, **options)
    return ((found * truth).sum(axis=1) < -0.5).mean()


@pytest.mark.parametrize("options", [{}, {"k": 8}, {"k": 100}, {"r": 0.15}])
def test_a_torus_faces_out_of_its_hole_too(device, options):
    assert inverted(*torus(10_000), device, **options) == 0


@pytest.mark.parametrize(("spacings", "k"), [(3, None), (2.2, None), (1.8, 8)])
def test_the_faces_of_a_thin_plate_point_apart(device, spacings, k):
    points, truth = box(20_000, (1, 1, spacings * 0.01))
    assert inverted(points @ TILT, truth @ TILT, device, k=k) < 0.005


def test_a_plate_too_thin_to_resolve_is_one_sheet(device):
    points, _ = box(20_000, (1, 1, 0.005))
    assert inverted(points, np.array([0, 0, 1]), device) < 0.001


@pytest.mark.parametrize("seed", range(4))
def test_each_object_faces_outward_even_if_they_touch_or_strays_lie_between(device, seed):
    shapes = sphere(4000, seed), torus(6000, seed), box(5000, (1, 2, 1), seed), sphere(4000, 9)
    shifts = (0, 0, 0), (2.6, 0, 0), (0, 0, 1.8), (0, 2, 0)
    points = np.vstack([own + shift for (own, _), shift in zip(shapes, shifts, strict=True)])
    strays = np.vstack([np.random.default_rng(seed).uniform(-1, 3, (40, 3)), [1e6, 0, 0]])
    truth = np.vstack([*(own for _, own in shapes), 0 * strays])
    assert inverted(np.vstack([points, strays]), truth, device) < 0.005  # where they touch


def test_open_parts_face_up(device):
    ball, _ = sphere(6000)
    bowl, dome = ball[ball[:, 2] < -0.2], ball[ball[:, 2] > 0.2] + (3, 0, 0)
    for points in np.vstack([bowl, dome]), hills(5000) + UTM:
        assert (normals(points, consistent=True, device=device).normals[:, 2] > 0).all()


def test_noise_and_duplicates_turn_no_region_over(device):
    points, truth = torus(10_000)
    noisy = points + np.random.default_rng(1).normal(0, 0.015, points.shape)
    assert inverted(noisy, truth, device) < 0.002
    assert inverted(points.repeat(5, axis=0), truth.repeat(5, axis=0), device) < 0.002


@pytest.mark.parametrize("name", CLOUDS)
@pytest.mark.parametrize("count", [1, 2, 5, 300])
def test_only_signs_differ_from_the_plain_normals(device, name, count):
    points = CLOUDS[name](np.random.default_rng(count), count)
    found, plain = (normals(points, consistent=own, device=device) for own in (True, False))
    np.testing.assert_array_equal(abs(found.normals), abs(plain.normals))
    np.testing.assert_array_equal(found.curvature, plain.curvature)


def test_a_tree_and_a_cloud_in_degrees():
    points, truth = torus(5000)
    assert inverted(build(points), truth, None) == 0
    assert inverted(Cloud(points + UTM, crs=25832).to_crs(4326), truth, None) == 0
    south = Cloud(hills(3000) + UTM, crs=32733).to_crs(4326)
    assert inverted(south, np.array([0, 0, 1]), None) == 0


def test_it_excludes_the_other_orientations():
    with pytest.raises(DataError, match="not both"):
        normals(sphere(50)[0], consistent=True, outward=True)
