"""Both engines against the brute-force oracle."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.clouds import CLOUDS, with_holes
from support.oracle import assert_tree_equals, brute_force_tree

from octree_cli import DataError, build
from octree_cli.bench import synthetic
from octree_cli.runtime import parallel


@pytest.mark.parametrize("shape", CLOUDS)
@settings(max_examples=12)
@given(
    seed=st.integers(0, 2**32),
    count=st.integers(1, 70),
    depth=st.integers(1, 21),
    leaf_size=st.sampled_from([0, 1, 2, 7, 33, 100]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_tree_equals_the_oracle(device, shape, seed, count, depth, leaf_size, dtype):
    points = CLOUDS[shape](np.random.default_rng(seed), count).astype(dtype)
    tree = build(points, depth, leaf_size, device=device)
    assert_tree_equals(tree, brute_force_tree(points, depth, leaf_size))


@pytest.mark.parametrize("scale", [5e-324, 1e-305, 0.1, 3e305])
def test_the_cell_rule_holds_at_the_ends_of_float64(device, scale):
    points = np.random.default_rng(0).integers(0, 49, (200, 3)) * scale
    assert_tree_equals(build(points, 21, 2, device=device), brute_force_tree(points, 21, 2))


@pytest.mark.parametrize("edge", [2, 32, 128, 256, 1024, 6144, 9216])
def test_sizes_around_warp_block_and_tile_edges(device, edge):
    for count, (depth, leaf_size) in zip(
        (edge - 1, edge, edge + 1), [(11, 9), (3, 0), (10, 12)], strict=True
    ):
        points = synthetic.cloud("scan", count, seed=count)
        tree = build(points, depth, leaf_size, device=device)
        assert_tree_equals(tree, brute_force_tree(points, depth, leaf_size))


@pytest.mark.parametrize(("depth", "leaf_size"), [(4, 0), (21, 5)])
def test_cpu_result_does_not_depend_on_how_work_is_cut(monkeypatch, depth, leaf_size):
    cut = parallel.parts
    monkeypatch.setattr(parallel, "THREADS", 7)
    monkeypatch.setattr(parallel, "parts", lambda count, smallest=1: cut(count, 1))
    points = with_holes(np.random.default_rng(1), 900)
    tree = build(points, depth, leaf_size, device="cpu")
    assert_tree_equals(tree, brute_force_tree(points, depth, leaf_size))


@pytest.mark.parametrize("shape", synthetic.SHAPES)
@pytest.mark.parametrize(("depth", "leaf_size"), [(1, 0), (8, 0), (10, 1), (14, 3), (21, 16)])
def test_engines_agree_on_large_clouds(cupy, shape, depth, leaf_size):
    points = synthetic.cloud(shape, 1_200_007)
    points[::1001, 1] = np.nan
    on_cpu = build(points, depth, leaf_size, device="cpu")
    assert_tree_equals(build(points, depth, leaf_size, device="gpu"), on_cpu.large_arrays())


@pytest.mark.parametrize("count", [1, 8, 9, 100, 5000])
def test_default_depth_is_the_deepest_with_no_more_nodes_than_points(device, count):
    points = synthetic.cloud("scan", count)
    tree = build(points, device=device)
    assert tree.depth == 1 or tree.node_count <= count
    assert build(points, tree.depth + 1, device=device).node_count > count


@pytest.mark.parametrize("shape", ["line", "flat", "duplicates", "far stray"])
@pytest.mark.parametrize("count", [900, 6000, 20_000, 90_000])
def test_default_depth_is_found_however_the_levels_grow(device, shape, count):
    points = CLOUDS[shape](np.random.default_rng(0), count)
    nodes = build(points, 21, neighbours=False, device=device).level_offsets[2:]
    tree = build(points, device=device)
    assert_tree_equals(tree, build(points, (nodes <= len(points)).sum()).large_arrays())


def test_default_depth_past_short_keys(device):
    points = np.linspace(0, 1, 20_000)[:, None] * (1, 0, 0)
    assert build(points, device=device).depth == 11  # 8 * (2**11 - 1) + 1 nodes


def test_default_depth_with_a_leaf_size(device):
    assert build(synthetic.cloud("scan", 50), leaf_size=4, device=device).depth == 21


@pytest.mark.parametrize(("cell_size", "depth"), [(0.1, 5), (0.25, 4), (0.3, 3), (50.0, 1)])
def test_cell_size_is_the_exact_edge_of_the_deepest_cells(device, cell_size, depth):
    points = np.vstack([np.random.default_rng(0).random((40, 3)), (0, 0, 0), (2, 1, 1)])
    tree = build(points, cell_size=cell_size, device=device)
    assert (tree.depth, tree.size / 2**tree.depth) == (depth, cell_size)
    assert_tree_equals(tree, brute_force_tree(points, depth, size=tree.size, origin=tree.origin))
    np.testing.assert_allclose(tree.origin, 0, atol=1e-9 * cell_size)


def test_without_neighbours_the_rest_is_the_same(device):
    points = synthetic.cloud("terrain", 100)
    expected = brute_force_tree(points, 5)
    del expected["neighbours"]
    tree = build(points, 5, neighbours=False, device=device)
    assert tree.neighbours is None
    assert_tree_equals(tree, expected)


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize(
    "dress",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        OnlyDlpack,
        lambda points: points.astype(">f8"),
        lambda points: points.astype(np.int16),
        lambda points: np.repeat(points, 2, axis=1)[:, ::2],
    ],
)
def test_any_layout_or_number_type_is_taken(device, dress):
    points = np.random.default_rng(0).integers(-99, 99, (60, 3)).astype(np.float64)
    assert_tree_equals(build(dress(points), 4, device=device), brute_force_tree(points, 4))


def test_masked_rows_are_dropped(device):
    points = np.ma.masked_greater([[0.0, 0, 0], [9, 0, 0], [1, 1, 1]], 5)
    assert build(points, 1, device=device).point_index.tolist() == [0, 2]


def test_device_arrays_stay_on_the_device(cupy):
    points = synthetic.cloud("scan", 300)
    strided = cupy.asarray(np.repeat(points, 2, axis=0))[::2]
    for given_points in (cupy.asarray(points), strided, OnlyDlpack(cupy.asarray(points))):
        tree = build(given_points, 6)
        assert all(isinstance(array, cupy.ndarray) for array in tree.large_arrays().values())
        assert_tree_equals(tree.to_host(), brute_force_tree(points, 6))


def test_a_stream_of_the_caller_is_used(cupy):
    points = synthetic.cloud("scan", 300_000)
    with cupy.cuda.Stream(non_blocking=True):
        tree = build(cupy.asarray(points) * 2, 9).to_host()
    assert_tree_equals(tree, build(points * 2, 9, device="cpu").large_arrays())


def test_builds_from_several_threads(device):
    points = synthetic.cloud("scan", 150_000)
    expected = build(points, 7, device="cpu").large_arrays()
    with ThreadPoolExecutor(4) as threads:
        for tree in threads.map(lambda p: build(p, 7, device=device), itertools.repeat(points, 8)):
            assert_tree_equals(tree, expected)


@pytest.mark.parametrize(
    ("points", "options", "cause"),
    [
        (np.empty((0, 3)), {}, "no points"),
        ([[np.nan, 0, 0]], {}, "no point has finite"),
        ([[1, 2]], {}, r"shape \(n, 3\)"),
        ([["a", "b", "c"]], {}, "must be numbers"),
        ([[-1e308, 0, 0], [1e308, 0, 0]], {}, "too large for float64"),
        ([[0, 0, 0]], {"depth": 0}, "depth must be 1 to 21"),
        ([[0, 0, 0]], {"depth": 22}, "depth must be 1 to 21"),
        ([[0, 0, 0]], {"leaf_size": -1}, "leaf_size must be"),
        ([[0, 0, 0]], {"cell_size": np.nan}, "cell_size must be"),
        ([[0, 0, 0]], {"cell_size": 1, "depth": 3}, "depth or cell_size, not both"),
        ([[0, 0, 0], [1, 0, 0]], {"cell_size": 1e-9}, "smallest cell size is 4.82"),
    ],
)
def test_bad_arguments_name_the_cause(device, points, options, cause):
    with pytest.raises(DataError, match=cause):
        build(points, device=device, **options)
