"""Many trees at once, and trees on one grid."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.clouds import CLOUDS, UTM
from support.oracle import assert_tree_equals, brute_force_tree

from octree_cli import DataError, TooLargeError, Tree, build, build_many, load, read
from octree_cli.bench import synthetic
from octree_cli.engines import choice
from octree_cli.tree import forest


def assert_each_as_built(trees, clouds, **options):
    assert len(trees) == len(clouds)
    for tree, cloud in zip(trees, clouds, strict=True):
        alone, names = build(cloud, **options, device="cpu"), ("level_offsets", "origin")
        assert isinstance(tree, Tree)
        assert (tree.summary(), tree.cube) == (alone.summary(), alone.cube)
        assert tree.large_arrays().keys() == alone.large_arrays().keys()
        expected = alone.large_arrays() | {name: getattr(alone, name) for name in names}
        assert_tree_equals(tree.to_host(), expected)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"depth": 1},
        {"depth": 7},
        {"depth": 10, "neighbours": False},
        {"depth": 20, "leaf_size": 3},
        {"leaf_size": 40},
    ],
    ids=str,
)
@settings(max_examples=6)
@given(seed=st.integers(0, 2**32), count=st.sampled_from([30, 2, 9]))
def test_each_tree_is_that_of_build(device, options, seed, count):
    random, shapes = np.random.default_rng(seed), list(CLOUDS.values())
    clouds = [
        random.choice(shapes)(random, random.choice([1, 2, 40, 700])).astype(random.choice([*"fd"]))
        for _ in range(count)
    ]
    assert_each_as_built(build_many(clouds, **options, device=device), clouds, **options)


@pytest.mark.parametrize("options", [{}, {"cell_size": 0.02}, {"depth": 8, "cube": ((-2,) * 3, 4)}])
def test_uneven_clouds_stay_where_they_live(device, options):
    sizes, adopt = [150_000, 30_000, *[50] * 20], choice.choose(device).adopt
    clouds = [synthetic.cloud("scan", size, seed) / (1 + seed) for seed, size in enumerate(sizes)]
    living = [adopt(cloud) if number % 5 < 4 else cloud for number, cloud in enumerate(clouds)]
    trees = build_many(iter(living), **options, device=device)
    assert [type(tree.keys) for tree in trees] == list(map(type, living))
    assert_each_as_built(trees, clouds, **options)
    assert trees[-1] is trees[len(sizes) - 1] is trees[-2:][1]
    assert trees[1].knn(clouds[1][7])[1].tolist() == [7]


def test_clouds_that_cannot_share_a_forest_are_still_built(device, monkeypatch):
    def too_large(*_):
        raise TooLargeError("no room")

    clouds = [synthetic.cloud("terrain", size) for size in (50, 900, 60, 70, 80, 90, 10)]
    monkeypatch.setattr(forest, "LARGEST_CLOUD", 500)
    monkeypatch.setattr(forest, "_MOST_ROWS", 200)
    assert list(forest.groups(clouds)) == [[1], [0, 2, 3], [4, 5, 6]]
    assert_each_as_built(build_many(clouds, device=device), clouds)
    monkeypatch.setattr(forest, "_place_nodes", too_large)
    assert_each_as_built(pickle.loads(pickle.dumps(build_many(clouds, device=device))), clouds)


def test_clouds_bring_their_fields_and_systems(octree):
    whole = read("house.laz")
    parts = [whole[:500], whole[500:900]]
    for tree, part in zip(build_many(parts, 5, fields="intensity"), parts, strict=True):
        np.testing.assert_array_equal(tree.fields["intensity"], part["intensity"][tree.point_index])
        assert tree.crs == whole.crs
    assert len(build_many([])) == 0
    with pytest.raises(DataError, match="takes several clouds"):
        build_many(whole)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (np.empty((0, 3)), "there are no points"),
        (np.full((2, 3), np.nan), "no point has finite"),
        (np.ones((4, 2)), "points must be"),
        (np.eye(3) * 2, "3 of 3 points lie outside"),
    ],
)
def test_a_bad_cloud_is_named(device, bad, cause):
    with pytest.raises(DataError, match=f"^cloud 1: {cause}"):
        build_many([np.eye(3), bad, np.eye(3)], cube=((0, 0, 0), 1), device=device)


@pytest.mark.parametrize("shift", [np.zeros(3), UTM], ids=["origin", "UTM"])
def test_a_cube_fixes_the_grid(device, shift):
    points = shift + np.vstack(
        [np.random.default_rng(0).random((200, 3)), [-3, 5, 0], [np.nan] * 3]
    )
    tree = build(points, 6, cube=(shift - 3, 8), device=device)
    assert_tree_equals(tree, brute_force_tree(points, 6, size=8, origin=shift - 3))
    part = build(points[:50], cell_size=0.125, cube=tree.cube, device=device)
    assert part.depth == 6 and set(part.keys) < set(tree.keys)
    with pytest.raises(DataError, match="1 of 201 points lie outside the cube"):
        build(points, 6, cube=(shift, 1), device=device)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cube": (0, 0, 0, 1)}, r"cube must be \(origin, size\)"),
        ({"cube": ((0, 0, np.nan), 1)}, "a finite corner"),
        ({"cube": ((0, 0, 0), 0)}, "a positive size"),
        ({"cube": ((0, 0, 0), 1), "cell_size": 0.3}, "halved 1 to 21 times"),
    ],
)
def test_a_bad_cube_is_refused(options, cause):
    with pytest.raises(DataError, match=cause):
        build(np.eye(3), **options)


@pytest.mark.parametrize("sharded", ["", "--scheduler {}"])
def test_the_command_takes_a_cube(octree, scheduler, sharded):
    line = f"build trefoil.xyz torus.ply -d 5 -o tree {sharded.format(scheduler)} --cube"
    assert octree(f"{line} -50 -50 -50.5 128").code == 0
    assert load("tree", check=True).cube == ((-50, -50, -50.5), 128)
    points = read(["trefoil.xyz", "torus.ply"]).points
    code, _, err = octree(f"{line} 0 -50 -50 128")
    assert (
        code == 1 and f"{(points[:, 0] < 0).sum():,} of {len(points):,} points lie outside" in err
    )


def test_each_writes_the_files_of_single_builds(octree, device):
    names = "torus.ply", "house.laz", "trefoil.xyz"
    line = f"build {' '.join(names)} --each -o new/trees --fields --device {device}"
    records = octree(f"{line} --json").records
    assert [(one["input"], one["engine"]) for one in records] == [(name, device) for name in names]
    for name, record in zip(names, records, strict=True):
        assert octree(f"build {name} --fields --device cpu").code == 0
        assert Path(record["output"]) == Path("new/trees", name).with_suffix(".npz")
        assert Path(record["output"]).read_bytes() == Path("out.npz").read_bytes()
    assert [row[0] for row in octree(line).rows] == ["input", *names]


def test_each_names_bad_files_and_builds_the_others(octree):
    Path("cut.ply").write_bytes(Path("torus.ply").read_bytes()[:-99])
    code, out, err = octree("build cut.ply torus.ply gone.laz trefoil.xyz --each -o trees --json")
    assert code == 1 and "2 of 4 files" in err
    assert "cut.ply: cut short" in err and "gone.laz: No such file" in err
    assert ["error" in json.loads(line) for line in out.splitlines()] == [True, False, True, False]
    assert sorted(path.name for path in Path("trees").iterdir()) == ["torus.npz", "trefoil.npz"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("trefoil.xyz torus.ply Torus.txt -o trees", "torus.ply and Torus.txt would both become"),
        ("torus.ply out.npz -o .", "the output is also an input"),
        ("torus.ply", "--each needs --output FOLDER"),
        ("torus.ply -o trefoil.xyz", "this is a file"),
        ("- -o trees", "standard input has no name"),
        ("torus.ply -o trees --scheduler local", "not both"),
    ],
)
def test_each_refuses_before_any_work(octree, line, cause):
    shutil.copy("trefoil.xyz", "Torus.txt")
    before = set(Path().iterdir())
    code, _, err = octree(f"build --each {line}")
    assert code and cause in err and set(Path().iterdir()) == before
