"""Reference systems: reading them, assigning them, and reprojecting."""

import re
import struct
from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest
from support.clouds import UTM
from support.las_files import tile

from octree_cli import Cloud, DataError, distance, read

pytestmark = pytest.mark.usefixtures("in_a_folder")

CUSTOM = "+proj=tmerc +lon_0=9.5 +k=1 +x_0=500000 +ellps=GRS80 +units=m +type=crs"


def with_keys(keys):
    las = tile("keys.las", point_format=1)
    entries = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in keys.items())]
    las.vlrs.append(
        laspy.VLR("LASF_Projection", 34735, "", b"".join(struct.pack("<4H", *e) for e in entries))
    )
    las.write("keys.las")
    return read("keys.las")


@pytest.mark.parametrize(
    ("keys", "label", "units"),
    [
        ({1024: 1, 2048: 4258, 3072: 25832, 3076: 9001}, "EPSG:25832", ["metre"] * 2),
        ({1024: 2, 2048: 4326}, "EPSG:4326", ["degree"] * 2),
        (
            {3072: 26910, 4096: 5703, 4099: 9003},
            "EPSG:26910+6360",
            ["metre", "metre", "US survey foot"],
        ),
        ({3072: 26910, 4096: 5103, 4099: 9002}, None, ["metre", "metre", "foot"]),
        ({3072: 26910, 3076: 9002}, None, ["foot"] * 2),
    ],
)
def test_geotiff_keys(keys, label, units):
    cloud = with_keys(keys)
    assert (cloud.system.code, [axis.unit_name for axis in cloud.crs.axis_info]) == (label, units)


def test_a_projection_without_a_code_is_not_taken_for_its_datum(octree):
    assert with_keys({1024: 1, 2048: 4326, 3072: 32767}).crs is None
    assert (
        "it is not understood; assign one with --crs"
        in octree("convert keys.las --to-crs EPSG:4326 -o a.las").err
    )
    assert not octree("convert keys.las -o a.las").err
    assert read("a.las").system == read("keys.las").system


@pytest.mark.parametrize("crs", ["EPSG:25832", "EPSG:25832+7837", CUSTOM])
@pytest.mark.parametrize(
    ("source", "out"),
    [("old.las", "a.las"), ("house.laz", "a.laz"), ("torus.ply", "a.las"), ("old.las", "a.ply")],
)
def test_an_assigned_system_reads_back_and_moves_nothing(octree, crs, source, out):
    tile("old.las", point_format=1)
    assert octree(f"convert {source} --crs '{crs}' -o {out}").code == 0
    assert read(out).crs.equals(crs, ignore_axis_order=True)
    np.testing.assert_allclose(read(out).points, read(source).points, rtol=0, atol=1e-8)
    if out == "a.ply":
        assert max(map(len, Path(out).read_bytes().split(b"end_header")[0].splitlines())) < 256
    elif crs == "EPSG:25832":
        assert laspy.read(out).header.parse_crs().to_epsg() == 25832


def test_a_system_that_is_replaced_or_cannot_be_written_is_named(octree):
    tile("a.las", crs="EPSG:25832")
    assert (
        "source's reference system (EPSG:25832)"
        in octree("convert a.las --crs EPSG:25833 -o b.las").err
    )
    assert "left out the reference system" in octree("convert a.las -o b.csv").err


@pytest.mark.parametrize(
    ("target", "scale"), [("EPSG:4258", 1e-7), ("EPSG:25833", 0.01), ("EPSG:3035", 0.01)]
)
@pytest.mark.parametrize("point_format", [1, 6])
def test_reprojection_equals_pyproj_on_a_grid_as_fine(octree, point_format, target, scale):
    source = tile("a.laz", point_format=point_format, crs="EPSG:25832", intensity=np.arange(50))
    assert octree(f"convert a.laz --to-crs {target} -o b.laz").code == 0
    back = laspy.read("b.laz")
    expected = pyproj.Transformer.from_crs(25832, target, always_xy=True).transform(*source.xyz.T)
    np.testing.assert_allclose(back.xyz, np.column_stack(expected), rtol=0, atol=0.501 * scale)
    assert (back.header.parse_crs().to_string(), back.header.scales[0]) == (target, scale)
    assert (back.Z == source.Z).all() and (back.intensity == source.intensity).all()
    read("a.laz").to_crs(target).write("python.laz")
    assert Path("python.laz").read_bytes() == Path("b.laz").read_bytes()


