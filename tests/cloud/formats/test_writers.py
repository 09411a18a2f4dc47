"""What a file holds beside its coordinates is read, and written again or named as left out."""

import struct
from pathlib import Path

import laspy
import numpy as np
import plyfile
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.clouds import UTM
from support.las_files import WKT, full_survey

import octree_cli
from octree_cli import Cloud
from octree_cli.cloud.formats.paths import WRITTEN_FORMATS, Target
from octree_cli.cloud.formats.writing import write_cloud

POINTS = np.array([[1.5, 2, 3], [4, 5, 6.25], [7, 8.125, 9]])


pytestmark = pytest.mark.usefixtures("in_a_folder")


def write(name, cloud):
    with Path(name).open("wb") as file:
        return write_cloud(file, Target(name), cloud)


def cloud_of(content, name="cloud.txt", columns=None):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return octree_cli.read(name, columns)


def listed(cloud):
    return {name: cloud.field(name).tolist() for name in cloud.fields}


@pytest.mark.parametrize("suffix", WRITTEN_FORMATS)
@settings(max_examples=10)
@given(seed=st.integers(0, 2**32), dtype=st.sampled_from([np.float32, np.float64]))
def test_numbers_read_back_the_same(suffix, seed, dtype):
    random = np.random.default_rng(seed)
    points = (random.normal(size=(40, 3)) * 10.0 ** random.integers(-9, 9)).astype(dtype)
    fields = {
        "wide": random.normal(size=40) * 10.0 ** random.integers(-300, 300, 40),
        "narrow": np.r_[np.nan, np.inf, -np.inf, random.random(37)].astype(">f4"),
        "signed": random.integers(-(2**31), 2**31, 40),
        "flag": random.random(40) < 0.5,
    }
    left_out = write(f"out{suffix}", Cloud(points, fields))
    back = octree_cli.read(f"out{suffix}")
    for name, values in fields.items():
        np.testing.assert_array_equal(back.field(name), values)
    if back.las:
        assert abs(back.points - points).max() <= np.ptp(points, axis=0).max() * 1.2e-9
        assert all("ordinary rounding" in what for what in left_out)
    else:
        np.testing.assert_array_equal(back.points, points)
        assert not left_out


@pytest.mark.parametrize("suffix", WRITTEN_FORMATS)
def test_no_points_make_a_valid_file(suffix):
    assert not write(f"out{suffix}", Cloud(POINTS, {"a": np.ones(3)}).take(np.arange(0)))
    if WRITTEN_FORMATS[suffix] == "text":
        assert Path(f"out{suffix}").read_text().count("\n") == 1
    else:
        assert octree_cli.read(f"out{suffix}").points.shape == (0, 3)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("suffix", WRITTEN_FORMATS)
def test_a_full_disk_is_named_as_the_cause(suffix):
    cloud = Cloud(np.random.default_rng(0).random((50_000, 3)))
    with pytest.raises(OSError, match="No space left"), Path("/dev/full").open("wb") as file:
        write_cloud(file, Target(f"out{suffix}"), cloud)


LABELS = ["007", "two words", 'say "hi", go', "=1+1", "'=2", "-", "@me", "Höhe", " a", "", "a\tb"]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xyz", ".npy"])
def test_text_stays_text(suffix):
    points = np.arange(3.0 * len(LABELS)).reshape(-1, 3) / 4
    fields = {"=label": np.array(LABELS, object), "time": np.arange(len(LABELS)) + 2**62}
    assert not write(f"out{suffix}", Cloud(points, fields))
    assert listed(octree_cli.read(f"out{suffix}")) == {
        "=label": LABELS,
        "time": fields["time"].tolist(),
    }
    if suffix == ".csv":
        cells = Path("out.csv").read_text("utf-8").replace("\n", ",").split(",")
        assert not [cell for cell in cells if cell.startswith(("=", "@"))]


def test_bytes_of_another_encoding_pass_through():
    write("out.csv", cloud_of(b"x;y;z;name\n1,5;2;3;H\xf6he\n"))
    assert Path("out.csv").read_bytes() == b"x,y,z,name\n1.5,2.0,3.0,H\xf6he\n"


