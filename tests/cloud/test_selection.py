from pathlib import Path

import laspy
import numpy as np
import pytest
from support.las_files import tile

from octree_cli import Cloud, load, read_points
from octree_cli.cloud.selection import Selection

CLOUD = Cloud(
    np.array([[0, 0, 35], [1, 0, 34], [2, 0, 36], [3, 0, 0]]) * 0.01,
    {
        "classification": np.uint8([2, 9, 6, 2]),
        "curvature": np.float32([0.1, 0.2, np.nan, 0]),
        "GPS Time": 2**60 + np.arange(4),
        "label": ["oak", "ash, old", "", "007"],
    },
)


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("classification == 2,9", [0, 1, 3]),
        ("Classification!=2, 9", [2]),
        (["classification < 9", "x >= 0.01"], [2, 3]),
        ("classification > 2.5", [1, 2]),
        ("classification <= 300", [0, 1, 2, 3]),
        ("classification == -1", []),
        ("z <= 0.35", [0, 1, 3]),
        ("Z > 0.35", [2]),
        ("curvature <= 0.1", [0, 3]),
        ("curvature != nan", [0, 1, 3]),
        ("curvature < 1e99", [0, 1, 3]),
        (f"GPS Time == {2**60 + 1}", [1]),
        ("label == oak,007", [0, 3]),
        ("label == 'ash, old', ''", [1, 2]),
        ("label == __import__(os)", []),
    ],
)
def test_conditions(where, rows):
    assert np.flatnonzero(Selection.parse(where).mask(CLOUD)).tolist() == rows


@pytest.mark.parametrize(
    ("where", "code", "cause"),
    [
        ("classification = 2", 2, "--where takes a field, one of =="),
        ("classification ==", 2, "--where takes a field"),
        ("x > 1 and y > 2", 2, "repeat the option"),
        ("1 < z < 2", 2, "--where takes a field"),
        ("z < 1,2", 2, "one number after <"),
        ("classification == ground", 1, "holds numbers, not text such as 'ground'"),
        ("colour == 1", 1, "no field 'colour'; the fields are x, y, z, intensity, return_number"),
    ],
)
@pytest.mark.parametrize("command", ["convert -o a.laz", "normals -o a.laz", "build -o a.npz"])
def test_mistakes_name_the_cause(octree, command, where, code, cause):
    outcome = octree(f"{command} house.laz --where '{where}'")
    assert (outcome.code, list(Path().glob("a.*"))) == (code, [])
    assert cause in outcome.err


@pytest.mark.parametrize(
    "job",
    [
        "denoise",
        "thin --cell-size 2",
        "normals",
        "cluster --cell-size 1",
        "distance house.laz",
        "crop --box 0 0 0 512020 inf inf",
    ],
)
def test_a_job_sees_only_the_selected_points(octree, job):
    house, (name, _, options) = laspy.read("house.laz"), job.partition(" ")
    roofs = octree("convert house.laz --where 'classification != 2' -o roofs.laz --json").records[0]
    assert (roofs["points"], roofs["kept"]) == (20_000, (house.classification != 2).sum())
    octree(f"{name} roofs.laz {options} -o expected.laz")
    outcome = octree(f"{name} house.laz {options} --where 'classification == 5,6' -o a.laz --json")
    assert outcome.records[0]["selected"] == roofs["kept"]
    assert Path("a.laz").read_bytes() == Path("expected.laz").read_bytes()


def test_a_tile_without_the_field_has_its_missing_value(octree):
    tile("a.las"), tile("b.las", 7, height=2.0)
    assert (
        octree("convert a.las b.las --where 'height > 1' -o c.las --json").records[0]["kept"] == 7
    )


@pytest.mark.parametrize("sharded", [False, True])
def test_a_tree_of_selected_points_keeps_the_inputs_row_numbers(octree, request, sharded):
    on_dask = f"--scheduler {request.getfixturevalue('scheduler')}" if sharded else ""
    assert octree(f"build house.laz -d 4 --where 'classification == 6' -o tree {on_dask}").code == 0
    tree, classes = load("tree", check=True).to_host(), laspy.read("house.laz").classification
    np.testing.assert_array_equal(np.sort(tree.point_index), np.flatnonzero(classes == 6))
    np.testing.assert_array_equal(tree.points, read_points("house.laz")[tree.point_index])
    assert "no field 'a'" in octree(f"build house.laz --where 'a == 6' -o tree {on_dask}").err
