"""`Cloud`, as a Python program uses it."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import laspy
import numpy as np
import plyfile
import pytest
from support.clouds import UTM
from support.las_files import full_survey, tile

import octree_cli
from octree_cli import Cloud, DataError, read

pytestmark = pytest.mark.usefixtures("in_a_folder")


def test_python_writes_the_bytes_that_the_command_does(octree):
    cloud = read("house.laz")
    cloud[octree_cli.denoise(cloud)].write("python.laz")
    octree("denoise house.laz -o command.laz")
    assert Path("python.laz").read_bytes() == Path("command.laz").read_bytes()


@pytest.mark.parametrize(
    "call",
    [
        octree_cli.denoise,
        lambda cloud: octree_cli.normals(cloud).curvature,
        lambda cloud: octree_cli.thin(cloud, 2),
        lambda cloud: octree_cli.cluster(cloud, 1),
        lambda cloud: octree_cli.crop(cloud, UTM, UTM + 20),
        lambda cloud: octree_cli.distance(cloud, cloud[:99]),
        lambda cloud: octree_cli.build(cloud, 4).point_index,
        lambda cloud: octree_cli.build(cloud, 4).knn(cloud, 2)[0],
        lambda cloud: octree_cli.build(cloud, 4).locate(cloud),
        lambda cloud: octree_cli.view(cloud, "cells.ply")["cells"],
    ],
)
def test_every_function_takes_a_cloud_for_its_points(call):
    tile("a.laz", 500)
    cloud = read("a.laz")
    np.testing.assert_array_equal(call(cloud), call(cloud.points))


def test_rows_are_chosen_as_in_numpy():
    cloud = Cloud(np.arange(15).reshape(5, 3), {"n": np.arange(5), "label": list("abcde")})
    for key in ([4, 0, 0], [-1], slice(1, None, 2), cloud["n"] > 2, [], np.uint8([1])):
        np.testing.assert_array_equal(cloud[key].points, cloud.points[key])
        assert cloud[key]["label"].tolist() == cloud["label"][key].tolist()
    assert (len(cloud[2]), cloud.fields, "n" in cloud, "m" in cloud) == (
        1,
        ["n", "label"],
        True,
        False,
    )
    for key in ([5], [-6], [True, False], [0.5], (0, 1)):
        with pytest.raises(IndexError):
            cloud[key]
    cloud[:2]["n"][:] = 9
    assert cloud["n"][0] == 0


def test_mistakes_name_the_cause():
    cloud = Cloud(np.eye(3), {"n": [1, 2, 3]})
    with pytest.raises(KeyError, match="no field 'm'; the fields are x, y, z, n"):
        cloud["m"]
    with pytest.raises(DataError, match="n must have 3 values"):
        cloud["n"] = [1, 2]
    with pytest.raises(DataError, match="has 3 points, not 2"):
        cloud.points = np.eye(3)[:2]
    with pytest.raises(DataError, match="must be a reference system"):
        cloud.crs = "EPSG:1"
    with pytest.raises(DataError, match=r"the output must be \.ply"):
        cloud.write("a.obj")


@pytest.mark.parametrize("point_format", [1, 6])
def test_changed_fields_reach_their_standard_places(point_format):
    tile("a.las", point_format=point_format, classification=2, intensity=9, withheld=1)
    cloud = read("a.las")
    cloud["classification"][:10] = 7
    cloud["Intensity"] = np.arange(50.0)
    cloud["height"] = 1.5
    cloud.write("b.las")
    back = laspy.read("b.las")
    assert list(back.point_format.extra_dimension_names) == ["height"]
    assert list(back.classification) == [7] * 10 + [2] * 40
    assert (back.intensity.tolist(), set(back.withheld)) == (list(range(50)), {1})
    assert (back.point_format.id, back.header.version) == (point_format, "1.4")


def test_the_point_format_grows_to_hold_new_values():
    tile("a.las", point_format=1, crs="EPSG:25832", scan_angle_rank=-30, key_point=1)
    cloud = read("a.las")
    cloud["classification"] = 64
    cloud["red"] = cloud["green"] = cloud["blue"] = np.uint8(200)
    cloud.write("b.laz")
    back = laspy.read("b.laz")
    assert (back.point_format.id, str(back.header.version), back.header.global_encoding.wkt) == (
        7,
        "1.4",
        True,
    )
    assert [back[n][0] for n in ("classification", "red", "scan_angle", "key_point")] == [
        64,
        51200,
        -5000,
        1,
    ]
    assert back.vlrs.get("WktCoordinateSystemVlr")[0].parse_crs().to_epsg() == 25832


def test_looking_at_fields_changes_no_byte():
    full_survey(3, "1.4")
    cloud = read("in.las")
    cloud.write("untouched.las")
    assert all(len(cloud[name]) == 300 for name in cloud.fields)
    pickle.loads(pickle.dumps(cloud)).write("seen.las")
    assert Path("seen.las").read_bytes() == Path("untouched.las").read_bytes()
    assert (
        laspy.read("seen.las").points.array.tobytes() == laspy.read("in.las").points.array.tobytes()
    )


def test_setting_one_part_of_an_extra_keeps_the_others():
    source, cloud = full_survey(3, "1.4"), read("in.las")
    cloud["cluster_1"] = -1
    cloud.write("out.las")
    back = read("out.las")
    np.testing.assert_array_equal(back["cluster_2"], source.cluster[:, 2])
    assert set(back["cluster_1"]) == {-1}


@pytest.mark.parametrize("shift", [0.25, 3e7, -4e9])
def test_moved_points_get_offsets_that_hold_them(shift, caplog):
    source = tile("a.laz")
    cloud = read("a.laz")
    cloud.points[:, 0] += shift
    cloud["z"] = cloud["z"] - shift
    cloud.write("b.laz")
    back = laspy.read("b.laz")
    np.testing.assert_allclose(
        back.xyz, source.xyz + np.array([shift, 0, -shift]), rtol=0, atol=1e-5
    )
    assert (back.header.scales == 0.01).all() and not caplog.messages
    np.testing.assert_array_equal(back.header.mins, back.xyz.min(axis=0))


def test_points_that_no_offset_holds_get_a_coarser_scale_and_a_warning(caplog):
    tile("a.laz")
    cloud = read("a.laz")
    cloud.points[0, 0] += 1e8
    cloud.write("b.laz")
    np.testing.assert_allclose(laspy.read("b.laz").xyz, cloud.points, rtol=0, atol=0.0501)
    assert "finer than the LAS scale (ordinary rounding, by up to 0.05)" in caplog.text


def test_a_field_has_one_name_whatever_its_file_calls_it():
    Path("a.csv").write_text(
        "x,y,z,normal_x,normal_y,normal_z,R,G,B,scalar_Intensity\n1,2,3.5,0,0,1,9,8,7,6\n"
    )
    cloud = read("a.csv")
    assert cloud.fields == ["nx", "ny", "nz", "red", "green", "blue", "intensity"]
    assert cloud["normal_z"] is cloud["nz"] and cloud["R"] is cloud["red"]
    cloud.write("a.ply")
    names = plyfile.PlyData.read("a.ply")["vertex"].data.dtype.names
    assert names[3:] == ("nx", "ny", "nz", "red", "green", "blue", "scalar_Intensity")
    tile("b.las", NormalX=0.0, NormalY=0.0, NormalZ=1.0, r=2.0)
    assert read("b.las").fields[-4:] == ["nx", "ny", "nz", "r"]


def test_new_normals_replace_those_of_another_spelling(octree):
    tile("a.las", NormalX=9.0, NormalY=9.0, NormalZ=9.0)
    assert "replace the source's nx, ny, nz" in octree("normals a.las -o b.las").err
    assert list(laspy.read("b.las").point_format.extra_dimension_names) == [
        "nx",
        "ny",
        "nz",
        "curvature",
    ]


def test_fields_are_writable_and_outlive_their_file():
    Cloud(np.eye(3), {"n": np.arange(3, dtype=">i2")}).write("a.npy")
    cloud = read("a.npy")
    Path("a.npy").write_bytes(b"")
    cloud["n"][0] = 5
    assert cloud["n"].tolist() == [5, 1, 2]


def test_pyproj_is_imported_only_for_a_reference_system():
    tile("a.laz", crs="EPSG:25832")
    code = """
import sys, octree_cli
cloud = octree_cli.read(["a.laz", "a.laz"])
cloud[:9].write("b.laz")
assert not {"pyproj", "shapely"} & sys.modules.keys()
import laspy
print(cloud.crs.to_epsg(), laspy.read("b.laz").header.parse_crs().to_epsg())
header = laspy.LasHeader(point_format=1)
header.add_crs(cloud.crs)
print(header.parse_crs().to_epsg())
"""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(Path(octree_cli.__file__).parents[1]), *sys.path])
    }
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed.split() == ["25832"] * 3