@pytest.mark.parametrize("suffix", [".ply", ".las"])
def test_what_a_format_cannot_hold_is_named(suffix):
    fields = {"label": np.array(["a", "b", "c"], object), "Höhe über\nGrund " * 3: np.ones(3)}
    assert write(f"out{suffix}", Cloud(POINTS, fields)) == ["the field label"]
    opened = plyfile.PlyData.read("out.ply")["vertex"].data if suffix == ".ply" else None
    opened = laspy.read("out.las").points.array if opened is None else opened
    assert opened[opened.dtype.names[-1]].tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("content", "name", "columns", "expected"),
    [
        (
            "id,x,y,z,h\n007,1,2,3,\n8,4,5,6,0.5",
            "a.csv",
            None,
            {"id": ["007", "8"], "h": ["nan", "0.5"]},
        ),
        ('x;y;z;i;\r\n1;2;3;"2,5";\r\n\r\n4;5,5;6;1;\r\n', "a.csv", None, {"i": ["2.5", "1.0"]}),
        ("1.5 2 3 9\n# note\n4 5 6 -1\n", "a.xyz", None, {"column_4": ["9", "-1"]}),
        (
            "1.5 2 3 big tree\n4 5 6 wall\n",
            "a.xyz",
            None,
            {"column_4": ["big", "wall"], "column_5": ["tree", ""]},
        ),
        ("1.5 2 3 200 90 40\n", "a.xyz", None, {"red": ["200"], "green": ["90"], "blue": ["40"]}),
        (
            "1.5 2 3 200 2 1\n",
            "a.xyz",
            None,
            {"column_4": ["200"], "column_5": ["2"], "column_6": ["1"]},
        ),
        ("1\n1.5 2 3 -7\n1\n4 5 6 8\n", "a.pts", None, {"intensity": ["-7", "8"]}),
        ("9 1 2 3\n", "a.txt", "id,y,x,z", {"id": ["9"]}),
        ("nr,a,b,c\n9,1,2,3\n", "a.csv", "2,3,4", {"nr": ["9"]}),
    ],
)
def test_a_tables_other_columns(content, name, columns, expected):
    found = listed(cloud_of(content, name, columns))
    assert {name: list(map(str, values)) for name, values in found.items()} == expected


@pytest.mark.parametrize(("text", "order"), [(True, "="), (False, "<"), (False, ">")])
def test_ply_keeps_its_properties_and_comments(text, order):
    layout = [(a, "f8") for a in "xyz"] + [(c, "u2") for c in ("red", "green", "blue")]
    rows = np.array([(*p, 256, 512, i) for i, p in enumerate(POINTS)], layout)
    if order != ">":  # beside a list, plyfile writes scalars in the machine's byte order
        with_list = [(*p, np.arange(i), 256, 512, i) for i, p in enumerate(POINTS)]
        rows = np.array(with_list, [*layout[:3], ("seen", "O"), *layout[3:]])
    faces = np.array([([0, 1, 2],)], [("vertex_indices", "i4", 3)])
    elements = [plyfile.PlyElement.describe(*pair) for pair in ((rows, "vertex"), (faces, "face"))]
    plyfile.PlyData(elements, text, order, ["EPSG:25832"]).write("in.ply")

    assert write("out.ply", octree_cli.read("in.ply"))[-1] == "the faces"
    back = plyfile.PlyData.read("out.ply")
    assert back.comments == ["EPSG:25832"]
    assert back["vertex"].data.dtype == np.dtype(layout)
    assert back["vertex"].data.tolist() == [(*p, 256, 512, i) for i, p in enumerate(POINTS)]


@pytest.mark.parametrize(
    "body",
    [
        b"ascii\n1 2 3 660510 0 4 5\n",
        b"ascii\n1 2 3 %.9g 0 4 5\n" % np.uint32(660510).view(np.float32),
        b"binary\n" + struct.pack("<3fIB2h", 1, 2, 3, 660510, 0, 4, 5),
    ],
)
def test_pcd_colours_are_unpacked(body):
    header = b"FIELDS x y z rgb _ h\nSIZE 4 4 4 4 1 2\nTYPE F F F F U I\n"
    header += b"COUNT 1 1 1 1 1 2\nPOINTS 1\nDATA "
    found = listed(cloud_of(header + body, "a.pcd"))
    assert found == {"red": [10], "green": [20], "blue": [30], "h_0": [4], "h_1": [5]}


