"""A field keeps its meaning from format to format."""

import struct
from pathlib import Path

import laspy
import numpy as np
import plyfile
import pytest
from support.e57_files import write_e57
from support.las_files import las_of, tile

import octree_cli
from octree_cli import Cloud, read

pytestmark = pytest.mark.usefixtures("in_a_folder")

LINE = np.outer(np.arange(4.0), [1, 0, 0])


def as_las(*sources):
    read(sources).write("out.las")
    return laspy.read("out.las")


def with_extra(stored, **declared):
    header = laspy.LasHeader(point_format=6)
    header.add_extra_dim(laspy.ExtraBytesParams("height", stored.dtype, **declared))
    las = laspy.LasData(header)
    las.xyz = LINE
    las.points.array["height"] = stored
    las.write("in.las")


@pytest.mark.parametrize(
    ("stored", "declared", "expected"),
    [
        (
            np.int16([150, -32768, 275, 0]),
            {"scales": [0.01], "offsets": [0]},
            [1.5, np.nan, 2.75, 0],
        ),
        (np.uint8([3, 255, 0, 9]), {}, [3, np.nan, 0, 9]),
        (np.float32([0.5, -9999.9, 1, 2]), {}, [0.5, np.nan, 1, 2]),
    ],
)
def test_a_declared_no_data_value_is_nan_and_outside_the_range(stored, declared, expected):
    with_extra(stored, no_data=[stored[1]], **declared)
    np.testing.assert_array_equal(read("in.las")["height"], expected)
    read("in.las")[:3].write("out.las")
    back = laspy.read("out.las")
    np.testing.assert_array_equal(back.points.array["height"], stored[:3])
    (extra,) = back.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs
    assert (*extra.min, *extra.max) == (np.nanmin(expected[:3]), np.nanmax(expected[:3]))
    read("in.las")[1].write("out.las")
    (extra,) = laspy.read("out.las").vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs
    assert extra.min is extra.max is None


def test_the_time_range_of_las_1_5_follows_a_filter():
    tile("in.las", gps_time=np.arange(50.0))
    data = bytearray(Path("in.las").read_bytes())
    data[375:375] = struct.pack("<2dH", 49, 1, 0)
    data[25] = 5
    struct.pack_into("<HI", data, 94, 393, 393)
    Path("in.las").write_bytes(data)
    read("in.las")[[0, 7, 30]].write("out.las")
    assert struct.unpack_from("<2d", Path("out.las").read_bytes(), 375) == (30, 7)


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("source", ["in.las", "in.npy", "in.csv"])
def test_the_depth_of_colours_is_that_of_the_whole_file(octree, source):
    colour = np.where(np.arange(3000) < 2500, 200, 60_000).astype(np.uint16)
    colours = dict.fromkeys(["red", "green", "blue"], colour)
    Cloud(np.outer(np.arange(3000.0), [1, 0, 0]), colours).write(source)
    for out, expected in [("out.ply", 0), ("out.las", 200)]:
        assert octree(f"crop {source} --box 0 0 0 2000 0 0 -o {out}").code == 0
        assert set(read(out)["red"]) == {expected}
        assert (
            octree(
                f"run {source} --step 'thin --level 9' --step 'convert --where x<9' -o {out}"
            ).code
            == 0
        )
        assert set(read(out)["red"]) == {expected}
        read(source)[:9].write(out)
        assert set(read(out)["red"]) == {expected}


def test_a_gap_in_the_colours_costs_no_others():
    Path("in.csv").write_text("x,y,z,r,g,b\n0,0,0,200,100,50\n1,0,0,,,\n")
    assert as_las("in.csv").green.tolist() == [25600, 0]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0, 0.25, 1, np.nan], [0, 16384, 65535, 0]),
        ([-1, 0.5, 1, 0], [0, 49151, 65535, 32768]),
        ([-2048, 0, 2047, 1], [0, 32776, 65535, 32792]),
        ([-32768, 0, 32767, 5], [0, 32768, 65535, 32773]),
        ([0, 1.4, 300.6, 7], [0, 1, 301, 7]),
        ([0, 131070, 2, 4], [0, 65535, 1, 2]),
    ],
)
def test_intensities_fill_16_bits_and_are_also_kept(values, expected):
    Cloud(LINE, {"intensity": values}).write("in.csv")
    back = as_las("in.csv")
    assert back.intensity.tolist() == expected
    np.testing.assert_array_equal(back.intensity_raw, values)
    read("in.csv")[3].write("out.las")  # the scale is that of the whole file
    assert laspy.read("out.las").intensity.tolist() == expected[3:]


