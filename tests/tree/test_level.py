"""A level as a sparse grid, against its definition."""

import laspy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.clouds import CLOUDS, UTM

from octree_cli import Cloud, DataError, build, build_sharded, load, read
from octree_cli.bench import synthetic
from octree_cli.engines import choice
from octree_cli.engines.transfer import to_host
from octree_cli.space.adjacency import OFFSETS

ARRAYS = "nodes", "cells", "counts", "neighbours", "parents"


def rows_by_cell(points, tree, level):
    """The rows in each occupied cell that the tree has on a level, in key order."""
    rows = np.flatnonzero(np.isfinite(points).all(axis=1))
    scaled = (points[rows] - tree.origin) / tree.size * 2**level
    found = {}
    for row, cell in zip(rows, scaled.astype(int).clip(0, 2**level - 1).tolist(), strict=True):
        found.setdefault(tuple(cell), []).append(row)
    above = rows_by_cell(points, tree, level - 1) if level else {}
    split = {cell for cell, own in above.items() if len(own) > tree.leaf_size}
    cells = [cell for cell in found if not level or tuple(i // 2 for i in cell) in split]
    cells.sort(key=lambda cell: [[i >> bit & 1 for i in cell] for bit in range(level, -1, -1)])
    return {cell: found[cell] for cell in cells}


@pytest.mark.parametrize("shape", ["random", "line", "map coordinates", "duplicates", "not finite"])
@settings(max_examples=10)
@given(
    seed=st.integers(0, 2**32),
    depth=st.sampled_from([4, 1, 12]),
    level=st.sampled_from([3, 0, 1, 2, 12]),
    leaf_size=st.sampled_from([0, 6]),
    has_table=st.booleans(),
)
def test_a_level_equals_its_definition(device, shape, seed, depth, level, leaf_size, has_table):
    random, number, adopt = (
        np.random.default_rng(seed),
        min(level, depth),
        choice.choose(device).adopt,
    )
    points = CLOUDS[shape](random, 300)
    tree = build(adopt(points), depth, leaf_size, has_table, device)
    level, cells = tree.level(number), rows_by_cell(points, tree, number)
    assert all(type(getattr(level, name)) is type(tree.keys) for name in ARRAYS)
    nodes, found, counts, neighbours, parents = (
        to_host(getattr(level, n)).tolist() for n in ARRAYS
    )
    numbers = {cell: index for index, cell in enumerate(cells)}
    assert list(map(tuple, found)) == list(cells) and len(level) == len(cells)
    assert counts == to_host(tree.point_count)[nodes].tolist() == list(map(len, cells.values()))
    assert neighbours == [[numbers.get(tuple(n), -1) for n in cell + OFFSETS] for cell in cells]
    above = list(rows_by_cell(points, tree, number - 1)) if number else None
    assert parents == [above.index(tuple(i // 2 for i in c)) if above else -1 for c in cells]

    values = random.normal(size=(len(points), 2))
    for how in ("mean", "sum", "min", "max"):
        expected = [getattr(values[rows], how)(axis=0) for rows in cells.values()]
        pooled = to_host(level.pool(adopt(values), how))
        np.testing.assert_allclose(pooled, np.reshape(expected, (-1, 2)), atol=1e-12)
    expected = np.full(len(points), -1)
    for index, rows in enumerate(cells.values()):
        expected[rows] = index
    np.testing.assert_array_equal(to_host(level.point_nodes), expected)
    spread = to_host(level.spread(adopt(np.arange(len(cells), dtype=float))))
    np.testing.assert_array_equal(spread, np.where(expected < 0, np.nan, expected))


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i8", "u8", "f2", "f4", "f8"])
@pytest.mark.parametrize("how", ["mean", "sum", "min", "max"])
def test_full_nodes_pool_as_numpy_does_and_alike_on_both_engines(device, dtype, how):
    random = np.random.default_rng(0)
    level = build(random.random((150_000, 3)) * (1, 0.1, 0.1), 2, device="cpu").level(1)
    values = (random.random((150_000, 2, 2)) * (0.5 if dtype == "f2" else 200)).astype(dtype)
    pooled = to_host(level.pool(choice.choose(device).adopt(values), how))
    np.testing.assert_array_equal(pooled, level.pool(values, how), strict=True)
    assert pooled.dtype == getattr(values[:1], how)().dtype
    expected = [getattr(values[level.point_nodes == i].astype(float), how)(0) for i in (0, 1)]
    np.testing.assert_allclose(pooled, expected, rtol=1e-3 if dtype == "f2" else 1e-6)


def test_nan_reaches_its_node_only(device):
    level = build(np.arange(4.0)[:, None] * np.ones(3), 1, device=device).level(1)
    values = choice.choose(device).adopt(np.array([1, np.nan, 3, 3], np.float32))
    for how in ("mean", "min", "max"):
        np.testing.assert_array_equal(to_host(level.pool(values, how)), [np.nan, 3])


def test_pytorch_shares_the_arrays(cupy):
    torch = pytest.importorskip("torch")
    points = torch.rand(5000, 3, device="cuda")
    level = build(points, 4).level(4)
    pooled = level.pool(points)
    for array in (level.cells, level.neighbours, pooled, level.spread(torch.from_dlpack(pooled))):
        assert torch.from_dlpack(array).data_ptr() == array.data.ptr


def test_bad_arguments_name_the_cause():
    tree = build(np.eye(3), 2)
    with pytest.raises(DataError, match="level must be 0 to 2"):
        tree.level(3)
    with pytest.raises(DataError, match="each row of the input, 3 in all"):
        tree.level(1).pool(np.ones(4))
    with pytest.raises(DataError, match="each node, 1 in all"):
        tree.level(0).spread(np.ones(3))
    with pytest.raises(DataError, match="how must be"):
        tree.level(1).pool(np.ones(3), "median")


def test_stored_and_sharded_trees_have_the_same_levels(in_a_folder, scheduler):
    np.save("cloud.npy", points := synthetic.cloud("terrain", 40_000))
    (tree := build(points, 8)).save("tree.npz", compress=True)
    sharded = build_sharded("cloud.npy", "sharded", 8, scheduler=scheduler, shard_points=9000)
    for other in (load("tree.npz"), sharded, build(points, 8, neighbours=False)):
        for name in ARRAYS:
            found, expected = getattr(other.level(8), name), getattr(tree.level(8), name)
            np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("options", ["", "--leaf-size 30", "--shard-points 3000 --scheduler {}"])
def test_nodes_writes_centroids_counts_and_means(octree, scheduler, monkeypatch, options):
    monkeypatch.setattr("octree_cli.jobs.nodes._BLOCK", 500)
    assert octree(f"build house.laz -d 6 --fields -o tree {options.format(scheduler)}").code == 0
    (summary,) = octree("nodes tree --level 5 -o nodes.ply --json").records
    source, written, level = read("house.laz"), read("nodes.ply"), load("tree").to_host().level(5)
    assert (summary["nodes"], summary["points"]) == (len(level), level.counts.sum())
    np.testing.assert_allclose(written.points - UTM, level.pool(source.points - UTM), atol=2e-9)
    np.testing.assert_array_equal([written["node"], written["count"]], [level.nodes, level.counts])
    for name in ("intensity", "classification", "gps_time"):
        np.testing.assert_allclose(written[name], level.pool(source[name]), rtol=1e-12)
    assert written.crs == source.crs
    assert octree("nodes tree -o nodes.laz").code == 0
    assert laspy.read("nodes.laz")["count"].sum() == load("tree").level_stats[6, 1]


def test_nodes_skips_missing_values_and_text_and_keeps_colours_whole(octree):
    colours = dict.fromkeys(("red", "green", "blue"), np.uint8([250, 253, 253]))
    fields = {"count": [1, np.nan, 2], "label": ["a", "b", "c"], **colours}
    build(Cloud(np.eye(3), fields), 1, fields=True).save("tree.npz")
    assert "left out the field label" in octree("nodes tree.npz --level 0 -o root.ply").err
    root = read("root.ply")
    assert [root[name][0] for name in ("count", "count_2", "red")] == [1.5, 3, 252]
    assert root["red"].dtype == np.uint8
    assert "--level must be 0 to 1" in octree("nodes tree.npz --level 2 -o root.ply").err
