"""A tree that stores fields gives back the cloud that it was built from."""

import pickle
import zipfile
from pathlib import Path

import laspy
import numpy as np
import pytest
from support.las_files import full_survey, tile

from octree_cli import Cloud, DataError, build, load, read

BOX = "--box 512005 5403005 -inf 512025 5403030 inf"
TABLE = """x,y,z,row,../a/b,remark
0,0,0,7,0.5,"[bold]=1, or 2"
1,0,0,8,,dröhnt
nan,0,0,9,2.5,dropped
0,1,1,10,3.5,
"""


@pytest.fixture(params=["", "--compress", "--scheduler"])
def built(request, octree):
    """Builds `tree` from some arguments: as a file, as a compressed one, and as a folder."""
    options = request.param
    if options == "--scheduler":
        options += f" {request.getfixturevalue('scheduler')} --shard-points {{}}"

    def built(arguments, shard_points=3000):
        assert (
            done := octree(f"build {arguments} -o tree {options.format(shard_points)}")
        ).code == 0, done.err
        return load("tree", check=True)

    return built


def assert_same_outputs(octree, job, source, suffix):
    for given, out in ((source, "direct"), ("tree", "stored")):
        assert (done := octree(f"{job} {given} -o {out}{suffix}")).code == 0, done.err
    assert Path(f"stored{suffix}").read_bytes() == Path(f"direct{suffix}").read_bytes()


def test_jobs_on_the_tree_write_what_they_do_on_the_cloud(octree, built):
    tree, source = built("house.laz --fields"), read("house.laz")
    assert list(tree.fields) == source.fields
    for name, values in tree.fields.items():
        np.testing.assert_array_equal(values[:], source[name][tree.point_index[:]], strict=True)
    jobs = ["convert", f"crop {BOX}", "convert --where 'classification == 2'"]
    for job in [*jobs, "normals", "thin --level 4"]:
        for suffix in (".laz", ".ply"):
            assert_same_outputs(octree, job, "house.laz", suffix)


@pytest.mark.parametrize(("point_format", "version"), [(3, "1.2"), (10, "1.4")])
def test_every_byte_of_a_las_point_comes_back(octree, built, point_format, version):
    las = full_survey(point_format, version)
    las.withheld[:] = False
    las.write("in.las")
    built("in.las --fields", 100)
    assert_same_outputs(octree, "convert", "in.las", ".las")


def test_missing_values_of_a_scaled_extra_come_back(octree):
    header = laspy.LasHeader(point_format=6)
    header.add_extra_dim(laspy.ExtraBytesParams("depth", "i2", "", [5], [0.01], no_data=[-9999]))
    las = laspy.LasData(header)
    las.xyz = np.eye(3)
    las.points.array["depth"] = 3, -9999, 12345
    las.write("in.las")
    assert octree("build in.las --fields -o tree").code == 0
    assert_same_outputs(octree, "convert", "in.las", ".las")


def test_files_that_differ_merge_as_without_a_tree(octree, built):
    tile("a.las", point_format=3, red=70, height=np.float32(2.5))
    tile("b.laz", point_format=6, scale=0.001, seed=1, classification=40)
    built("a.las b.laz --fields", 30)
    assert_same_outputs(octree, "convert", "a.las b.laz", ".las")


def test_only_the_named_fields_and_the_selected_points_are_stored(octree, built):
    tree = built("house.laz --fields Intensity,z,classification --where 'classification == 6'")
    assert list(tree.fields) == ["intensity", "classification"]
    assert "does not store (return_number" in octree(f"crop tree {BOX} -o roof.csv").err
    assert octree(f"crop house.laz {BOX} --where 'classification == 6' -o all.csv").code == 0
    np.testing.assert_array_equal(read("roof.csv")["intensity"], read("all.csv")["intensity"])


def test_any_names_and_text_stay_as_they_are(octree, built):
    Path("in.csv").write_text(TABLE, encoding="utf-8")
    built("in.csv --fields -d 1", 2)
    assert_same_outputs(octree, "crop --box 0 0 0 1 1 1", "in.csv", ".csv")
    assert read("tree")["remark"].tolist() == ["[bold]=1, or 2", "dröhnt", "", ""]
    (root,) = octree("neighbours tree --node 0 --points --json").records
    last = {"node": 0, "row": 1, "x": 1, "y": 0, "z": 0, "row_2": 8, "../a/b": None}
    assert root["points"][-1] == last | {"remark": "dröhnt"}
    heading, first, *_ = octree("neighbours tree --node 0 --points").rows
    assert (heading[-3:], first[-3:]) == (
        ["row_2", "../a/b", "remark"],
        ["7", "0.5", "[bold]=1, or 2"],
    )
    for path in load("tree").files():
        assert not any("/" in name for name in zipfile.ZipFile(path).namelist())


def test_python_stores_changed_fields_and_numpy_reads_them(octree):
    cloud = read("house.laz")
    cloud["classification"], cloud["height"] = 300.5, cloud["z"] - 300
    build(cloud, 5, fields=True).save("tree.npz")
    with np.load("tree.npz") as arrays:
        expected = cloud["height"][arrays["point_index"]]
        np.testing.assert_array_equal(arrays["field_height"], expected)
    pickle.loads(pickle.dumps(load("tree.npz"))).save("again.npz")
    assert Path("again.npz").read_bytes() == Path("tree.npz").read_bytes()
    for name in cloud.fields:
        np.testing.assert_array_equal(read("tree.npz")[name], cloud[name], strict=True)


def test_without_the_option_nothing_is_stored(octree):
    assert octree("build house.laz").code == octree("build --fields house.laz -o all.npz").code == 0
    with np.load("out.npz") as plain, np.load("all.npz") as full:
        added = set(full) - set(plain)
    assert added == {
        "source_facts",
        "source_las",
        *(f"field_{n}" for n in read("house.laz").fields),
    }
    assert "fields" not in octree("info out.npz --json").records[0]
    assert "intensity" in octree("info all.npz --json").records[0]["fields"]


@pytest.mark.parametrize("sharded", ["", "--scheduler local"])
def test_an_unknown_field_is_refused(octree, sharded):
    code, _, err = octree(f"build house.laz --fields colour -o tree {sharded}")
    assert code == 1 and "there is no field 'colour'" in err and not Path("tree").exists()


def test_an_array_has_no_fields():
    with pytest.raises(DataError, match="an array has no fields"):
        build(np.eye(3), fields=True)
    assert not build(Cloud(np.eye(3)), fields=True).fields


@pytest.mark.parametrize(
    "damage",
    [
        {"field_intensity": np.zeros(3)},
        {"field_intensity": np.zeros((), "S3")},
        {"source_facts": np.array("[1")},
        {"source_facts": np.array("{}")},
        {"source_las": np.zeros(9, np.uint8)},
    ],
    ids=str,
)
def test_damaged_fields_are_an_error(octree, damage):
    assert octree("build house.laz --fields").code == 0
    with np.load("out.npz") as arrays:
        np.savez("bad.npz", **dict(arrays) | damage)
    for line in ("convert bad.npz -o a.laz", "info bad.npz --check", "nodes bad.npz -o a.ply"):
        code, _, err = octree(line)
        assert code == 1 and "bad.npz: damaged" in err