def test_e57_fields_of_several_scans():
    pye57 = pytest.importorskip("pye57")
    axes = {f"cartesian{axis}": column.copy() for axis, column in zip("XYZ", POINTS.T, strict=True)}
    colours = {f"color{name}": np.array([1, 2, 3], "u1") for name in ("Red", "Green", "Blue")}
    with pye57.E57("a.e57", mode="w") as file:
        file.write_scan_raw(axes | colours | {"cartesianInvalidState": np.array([0, 2, 0], "b")})
        file.write_scan_raw(axes | colours | {"intensity": np.array([0.5, 0.25, 1], "f4")})
    fields = octree_cli.read("a.e57")
    assert fields["green"].tolist() == [1, 3, 1, 2, 3]
    assert fields["scan"].tolist() == [0, 0, 1, 1, 1]
    np.testing.assert_array_equal(fields["intensity"], [np.nan, np.nan, 0.5, 0.25, 1])


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("point_format", range(11))
def test_las_keeps_everything(point_format, suffix):
    source = full_survey(
        point_format, "1.2" if point_format < 3 else "1.3" if point_format < 5 else "1.4"
    )
    rows, labels = np.arange(5, 300, 3), np.arange(99, dtype=np.int32)
    assert not write(
        f"out{suffix}", octree_cli.read("in.las").take(rows).with_fields({"cluster": labels})
    )

    for backend in (laspy.LazBackend.Lazrs, laspy.LazBackend.Laszip):
        back = laspy.read(f"out{suffix}", laz_backend=backend)
        for name in set(source.points.array.dtype.names) - {"cluster"}:
            assert back.points.array[name].tobytes() == source.points.array[name][rows].tobytes()
    np.testing.assert_array_equal(back.cluster, labels)
    np.testing.assert_array_equal(back.height, source.height[rows])
    for name in ("scales", "offsets", "file_source_id", "creation_date"):
        np.testing.assert_array_equal(getattr(back.header, name), getattr(source.header, name))
    assert back.header.version == "1.4"  # PDAL sees extra bytes in no other
    assert back.vlrs.get("WktCoordinateSystemVlr")[0].string == WKT
    assert [r.record_data for r in back.evlrs or ()] == [r.record_data for r in source.evlrs or ()]
    np.testing.assert_array_equal(back.header.maxs, back.xyz.max(axis=0))
    assert back.header.number_of_points_by_return[1] == (back.return_number == 2).sum() > 0
    np.testing.assert_array_equal(octree_cli.read(f"out{suffix}").points, back.xyz)


def test_undescribed_extra_bytes_and_waveforms_keep_their_places():
    laspy.LasData(laspy.LasHeader(point_format=4, version="1.3")).write("in.las")
    header, row = bytearray(Path("in.las").read_bytes()), bytes(57) + b"abc"
    struct.pack_into("<HI", header, 105, len(row), 1)
    struct.pack_into("<Q", header, 227, len(header) + len(row))
    waveforms = struct.pack("<2x16sHQ32x4s", b"LASF_Spec", 65535, 4, b"wave")
    cloud = cloud_of(bytes(header + row + waveforms), "in.las")
    assert not write("out.las", cloud.with_fields({"new": np.array([7], "u1")}))
    back, data = laspy.read("out.las"), Path("out.las").read_bytes()
    assert back.points.array.tobytes() == row + b"\x07"
    assert data[back.header.start_of_waveform_data_packet_record :] == waveforms


def test_las_to_ply_and_back_keeps_every_field():
    source = full_survey(7, "1.4")
    assert write("out.ply", octree_cli.read("in.las")) == ["the LAS records"]
    vertex = plyfile.PlyData.read("out.ply")["vertex"]
    np.testing.assert_array_equal(vertex["x"], source.x)
    np.testing.assert_array_equal(vertex["red"], source.red >> 8)
    write("out.las", octree_cli.read("out.ply"))
    back = laspy.read("out.las")
    assert back.header.parse_crs().to_epsg() == 25832
    for name in [*source.point_format.standard_dimension_names, "height"][3:]:
        np.testing.assert_array_equal(back[name], source[name])


@pytest.mark.parametrize(
    ("points", "scales"),
    [
        (np.add(UTM, [[0, 0, 0], [900.25, 0.5, 3]]), [1e-3] * 3),
        (np.add(UTM, [[0, 0, 0], [0.02, 0.00005, 0.0001]]), [1e-3, 1e-5, 1e-4]),
        (np.array([[8.1234567, 48.7654321, 300], [8.2, 48.8, 301.5]]), [1e-7, 1e-7, 1e-3]),
    ],
)
def test_a_new_las_file_has_a_scale_fine_enough(points, scales):
    assert not write("out.laz", Cloud(points))
    back = laspy.read("out.laz")
    assert back.header.scales.tolist() == scales
    np.testing.assert_allclose(back.xyz, points, rtol=5e-16)


def test_fields_reach_the_standard_places_that_can_hold_them():
    values = {"R": 255, "G": 0, "B": 1, "Classification": 6, "scalar_GpsTime": 0.5, "intensity": -9}
    points = np.vstack([POINTS[0], [np.nan, 0, 0]])
    left_out = write("out.las", Cloud(points, {n: np.array([v, v]) for n, v in values.items()}))
    assert left_out == ["the rows with NaN or infinity (1)"]
    back = laspy.read("out.las")
    names = "red", "blue", "classification", "gps_time", "intensity", "intensity_raw"
    assert [back[name][0] for name in names] == [65280, 256, 6, 0.5, 32631, -9]
