"""The distance to a mesh on both engines, against brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import ConvexHull
from support.clouds import UTM
from support.shapes import BOX_CORNERS, BOX_FACES, from_torus, sphere, torus

from octree_cli import Cloud, DataError, Mesh, distance, distance_statistics, mesh


def by_brute_force(points, vertices, faces):
    """The nearest point is on an edge, or else it is the least-squares one in the plane."""
    least = np.full(len(points), np.inf)
    for corners in vertices[faces].astype(np.float64):
        for start, end in zip(corners, np.roll(corners, 1, axis=0), strict=True):
            shares = (points - start) @ (end - start) / (((end - start) ** 2).sum() or 1)
            steps = points - start - shares.clip(0, 1)[:, None] * (end - start)
            least = np.minimum(least, np.linalg.norm(steps, axis=1))
        edges, offsets = corners[1:] - corners[0], points - corners[0]
        weights = np.linalg.lstsq(edges.T, offsets.T)[0].T
        is_inside = (weights >= 0).all(axis=1) & (weights.sum(axis=1) <= 1)
        heights = np.linalg.norm(offsets - weights @ edges, axis=1)
        least = np.where(is_inside, np.minimum(least, heights), least)
    return least


def winding_numbers(points, vertices, faces):
    a, b, c = (vertices[faces[:, corner]] - points[:, None] for corner in range(3))
    a, b, c = (own / np.linalg.norm(own, axis=2, keepdims=True) for own in (a, b, c))
    below = 1 + (a * b + b * c + c * a).sum(axis=2)
    return np.arctan2((a * np.cross(b, c)).sum(axis=2), below).sum(axis=1) / (2 * np.pi)


def soup(random, count, kind):
    corners = random.normal(size=(count, 1, 3)) + random.normal(0, 0.2, (count, 3, 3))
    if kind == "huge":
        corners[::9] *= 1e4 * random.normal(size=corners[::9].shape)
    if kind == "thin":
        widths = 10.0 ** random.uniform(-17, -2, (count, 1))
        corners[:, 2] = (corners[:, 0] + corners[:, 1]) / 2 + widths * random.normal(
            size=(count, 3)
        )
    if kind == "degenerate":
        corners[:, 2], corners[::2, 1] = corners[:, 0], corners[::2, 0]
    return corners.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3)


@settings(max_examples=30)
@given(
    seed=st.integers(0, 2**32),
    count=st.sampled_from([1, 2, 16, 17, 33, 300, 1100]),
    kind=st.sampled_from(["plain", "huge", "thin", "degenerate"]),
    shift=st.sampled_from([0, UTM]),
)
def test_distances_are_exact(device, seed, count, kind, shift):
    random = np.random.default_rng(seed)
    vertices, faces = soup(random, count, kind)
    points = np.vstack([random.normal(0, 2, (300, 3)), vertices[:9], [[1e5, 0, 0]]]) + shift
    found = distance(points, Mesh(vertices + shift, faces), device=device)
    expected = by_brute_force(points, vertices + shift, faces)
    np.testing.assert_allclose(found, expected, 1e-12, 2e-8 if kind == "thin" else 1e-10)


def spiky(random):
    """Closed, with knife edges and saddles."""
    directions = sphere(40, random.integers(1000))[0]
    faces = ConvexHull(directions).simplices
    faces = np.where(np.linalg.det(directions[faces])[:, None] > 0, faces, faces[:, ::-1])
    return directions * random.choice([0.1, 1, 3], (40, 1)), faces


@settings(max_examples=15)
@given(seed=st.integers(0, 2**32), is_soup=st.booleans())
def test_the_sign_is_right_at_edges_and_corners(device, seed, is_soup):
    vertices, faces = spiky(random := np.random.default_rng(seed))
    middles = vertices[faces[:, :2]].mean(axis=1)
    near = np.vstack([vertices, middles]).repeat(8, axis=0)
    points = near + random.normal(size=near.shape) * 10 ** random.uniform(-6, 0, (len(near), 1))
    is_inside = winding_numbers(points, vertices, faces) > 0.5
    if is_soup:  # with degenerate faces along the edges too
        faces = np.vstack([faces, faces[:, [0, 1, 1]]])
        vertices, faces = vertices[faces].reshape(-1, 3), np.arange(faces.size).reshape(-1, 3)
    found = distance(points, Mesh(vertices, faces), signed=True, device=device)
    np.testing.assert_array_equal(found < 0, is_inside)
    np.testing.assert_array_equal(
        abs(found), distance(points, Mesh(vertices, faces), device=device)
    )


def test_a_grid_around_a_box_meets_every_tie(device):
    points = np.indices((13, 13, 13)).reshape(3, -1).T / 4 - 1
    beyond = abs(points - 0.5) - 0.5
    expected = np.linalg.norm(beyond.clip(0), axis=1) + beyond.max(axis=1).clip(None, 0)
    found = distance(points + UTM, Mesh(BOX_CORNERS + UTM, BOX_FACES), signed=True, device=device)
    np.testing.assert_allclose(found, expected, atol=1e-15)
    assert not np.signbit(found[expected == 0]).any()


@pytest.mark.parametrize("count", [3, 16, 1000])
def test_every_face_may_tie_for_nearest(device, count):
    angles, around = np.arange(count) * 2 * np.pi / count, np.arange(count)
    rim = np.column_stack([np.cos(angles), np.sin(angles), np.full(count, -1)])
    faces = np.column_stack([np.full(count, count), around, np.roll(around, -1)])
    cone, points = np.vstack([rim, [0, 0, 0]]), [[0.0, 0, 1], [0, 0, 2]]
    for turn, expected in (1, [1, 2]), (-1, [-1, -2]):
        found = distance(points, Mesh(cone, faces[:, ::turn]), signed=True, device=device)
        np.testing.assert_allclose(found, expected, 1e-14)


def test_a_fine_mesh(device):
    surface, points = (
        mesh(*torus(20_000), 7),
        np.random.default_rng(0).uniform(-1.5, 1.5, (9000, 3)),
    )
    np.testing.assert_allclose(
        distance(points, surface, signed=True, device=device), from_torus(points), atol=0.004
    )


def test_rows_and_faces_that_are_not_finite_are_left_out(device):
    vertices = np.vstack([BOX_CORNERS, [np.nan, 0, 0], [np.inf, 0, 0]]).astype(np.float32)
    surface = Mesh(vertices, np.vstack([[0, 1, 8], [0, 1, 9], BOX_FACES]))
    found = distance(np.float32([[np.nan, 0, 0], [3, 0, 0]]), surface, device=device)
    np.testing.assert_array_equal(found, np.float32([np.nan, 2]), strict=True)
    for faces in [[0, 1, 8]], np.zeros((0, 3), int):
        with pytest.raises(DataError, match="no face"):
            distance(BOX_CORNERS, Mesh(vertices, faces), device=device)


def test_a_cloud_gives_the_sign_by_its_normals(device):
    points, normals = sphere(4000)
    normals[::3] = np.nan
    reference = Cloud(points, dict(zip(("nx", "ny", "nz"), normals.T, strict=True)))
    queries = np.vstack([0.9 * sphere(200, 1)[0], 1.2 * sphere(200, 2)[0], [[np.nan] * 3]])
    found = distance(queries, reference, signed=True, device=device)
    np.testing.assert_array_equal(np.sign(found), [-1] * 200 + [1] * 200 + [np.nan])
    assert distance_statistics(found) == distance_statistics(distance(queries, points))
    with pytest.raises(DataError, match="faces or normals"):
        distance(queries, points, signed=True, device=device)
