"""A coordinate on a face or a radius, to within its rounding, counts as on it."""

import numpy as np
import pytest
import shapely
from support.clouds import UTM
from support.las_files import las_of

import octree_cli
from octree_cli import build

STEPS = np.indices((33, 20, 2)).reshape(3, -1).T
GRIDS = {
    "origin": (np.zeros(3), np.float64),
    "around zero": (np.array([-1.7, -0.9, -0.1]), np.float64),
    "map": (UTM, np.float64),
    "float32": (np.array([-1.7, 0, 0.3]), np.float32),
    "far float32": (np.array([1000, -3000.3, 120]), np.float32),
}


@pytest.fixture(params=GRIDS)
def grid(request):
    """Points 10 cm apart."""
    corner, dtype = GRIDS[request.param]
    return (corner + STEPS * 0.1).astype(dtype)


def test_each_point_of_a_grid_has_its_own_cell(device, grid):
    assert len(octree_cli.thin(grid, 0.1, device=device)) == len(grid)
    assert not octree_cli.cluster(grid, 0.1, device=device).any()
    assert octree_cli.cluster(grid, 0.05, device=device).max() == len(grid) - 1
    tree = build(grid, cell_size=0.1, device=device)
    assert tree.depth == 6  # 33 rows: the last would lie on the far face of 32 cells
    assert tree.level_stats[-1].tolist() == [len(grid), len(grid), 1]


def test_a_radius_of_one_step_reaches_the_next_points(device, grid):
    expected = (abs(STEPS[:, None] - STEPS).sum(axis=2) <= 1).sum(axis=1)
    tree = build(grid, device=device)
    np.testing.assert_array_equal(tree.radius(r=0.1, count=True), expected)
    np.testing.assert_array_equal(np.diff(tree.radius(r=0.1).offsets), expected)
    for rows in (slice(None), slice(3)):
        as_float64 = grid[rows].astype(np.float64)
        np.testing.assert_array_equal(np.diff(tree.radius(as_float64, 0.1).offsets), expected[rows])
    assert (tree.radius(r=0.099, count=True) == 1).all()
    assert len(octree_cli.denoise(grid, r=0.1, min_neighbours=3, device=device)) == len(grid)


def test_a_box_and_a_polygon_hold_the_points_on_their_borders(device, grid):
    corner = grid[0].astype(np.float64).round(1)
    for step in range(1, 19):
        low, high = (
            (corner + np.array([step - 1, step, 0]) / 10).round(1),
            (corner + step / 10).round(1),
        )
        expected = np.flatnonzero((([step - 1, step, 0] <= STEPS) & (step >= STEPS)).all(axis=1))
        np.testing.assert_array_equal(octree_cli.crop(grid, low, high), expected)
        np.testing.assert_array_equal(build(grid, device=device).box(low, high), expected)
    triangle = shapely.Polygon((corner[:2] + np.array([(0, 0), (1.9, 0), (0, 1.9)])).round(1))
    expected = np.flatnonzero(STEPS[:, 0] + STEPS[:, 1] <= 19)
    np.testing.assert_array_equal(octree_cli.crop(grid, polygon=triangle), expected)


def test_tiles_get_the_cells_of_the_whole(device):
    points = (UTM + np.random.default_rng(0).random((4000, 3)) * (9, 9, 1)).round(2)
    is_west = points[:, 0] < UTM[0] + 4.495
    tiles = [points[is_west], points[~is_west]]
    thinned = np.vstack([tile[octree_cli.thin(tile, 0.5, device=device)] for tile in tiles])
    whole = points[octree_cli.thin(points, 0.5, device=device)]
    np.testing.assert_array_equal(np.unique(thinned, axis=0), np.unique(whole, axis=0))
    occupied = [build(tile + 0.07, cell_size=0.3, device=device).origin / 0.3 for tile in tiles]
    np.testing.assert_allclose(occupied, np.rint(occupied), rtol=0, atol=1e-6)


def test_the_commands_allow_for_a_las_offset(octree):
    heights = np.arange(-20, 80) / 100
    las_of("a.las", np.outer(heights, [0, 0, 1]), scale=0.01, offsets=(0, 0, -312.47))
    las_of("b.las", np.outer(heights, [0, 0, 1]) + (0.1, 0, 0), scale=0.01, offsets=(512, 0, 0))
    for top in (0, 0.07, 0.35):
        (summary,) = octree(f"crop a.las --box -1 -1 0 1 1 {top} -o out.las --json").records
        assert summary["kept"] == round(100 * top) + 1
        assert octree(f"convert a.las --where z=={top} -o out.las --json").records[0]["kept"] == 1
    assert octree("thin a.las --cell-size 0.01 -o out.las --json").records[0]["kept"] == 100
    assert octree("distance a.las b.las --tolerance 0.1").code == 0
    assert octree("distance a.las b.las --tolerance 0.0999999").code == 3
