"""Trees that release 0.1.0 wrote, in format version 1, still open whole."""

from pathlib import Path

import numpy as np
import pytest
from support.oracle import assert_tree_equals, brute_force_tree

from octree_cli import load, read

FOLDER = Path(__file__).with_name("format1")
TREES = pytest.mark.parametrize(
    ("name", "cloud"),
    [
        ("plain.npz", "cloud.npy"),
        ("compressed.npz", "cloud.npy"),
        ("cell_size.npz", "grid.npy"),
        ("sharded.octree", "cloud.npy"),
    ],
)


@TREES
def test_it_opens_and_is_the_tree_of_its_cloud(name, cloud):
    tree, points = load(FOLDER / name, check=True), np.load(FOLDER / cloud)
    expected = brute_force_tree(points, tree.depth, tree.leaf_size, tree.size)
    if tree.neighbours is None:
        del expected["neighbours"]
    assert_tree_equals(tree.to_host(), expected)
    assert tree.input_rows == len(points)


@TREES
def test_commands_and_searches_work_on_it(octree, name, cloud):
    points = np.load(FOLDER / cloud)
    finite = points[np.isfinite(points).all(axis=1)]
    distances, rows = load(FOLDER / name).knn(finite[:20], 1)
    assert not distances.any() and (points[rows[:, 0]] == finite[:20]).all()
    assert octree(f"neighbours {FOLDER / name} --node 1 --json").records[0]["parent"] == 0
    assert octree(f"crop {FOLDER / name} --box -inf -inf -inf inf inf inf -o all.npy").code == 0
    np.testing.assert_array_equal(read("all.npy").points, finite)


@pytest.mark.parametrize("name", ["compressed.npz", "sharded.octree"])
def test_a_loaded_tree_outlives_a_change_of_directory(name, tmp_path, monkeypatch):
    monkeypatch.chdir(FOLDER)
    tree = load(name)
    monkeypatch.chdir(tmp_path)
    np.testing.assert_array_equal(tree.points, load(FOLDER / name).points)
    assert tree.stored_bytes() > 0