@pytest.mark.parametrize(
    ("source", "target", "height"),
    [
        ("EPSG:2263", "EPSG:26918", 1200 / 3937),
        ("EPSG:26918+6360", "EPSG:4269", 1200 / 3937),
        ("EPSG:26918+6360", "EPSG:26918+5703", 1200 / 3937),
        ("EPSG:26918", "EPSG:2263", 3937 / 1200),
    ],
)
def test_heights_take_the_unit_of_the_new_system(source, target, height):
    position = [1e6, 2e5, 1] if source == "EPSG:2263" else [585_000, 4_511_000, 1]
    assert Cloud([position], crs=source).to_crs(target).points[0, 2] == pytest.approx(height)


def test_normals_turn_with_the_map():
    along_x = Cloud(
        [UTM, UTM + np.array([1, 0, 0])], {"nx": 1.0, "ny": 0.0, "nz": 0.0}, "EPSG:25832"
    )
    moved = along_x.to_crs("EPSG:25833")
    step = np.diff(moved.points, axis=0)[0]
    assert abs(step[1]) > 0.05
    np.testing.assert_allclose(
        [moved[n][0] for n in ("nx", "ny", "nz")], step / np.linalg.norm(step), atol=1e-6
    )
    east = along_x.to_crs("EPSG:4258")
    assert east["nx"][0] == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        ("--to-crs EPSG:4326", 1, "house.laz: the reference system to start from is unknown"),
        ("--to-crs nonsense", 2, "--to-crs must be a reference system"),
        ("--crs EPSG:5703", 2, "--crs must be a reference system with x and y"),
        ("--crs EPSG:4326 --to-crs EPSG:25832", 1, "cannot be taken from WGS 84"),
        ("--crs EPSG:32632+3855 --to-crs EPSG:4979", 1, "no exact way from"),
    ],
)
def test_what_cannot_be_reprojected_is_refused(octree, options, code, cause):
    outcome = octree(f"convert house.laz {options} -o a.laz")
    assert (outcome.code, Path("a.laz").exists()) == (code, False)
    assert cause in outcome.err


def test_tiles_of_two_systems_merge_only_when_reprojected(octree):
    source = tile("a.las", crs="EPSG:25832")
    read("a.las").to_crs("EPSG:4258").write("b.las")
    for line in (
        "convert a.las b.las -o c.las",
        "thin a.las b.las --level 1 -o c.las",
        "build a.las b.las",
        "distance a.las b.las",
    ):
        assert re.search(
            "a.las is in EPSG:25832, but b.las is in EPSG:4258.*--to-crs", octree(line).err
        )
    with pytest.raises(DataError, match="with to_crs"):
        distance(read("a.las"), read("b.las"))
    assert octree("convert a.las b.las --to-crs EPSG:25832 -o c.las").code == 0
    np.testing.assert_allclose(
        laspy.read("c.las").xyz, np.tile(source.xyz, (2, 1)), rtol=0, atol=0.011
    )


def test_the_order_of_the_axes_does_not_matter():
    without_axes = pyproj.CRS(3006).to_wkt("WKT1_GDAL", output_axis_rule=False)
    clouds = [Cloud([UTM], crs=crs) for crs in (3006, without_axes)]
    assert (distance(*clouds).tolist(), clouds[1].system.code) == ([0], "EPSG:3006")


def test_one_system_spelt_several_ways_or_not_at_all_is_one(octree):
    tile("none.las", point_format=1), tile("keys.las", point_format=1, crs="EPSG:25832")
    tile("wkt.las", crs="EPSG:25832"), tile("heights.las", crs="EPSG:25832+7837")
    Cloud([UTM], crs=pyproj.CRS(25832).to_wkt("WKT1_ESRI")).write("esri.ply")
    assert read(["none.las", "keys.las", "wkt.las", "esri.ply"]).crs.to_epsg() == 25832
    assert octree("convert none.las keys.las heights.las -o all.las").code == 0
    assert read("all.las").system.code == "EPSG:25832+7837"