def test_e57_limits_give_the_scale_of_each_scan():
    ten_bits = {f"color{name}": ([0, 1023], (0, 1023)) for name in ("Red", "Green", "Blue")}
    in_bytes = {name: ([200, 1], (0, 255)) for name in ten_bits}
    write_e57(
        "in.e57",
        ten_bits | {"intensity": ([512, 2048], (0, 2048))},
        in_bytes | {"intensity": ([0.25, 0.5], (0, 1)), "isIntensityInvalid": ([0, 1], None)},
        {},
    )
    back = as_las("in.e57")
    assert back.red.tolist() == [0, 65535, 51200, 256, 0, 0]
    assert back.intensity.tolist() == [16384, 65535, 16384, 0, 0, 0]
    np.testing.assert_array_equal(back.intensity_raw, [512, 2048, 0.25, np.nan, np.nan, np.nan])
    las_of("in.las", LINE, intensity=[1, 2, 3, 4])
    assert as_las("in.las", "in.e57").intensity.tolist()[3:7] == [4, 16384, 65535, 16384]


def test_dark_e57_colours_keep_their_declared_depth():
    write_e57(
        "in.e57", {f"color{name}": ([200, 0], (0, 65535)) for name in ("Red", "Green", "Blue")}
    )
    assert as_las("in.e57").red.tolist() == [200, 0]


@pytest.mark.parametrize(
    "name", ["ScanAngle", "scan_angle", "Scan Angle Rank", "scalar_Scan_Angle"]
)
@pytest.mark.parametrize(("time", "is_standard"), [(390_000_000.25, 1), (-5e7, 1), (345_600.5, 0)])
def test_angles_are_degrees_and_times_show_their_kind(name, time, is_standard):
    Path("in.csv").write_text(f"X,Y,Z,{name},GpsTime\n0,0,0,30,{time}\n1,0,0,-15,{time}\n")
    back = as_las("in.csv")
    assert back.scan_angle.tolist() == [5000, -2500]
    assert back.header.global_encoding.gps_time_type == is_standard
    assert not list(back.point_format.extra_dimension_names)
    read("in.csv").write("out.csv")
    assert read("out.csv")[name].tolist() == [30, -15]


@pytest.mark.parametrize("between", ["a.ply", "a.csv", "a.npy"])
@pytest.mark.parametrize(
    ("point_format", "angle", "steps"), [(1, "scan_angle_rank", 5000), (6, "scan_angle", 30)]
)
def test_las_comes_back_with_its_meanings(between, point_format, angle, steps):
    source = tile(
        "in.las", point_format=point_format, crs="EPSG:25832", gps_time=1000.5, **{angle: 30}
    )
    source.header.global_encoding.gps_time_type = laspy.header.GpsTimeType.STANDARD
    source.write("in.las")
    read("in.las").write(between)
    back = as_las(between)
    assert set(back.scan_angle) == {steps} and set(back.gps_time) == {1000.5}
    if between == "a.ply":  # only its comments can hold what the values do not show
        assert back.header.global_encoding.gps_time_type == 1
        assert back.header.parse_crs().to_epsg() == 25832


@pytest.mark.parametrize(("job", "version"), [("normals", "1.4"), ("denoise --mark", "1.2")])
def test_added_fields_make_las_1_4(octree, job, version):
    tile("in.laz", point_format=3, crs="EPSG:25832")
    assert octree(f"{job} in.laz -o out.laz").code == 0
    header = laspy.read("out.laz").header
    assert (header.version, header.point_format.id, header.parse_crs().to_epsg()) == (
        version,
        3,
        25832,
    )


def test_names_for_cloudcompare(octree):
    fields = {"intensity": 1, "scalar_own": 2, "red": 1, "green": 2, "blue": 3}
    Cloud(LINE, fields).write("in.ply")
    assert octree("normals in.ply --scalar-prefix -o out.ply").code == 0
    names = " ".join(plyfile.PlyData.read("out.ply")["vertex"].data.dtype.names)
    assert names == "x y z scalar_intensity scalar_own red green blue nx ny nz scalar_curvature"
    assert octree_cli.read("out.ply")["intensity"].tolist() == [1] * 4
    assert octree("convert in.ply --scalar-prefix -o out.las").code == 2
