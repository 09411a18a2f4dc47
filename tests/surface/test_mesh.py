"""Poisson reconstruction on both engines."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree
from support.clouds import CLOUDS, UTM
from support.shapes import TILT, box, from_torus, hills, sphere, topology, torus, volume

from octree_cli import Cloud, DataError, Mesh, TooLargeError, build, distance, mesh
from octree_cli.engines import choice
from octree_cli.engines.transfer import to_host
from octree_cli.space.morton import Cube
from octree_cli.surface import contour, reconstruction, refinement, samples

BALL = 4 * np.pi / 3
A_SPHERE = (1, 2, 0)


def uneven_sphere():
    """One half is a hundred times as dense as the other."""
    dense, sparse = sphere(100_000)[0], sphere(1000, 1)[0]
    return np.vstack([dense[dense[:, 0] > 0], sparse[sparse[:, 0] <= 0]])


@pytest.mark.parametrize("with_normals", [True, False])
def test_a_torus_is_watertight_and_near_the_truth(device, with_normals):
    points, normals = torus(20_000)
    found = mesh(points, normals if with_normals else None, 6, device=device)
    assert topology(found) == (1, 0, 0)
    assert found.is_watertight
    assert volume(found) == pytest.approx(2 * np.pi**2 * 0.35**2, rel=0.005)
    cell = 1.1 * 2.7 / 64
    assert np.abs(from_torus(found.vertices)).mean() < 0.012 * cell
    assert distance(torus(2000, 1)[0], found).mean() < 0.015 * cell


@pytest.mark.parametrize("rotation", [np.eye(3), TILT])
def test_a_box_has_flat_faces(device, rotation):
    points, normals = box(30_000, (1, 0.7, 0.5))
    found = mesh(points @ rotation, normals @ rotation, device=device)
    assert topology(found) == A_SPHERE
    assert volume(found) == pytest.approx(0.35, rel=0.002)
    assert np.median(distance(points @ rotation, found)) < 2e-4


@pytest.mark.parametrize("spacings", [0.3, 1, 2])
def test_noise_needs_no_options(device, spacings):
    points, _ = sphere(30_000)
    noise = np.random.default_rng(1).normal(0, spacings * 0.02, points.shape)
    found = mesh(points + noise, device=device)
    assert topology(found) == A_SPHERE
    assert np.abs(np.linalg.norm(found.vertices, axis=1) - 1).mean() < spacings * 0.02 / 2


def test_there_are_no_cracks_where_the_density_jumps(device):
    found = mesh(uneven_sphere(), device=device)
    assert topology(found) == A_SPHERE
    assert volume(found) == pytest.approx(BALL, rel=0.005)
    assert (found.vertices[:, 0] < -0.3).sum() < (found.vertices[:, 0] > 0.3).sum() / 10


@pytest.mark.parametrize("kind", ["scattered", "groups", "origin", "duplicates", "not finite"])
def test_strays_change_neither_the_depth_nor_the_shape(device, kind):
    points, random = sphere(10_000)[0] + UTM, np.random.default_rng(0)
    strays = {
        "scattered": UTM + random.uniform(-3, 3, (60, 3)),
        "groups": UTM
        + np.repeat([[3, 0, 0], [0, 90, 0]], 7, axis=0)
        + random.normal(0, 0.01, (14, 3)),
        "origin": np.zeros((300, 3)),
        "duplicates": points.repeat(6, axis=0),
        "not finite": np.full((50, 3), np.nan),
    }[kind]
    found, clean = (mesh(own, device=device) for own in (np.vstack([strays, points]), points))
    assert topology(found) == A_SPHERE
    assert len(found.faces) == pytest.approx(len(clean.faces), rel=0.15)
    assert np.abs(np.linalg.norm(found.vertices - UTM, axis=1) - 1).mean() < 0.001


def test_several_objects_each_face_outward(device):
    parts = sphere(8000)[0], 0.3 * sphere(2000)[0] + (1.6, 0, 0), torus(10_000)[0] + (0, 3, 0)
    found = mesh(np.vstack(parts), device=device)
    assert topology(found) == (3, 4, 0)
    assert volume(found) == pytest.approx(1.027 * BALL + 2 * np.pi**2 * 0.35**2, rel=0.005)


def test_given_normals_keep_the_two_faces_of_a_thin_plate(device):
    points, normals = box(20_000, (1, 1, 0.02))
    found = mesh(points @ TILT, normals @ TILT, 7, device=device)
    assert found.is_watertight
    assert volume(found) == pytest.approx(0.02, rel=0.1)


def test_a_terrain_is_a_sheet_unless_it_is_to_be_closed(device):
    points = hills(10_000) + UTM
    sheet, closed = (mesh(points, closed=closed, device=device) for closed in (False, True))
    assert topology(sheet)[:2] == (1, 1)
    assert not sheet.is_watertight
    assert KDTree(points).query(sheet.vertices)[0].max() < 5
    a, b, c = sheet.vertices[sheet.faces].transpose(1, 0, 2)
    assert (np.cross(b - a, c - a)[:, 2] > 0).mean() > 0.999
    assert topology(closed) == A_SPHERE
    assert volume(closed) > 100**2 * 10


def test_a_room_seen_from_inside_has_one_wall(device):
    points, normals = box(10_000, (4, 3, 2))
    found = mesh(points, -normals, closed=True, device=device)
    assert topology(found) == A_SPHERE
    assert volume(found) == pytest.approx(-24, rel=0.01)


@settings(max_examples=15)
@given(seed=st.integers(0, 2**32), share=st.floats(0.2, 0.8))
def test_any_values_on_any_tree_give_a_closed_manifold(device, seed, share):
    random, engine = np.random.default_rng(seed), choice.choose(device)
    points, ones = random.uniform(0.1, 0.9, (12, 3)), np.ones(12)
    scales = 0.5 ** random.uniform(1, 7, 12)
    oriented = samples.OrientedPoints(*map(engine.adopt, (points, points, ones, ones, scales)))
    root = refinement.root_around(Cube((0.0, 0.0, 0.0), 1.0))
    occupied = samples.occupied_cells(engine, oriented, root, range(refinement.FIRST_LEVEL, 9))
    levels = refinement.refine(engine, occupied, lambda nodes: None)
    values = random.random(sum(level.families.nodes for level in levels), np.float32) - share
    values[refinement.on_the_seam()] = -1
    found = Mesh(*map(to_host, contour.level_set(engine, levels, engine.adopt(values))))
    assert topology(found).border_edges == 0
    assert volume(found) > 0


@pytest.mark.parametrize("name", CLOUDS)
@pytest.mark.parametrize("count", [1, 20, 600])
def test_awkward_clouds_give_a_manifold_or_an_error(device, name, count):
    try:
        found = mesh(CLOUDS[name](np.random.default_rng(count), count), device=device)
    except DataError as error:
        assert "surface" in str(error)
    else:
        assert np.isfinite(found.vertices).all()
        assert topology(found).pieces >= 1


@pytest.mark.parametrize(
    "points", [uneven_sphere, lambda: hills(20_000) + UTM, lambda: torus(9000)[0].astype("f4")]
)
def test_every_run_and_both_engines_give_the_same_mesh(device, points):
    first, again, on_cpu = (mesh(points(), device=own) for own in (device, device, "cpu"))
    np.testing.assert_array_equal(first.vertices, again.vertices)
    np.testing.assert_array_equal(first.faces, again.faces)
    edge = np.median(np.linalg.norm(np.diff(first.vertices[first.faces[:, :2]], axis=1), axis=2))
    for one, other in (first, on_cpu), (on_cpu, first):
        assert distance(one.vertices, other).max() < edge / 1000


def test_device_arrays_give_device_arrays(cupy):
    points, normals = map(cupy.asarray, torus(5000))
    found = mesh(points, normals)
    assert isinstance(found.vertices, cupy.ndarray)
    assert isinstance(found.faces, cupy.ndarray)
    assert found.is_watertight
    assert float(distance(points, found, signed=True).max()) < 0.01


def test_the_depth_and_the_cell_size_set_the_finest_cells():
    points, _ = sphere(20_000)
    coarse, fine = (len(mesh(points, depth=depth).faces) for depth in (4, 5))
    assert fine == pytest.approx(4 * coarse, rel=0.1)
    assert len(mesh(points, depth=19).faces) < 20 * len(points)
    # A vertex lies on an edge of a cell, and the cells are centred on the cloud.
    cells = (mesh(points, cell_size=0.3).vertices - (points.min(0) + points.max(0)) / 2) / 0.3
    assert (np.isclose(cells, cells.round()).sum(axis=1) == 2).all()


def test_a_cloud_gives_its_normals_colours_and_system():
    points, normals = sphere(5000)
    red = np.where(points[:, 0] > 0, 0xFF00, 0x1000).astype(np.uint16)
    fields = dict(zip(("nx", "ny", "nz"), -3 * normals.T, strict=True))
    cloud = Cloud(points + UTM, fields | {"red": red, "green": red // 2, "blue": 0 * red}, 25832)
    cloud["nx"][::7] = np.nan
    found = mesh(cloud)
    assert volume(found) == pytest.approx(-BALL, rel=0.01)
    assert found.crs.to_epsg() == 25832
    assert (found.colours[found.vertices[:, 0] > UTM[0] + 0.1] == (255, 127, 0)).all()
    assert (found.colours[found.vertices[:, 0] < UTM[0] - 0.1] == (16, 8, 0)).all()
    assert volume(mesh(build(cloud, fields=True))) < 0 < volume(mesh(build(cloud)))


def test_normals_that_are_all_zero_count_as_none():
    points, _ = sphere(3000)
    assert volume(mesh(Cloud(points, dict.fromkeys(("nx", "ny", "nz"), 0.0)))) > 4


def test_a_cloud_in_degrees_is_meshed_in_metres():
    cloud = Cloud(10 * sphere(5000)[0] + UTM, crs=25832)
    found = mesh(cloud.to_crs(4326))
    back = Cloud(found.vertices, crs=4326).to_crs(25832).points
    assert found.is_watertight
    assert np.abs(np.linalg.norm(back - UTM, axis=1) - 10).max() < 0.05
    assert distance(cloud.to_crs(4326), found).max() < 0.05


def test_a_mesh_that_cannot_fit_is_refused_with_a_depth_that_does(device, monkeypatch):
    monkeypatch.setattr(type(choice.choose(device)), "free_bytes", lambda _: 4_000_000)
    monkeypatch.setattr(reconstruction, "_WORTH_CHECKING", 0)
    points, normals = sphere(50_000)
    with monkeypatch.context() as unsolved:
        unsolved.delattr(reconstruction, "solve")
        with pytest.raises(TooLargeError, match="depth=5 would fit"):
            mesh(points, normals, 7, device=device)
    assert mesh(points, normals, 5, device=device).is_watertight


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": 20}, "depth must be 1 to 19"),
        ({"depth": 5, "cell_size": 1}, "not both"),
        ({"cell_size": 1e-9}, "smallest cell size"),
        ({"normals": np.ones((5, 3))}, "500 points and 5 normals"),
        ({"normals": np.zeros((500, 3))}, "every normal is 0"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(DataError, match=message):
        mesh(sphere(500)[0], **options)
