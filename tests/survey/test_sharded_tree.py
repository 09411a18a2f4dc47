"""A sharded tree is the tree that one machine builds, and gives the same answers."""

import pickle
from pathlib import Path

import distributed
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.clouds import CLOUDS
from support.oracle import assert_knn_is_exact, assert_radius_is_exact, assert_same_tree

import octree_cli
from octree_cli import DataError, build, build_sharded, load
from octree_cli.bench import synthetic
from octree_cli.survey import files, layout, stages
from octree_cli.survey.cuts import even_cuts
from octree_cli.tree.arrays import POINT_ARRAYS


@pytest.fixture
def shard(scheduler, tmp_path_factory):
    """Builds the sharded tree of an array that is saved as several tiles."""

    def shard(points, *options, tiles=3, **named):
        folder = tmp_path_factory.mktemp("survey")
        parts = [part for part in np.array_split(points, tiles) if len(part)]
        for number, part in enumerate(parts):
            np.save(folder / f"{number}.npy", part)
        paths = [folder / f"{number}.npy" for number in range(len(parts))]
        return build_sharded(paths, folder / "tree", *options, scheduler=scheduler, **named)

    return shard


@pytest.mark.parametrize("shape", CLOUDS)
@settings(max_examples=3)
@given(
    seed=st.integers(0, 2**32),
    depth=st.sampled_from([4, 1, 2, 10, 11, 21]),
    leaf_size=st.sampled_from([0, 1, 7, 40]),
    shard_points=st.sampled_from([60, 7, 150]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_it_is_the_same_tree(shard, shape, seed, depth, leaf_size, shard_points, dtype):
    points = CLOUDS[shape](np.random.default_rng(seed), 200).astype(dtype)
    tree = shard(points, depth, leaf_size, shard_points=shard_points)
    assert_same_tree(tree, build(points, depth, leaf_size))
    assert np.diff(tree.layout.shard_points).max() <= shard_points + leaf_size


@pytest.mark.parametrize(
    "options",
    [
        {"leaf_size": 32},
        {"depth": 6},
        {"cell_size": 0.05, "neighbours": False},
        {},
    ],
    ids=str,
)
def test_an_uneven_cloud_gives_even_shards_and_the_same_file(shard, device, tmp_path, options):
    points = synthetic.cloud("station", 60_000)
    tree = shard(points, shard_points=5000, device=device, **options)
    sizes = np.diff(tree.layout.shard_points)
    assert 4000 <= sizes.min() <= sizes.max() <= 5000
    tree.save(tmp_path / "joined.npz")
    build(points, device="cpu", **options).save(tmp_path / "single.npz")
    assert (tmp_path / "joined.npz").read_bytes() == (tmp_path / "single.npz").read_bytes()


@pytest.mark.parametrize("leaf_size", [0, 16])
def test_duplicates_may_lie_across_several_shards(shard, device, leaf_size):
    random = np.random.default_rng(0)
    piles = np.repeat([[0, 0, 0], [0.5, 0.5, 0.5], [1, 1, 1]], 1500, axis=0)
    points = random.permutation(np.vstack([piles, random.integers(0, 5, (2000, 3)) / 4]))
    tree = shard(points, 12, leaf_size, shard_points=400, compress=True, device=device)
    assert_same_tree(tree, build(points, 12, leaf_size))
    borders = tree.layout.shard_points[1:-1]
    assert (tree.points[borders] == tree.points[borders - 1]).all(axis=1).sum() >= 9


@pytest.mark.parametrize("before", [60, 65, 70])
def test_a_pile_that_is_cut_near_its_start_keeps_its_nodes(shard, before):
    spread = np.random.default_rng(0).random((before, 3)) / 2
    points = np.vstack([spread, np.ones((140 - before, 3))])
    assert_same_tree(shard(points, 6, 8, shard_points=80), build(points, 6, 8))


def test_a_shard_with_too_many_nodes_is_split_again(shard, monkeypatch):
    monkeypatch.setattr(stages, "USUAL_NODES", 20_000)
    points = synthetic.cloud("uniform", 1000)
    tree = shard(points, 21)
    assert_same_tree(tree, build(points, 21))
    assert tree.layout.shards > 5
    assert np.diff(tree.layout.shard_nodes).sum(axis=0).max() <= 20_000


def test_every_format_is_read_in_chunks_and_precisions_mix(scheduler, tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "USUAL_POINTS", 1500)
    monkeypatch.setattr(stages, "PART_BYTES", 30_000)
    samples = Path(__file__).parents[2] / "sample_data"
    np.save(tmp_path / "void.npy", np.full((9, 3), np.nan))
    paths = [
        samples / "torus.ply",
        tmp_path / "void.npy",
        samples / "trefoil.xyz",
        samples / "house.laz",
    ]
    tree = build_sharded(
        paths, tmp_path / "tree", leaf_size=8, scheduler=scheduler, shard_points=9000
    )
    assert_same_tree(tree, build(octree_cli.read_points(paths), leaf_size=8))


def test_numbers_past_int32_are_int64(shard, scheduler, monkeypatch):
    def limit_to(most):
        from octree_cli.survey import layout

        layout.MAX_INDEX = most

    points = CLOUDS["not finite"](np.random.default_rng(0), 600)
    with distributed.Client(scheduler, set_as_default=False) as client:
        client.run(limit_to, 100)
        monkeypatch.setattr(layout, "MAX_INDEX", 100)
        try:
            tree = shard(points, 5, shard_points=90)
        finally:
            client.run(limit_to, 2**31 - 1)
    single = build(points, 5)
    assert_same_tree(tree, single)
    for name in (
        "point_index",
        "first_point",
        "point_count",
        "parent",
        "first_child",
        "neighbours",
    ):
        assert tree.shard_array(name, 1).dtype == np.int64
    np.testing.assert_array_equal(tree.locate(points), single.locate(points))
    np.testing.assert_array_equal(tree.knn(points, 3)[1], single.knn(points, 3)[1])


def test_cuts_need_only_counts_so_they_work_at_any_size():
    cuts = even_cuts(lambda keys: (keys >> 20).astype(np.int64), 2**43, 21, 32, 2**30)
    sizes = np.diff([0, *cuts.points, 2**43])
    assert 2**30 * 0.85 < sizes.min() <= sizes.max() <= 2**30
    np.testing.assert_array_equal(cuts.keys >> 20, cuts.points)


@pytest.mark.parametrize(
    "shape", ["random", "duplicates", "far stray", "denormal", "on split planes"]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_searches_are_exact(shard, device, shape, dtype):
    random = np.random.default_rng(1)
    points = CLOUDS[shape](random, 500).astype(dtype)
    tree = shard(points, 7, shard_points=70)
    tree.device = device
    queries = np.vstack([CLOUDS[shape](random, 300), points[:50], [[9, -9, 9], [np.nan] * 3]])
    queries = queries.astype(dtype)
    for k in (1, 9, 100, 600):
        assert_knn_is_exact(tree.knn(queries, k), points, queries, k)
    for r, most in ((0, None), (0.25, None), (0.5, 20), (np.inf, 3)):
        found = tree.radius(queries, r, max_neighbours=most)
        assert_radius_is_exact(found, points, queries, r, most)
        counts = tree.radius(queries, r, count=True, max_neighbours=most)
        np.testing.assert_array_equal(counts, np.diff(found.offsets))
    assert tree.knn(queries[:0], 2)[0].shape == (0, 2)
    assert tree.radius(queries[-1], 1).offsets.tolist() == [0, 0]


def test_arrays_index_as_numpy_does(shard):
    points = synthetic.cloud("scan", 900)
    tree, single = shard(points, 5, shard_points=100), build(points, 5)
    for name in ("points", "neighbours", "keys"):
        sharded, plain = getattr(tree, name), getattr(single, name)
        indexes = [
            7,
            -1,
            slice(90, 800),
            slice(None, None, -7),
            slice(5, 5),
            [],
            [[3, -2], [800, 3]],
        ]
        indexes.append(np.arange(len(plain)) % 3 == 0)
        if plain.ndim > 1:
            indexes += [(4, 1), (slice(9, 400), 2), ([1, 500], slice(2)), ([1, 500], [0, 2])]
        for index in indexes:
            np.testing.assert_array_equal(sharded[index], plain[index], strict=True)
        assert (sharded == plain).all()
        with pytest.raises(IndexError):
            sharded[len(plain)]
    assert (pickle.loads(pickle.dumps(tree)).keys == single.keys).all()


@pytest.fixture
def knot(octree, scheduler):
    """The samples' folder, with knot.octree beside out.npz."""
    line = f"build trefoil.xyz -d 4 -o knot.octree --shard-points 300 --scheduler {scheduler}"
    assert octree(line).code == 0
    return octree


@pytest.mark.parametrize(
    "command",
    [
        "neighbours {} --node 0 --node 300 --node 700 --point 1 1 0 --json",
        "neighbours {} --node 30 --points",
        "knn {} -k 5 --queries torus.ply",
        "radius {} -r 0.3 --point 0 -1 0 --point 1 1 0.5",
        "radius {} -r 0.3 --count --queries torus.ply",
        "crop {} --box -1 -inf 0 2 1 inf -o part.xyz",
        "distance torus.ply {} -o part.xyz",
        "distance {} torus.ply -o part.xyz",
        "normals {} -o part.xyz",
        "denoise {} -o part.xyz",
        "thin {} --level 2 -o part.xyz",
        "cluster {} --cell-size 1 -o part.xyz",
    ],
)
def test_commands_give_the_same_answers(knot, command):
    def answer(tree):
        rows = knot(command.format(tree)).rows
        return Path("part.xyz").read_text() if "-o" in command else rows

    assert answer("knot.octree") == answer("out.npz")


def test_info_gives_the_same_answer(knot):
    (folder,), (file,) = (
        knot(f"info {t} --check --json").records for t in ("knot.octree", "out.npz")
    )
    assert {name for name in folder if folder[name] != file.get(name)} == {
        "file",
        "bytes",
        "shards",
    }


@pytest.mark.parametrize(
    "command",
    [
        "knn {} -k 2",
        "radius {} -r 1",
        "view {} -o a.ply",
        "bench {}",
    ],
)
def test_other_commands_point_to_crop(knot, command):
    outcome = knot(command.format("knot.octree"))
    assert outcome.code == 1
    assert outcome.err.count("knot.octree") == 1
    assert "octree crop" in outcome.err


def test_only_the_shards_that_are_needed_are_opened(shard, monkeypatch):
    points = synthetic.cloud("terrain", 40_000)
    folder = shard(points, leaf_size=8, shard_points=1000).shard_folder.parent
    opened, open_file = [], Path.open
    monkeypatch.setattr(
        Path, "open", lambda path, *a, **k: opened.append(path.name) or open_file(path, *a, **k)
    )
    for ask, most in (
        (lambda tree: tree.summary(), 0),
        (lambda tree: tree.knn(points[0], 8), 4),
        (lambda tree: tree.radius(points[1], 10), 4),
        (lambda tree: tree.box(points[2] - 10, points[2] + 10), 8),
        (lambda tree: tree.locate(points[3]), 4),
    ):
        opened.clear()
        ask(load(folder))
        assert "index.npz" in opened
        assert sum(name.startswith(("points-", "nodes-")) for name in set(opened)) <= most


@pytest.mark.parametrize(
    ("kind", "name"),
    [("points", name) for name in POINT_ARRAYS]
    + [("nodes", name) for name in ("keys", "point_count", "parent", "first_child", "neighbours")]
    + [("index", name) for name in ("shard_boxes", "shard_nodes", "level_stats")],
)
def test_the_check_finds_a_wrong_value(knot, kind, name):
    path = sorted(Path("knot.octree").rglob(f"{kind}*.npz"))[-1 if kind == "index" else 5]
    with np.load(path) as stored:
        arrays = dict(stored)
    arrays[name].reshape(-1)[-2] += 3
    files.save(path, arrays)
    with pytest.raises(DataError, match="damaged"):
        load("knot.octree", check=True)
