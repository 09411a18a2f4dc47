import numpy as np
import pytest
from test_build import CLOUDS

from octree_cli import build, lookup

CASES = pytest.mark.parametrize(
    ("depth", "leaf_size"), [(1, 0), (6, 0), (21, 0), (21, 3), (4, 999)]
)


@CASES
def test_derived_rows_equal_the_table(depth, leaf_size):
    tree = build(CLOUDS["random"](np.random.default_rng(0), 300), depth, leaf_size, device="cpu")
    rows = lookup.neighbour_rows(tree, np.arange(tree.node_count))
    np.testing.assert_array_equal(rows, tree.neighbours)


@CASES
@pytest.mark.parametrize("shape", CLOUDS)
def test_every_point_is_located_in_its_own_leaf(shape, depth, leaf_size):
    tree = build(CLOUDS[shape](np.random.default_rng(0), 100), depth, leaf_size, device="cpu")
    leaves = lookup.locate(tree, tree.points.astype(np.float64))
    assert (tree.first_child[leaves] == -1).all()
    assert all(place in lookup.point_range(tree, leaf) for place, leaf in enumerate(leaves))


def test_boxes_and_positions_outside():
    tree = build([[10, 20, 30], [14, 24, 34]], 2, device="cpu")
    positions = np.array([[14, 24, 34], [12, 20, 30], [9.999, 20, 30], [np.nan, 20, 30]])
    far_corner, empty_octant, *outside = lookup.locate(tree, positions)
    assert outside == [-1, -1]
    assert lookup.boxes(tree, np.array([far_corner, empty_octant])).tolist() == [
        [[13, 23, 33], [14, 24, 34]],
        [[12, 20, 30], [14, 22, 32]],
    ]
