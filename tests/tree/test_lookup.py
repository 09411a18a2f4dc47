import numpy as np
import pytest
from support.clouds import CLOUDS

from octree_cli import build
from octree_cli.engines import choice
from octree_cli.tree import lookup

CASES = pytest.mark.parametrize(
    ("depth", "leaf_size"), [(1, 0), (6, 0), (21, 0), (21, 3), (4, 999)]
)


def living_on(device, points):
    return choice.choose(device).adopt(points)


@CASES
def test_derived_rows_equal_the_table(depth, leaf_size):
    tree = build(CLOUDS["random"](np.random.default_rng(0), 300), depth, leaf_size, device="cpu")
    rows = lookup.neighbour_rows(tree, np.arange(tree.node_count))
    np.testing.assert_array_equal(rows, tree.neighbours)


@CASES
@pytest.mark.parametrize("shape", CLOUDS)
def test_every_point_is_located_in_its_own_leaf(device, shape, depth, leaf_size):
    points = CLOUDS[shape](np.random.default_rng(0), 100).astype(
        [np.float32, np.float64][depth % 2]
    )
    built = build(living_on(device, points), depth, leaf_size, device=device)
    tree = built.to_host()
    leaves = built.locate(tree.points)
    assert (tree.first_child[leaves] == -1).all()
    firsts, counts = lookup.point_ranges(tree, leaves)
    assert all(place in range(firsts[place], firsts[place] + n) for place, n in enumerate(counts))


def test_boxes_and_positions_outside():
    tree = build([[10, 20, 30], [14, 24, 34]], 2, device="cpu")
    positions = np.array([[14, 24, 34], [12, 20, 30], [9.999, 20, 30], [np.nan, 20, 30]])
    far_corner, empty_octant, *outside = tree.locate(positions)
    assert outside == [-1, -1]
    assert lookup.boxes(tree, np.array([far_corner, empty_octant])).tolist() == [
        [[13, 23, 33], [14, 24, 34]],
        [[12, 20, 30], [14, 22, 32]],
    ]


@CASES
@pytest.mark.parametrize("shape", CLOUDS)
def test_a_box_holds_what_a_comparison_of_every_point_finds(device, shape, depth, leaf_size):
    random = np.random.default_rng(0)
    points = CLOUDS[shape](random, 3000).astype([np.float32, np.float64][depth % 2])
    finite = np.isfinite(points).all(axis=1)
    tree = build(living_on(device, points), depth, leaf_size, neighbours=False, device=device)
    through_points = np.sort(points[finite][random.integers(0, finite.sum(), (4, 2))], axis=1)
    everything, beside = [[-np.inf] * 3, [np.inf] * 3], [[1e300] * 3] * 2
    for low, high in np.array([*through_points, everything, beside]):
        found = tree.box(low, high)
        assert (np.diff(found) > 0).all()
        slack = 2 * np.finfo(points.dtype).eps * (abs(points.astype(float)) + 2 * abs(tree.origin))
        with np.errstate(invalid="ignore"):
            may_be = finite & ((points + slack >= low) & (points - slack <= high)).all(axis=1)
        must_be = finite & ((points >= low) & (points <= high)).all(axis=1)
        assert set(np.flatnonzero(must_be)) <= set(found) <= set(np.flatnonzero(may_be))
