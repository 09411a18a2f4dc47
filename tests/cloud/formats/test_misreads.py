"""Files that could be read as something they are not."""

import io
import os
import struct
import sys
from pathlib import Path

import laspy
import lazrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.e57_files import write_e57
from support.las_files import LAS, LAYERED, LAZ, full_survey
from support.ply_files import ascii_ply

import octree_cli
from octree_cli import Cloud, DataError

pytestmark = pytest.mark.usefixtures("in_a_folder")

PCD = "FIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 {}\nPOINTS {}\nDATA {}\n"


def cloud_of(content, name="in.csv", columns=None):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return octree_cli.read(name, columns)


def written(name):
    if name == "mesh.ply":
        octree_cli.view(np.eye(3), name, level=1)
    elif name.startswith("records"):
        full_survey(6, "1.4", name)
    else:
        Cloud(np.eye(3)).write(name)
    return Path(name).read_bytes()


@pytest.mark.parametrize(
    "name", ["a.laz", "a.las", "records.laz", "records.las", "a.ply", "mesh.ply"]
)
def test_files_that_were_joined_end_to_end_are_refused(name):
    with pytest.raises(DataError, match="joined end to end"):
        cloud_of(written(name) * 2, name)


@pytest.mark.parametrize(
    "content",
    [
        LAS,
        LAZ,
        ascii_ply(),
        PCD.format(1, 1, "ascii") + "1 2 3 4\n",
        PCD.format(1, 1, "binary") + "\1" * 16,
    ],
    ids=["las", "laz", "ascii ply", "ascii pcd", "binary pcd"],
)
def test_so_are_older_and_simpler_ones(content):
    assert len(cloud_of(content, "cloud"))
    with pytest.raises(DataError, match="joined end to end"):
        cloud_of(content * 2, "cloud")


@pytest.mark.parametrize(
    ("shape", "points"), [((6, 50), None), ((9, 20_000), None), ((6, 7), 6), ((70, 64), 70)]
)
def test_an_array_that_is_wider_than_long_is_ambiguous(shape, points):
    np.save("in.npy", np.ones(shape))
    if points:
        assert len(octree_cli.read("in.npy")) == points
    else:
        with pytest.raises(DataError, match="in each row or in each column"):
            octree_cli.read("in.npy")


@pytest.mark.parametrize("header", ["x,y,z\n", ""])
@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("word", ["NA", "null", "#N/A", "?", "-"])
def test_a_bad_row_is_treated_alike_wherever_it_stands(header, place, word):
    rows = ["2.5,3,4\n", "3.5,3,4\n"]
    rows.insert(place, f"{word},{word},{word}\n")
    if word == "NA":
        x = cloud_of(header + "".join(rows))["x"]
        np.testing.assert_array_equal(x, np.insert([2.5, 3.5], place, np.nan))
    else:
        with pytest.raises(DataError, match=f"line {place + 1 + bool(header)}: x is"):
            cloud_of(header + "".join(rows))


@pytest.mark.parametrize(
    "units", ["m,m,m", "[m],[m],[m]", "deg,deg,m asl", "US ft,US ft,feet", "---,---,---"]
)
def test_a_row_of_units_is_skipped(units):
    assert len(cloud_of(f"x,y,z\n{units}\n2.5,3,4\n")) == 1


@pytest.mark.parametrize("header", ["name,x,y,z\n", ""])
def test_a_line_break_in_the_first_label_is_refused(header):
    with pytest.raises(DataError, match="a quoted field holds a line break"):
        cloud_of(header + '"Oak\ntree",1.5,2,3\nLamp,2.5,3,4\n')


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("2D3 12E1 7", ["2D3", "12E1", "7"]),
        ("NA NA", ["NA", "NA"]),
        ("NA 7", [np.nan, 7]),
        ("1e3 0.5", [1000, 0.5]),
        ("1e+3 2E-1", [1000, 0.2]),
    ],
)
def test_codes_stay_text_and_numbers_numbers(words, expected):
    rows = "".join(f"1.5,2,3,{word}\n" for word in words.split())
    np.testing.assert_array_equal(cloud_of("x,y,z,code\n" + rows)["code"], expected)


@settings(max_examples=150)
@given(
    suffix=st.sampled_from([".xyz", ".csv", ".tsv"]),
    labels=st.lists(
        st.sampled_from(["", "elm", "a b", "7", "1,5", "#2", 'a"b', "x;y;z", "1 2 3", "NA"]),
        min_size=2,
        max_size=6,
    ),
)
def test_written_labels_read_back(suffix, labels):
    points = np.arange(3 * len(labels) + 3).reshape(-1, 3) + 0.5
    Cloud(points, {"i": 1, "name": [*labels, "end"]}).write(f"out{suffix}")
    back = octree_cli.read(f"out{suffix}")
    assert back.points.tolist() == points.tolist() and back["name"].tolist() == [*labels, "end"]


@pytest.mark.parametrize(
    ("value", "colour"), [("1.15591040e+07", [48, 96, 192]), ("3170496", [48, 96, 192])]
)
def test_a_packed_colour_as_a_float_or_as_its_bits(value, colour):
    cloud = cloud_of(PCD.format(1, 1, "ascii") + f"0 0 0 {value}\n", "in.pcd")
    assert [cloud[name][0] for name in ("red", "green", "blue")] == colour


@pytest.mark.parametrize("columns", [None, "2,3,4"])
def test_obj_gives_its_vertices_and_ptx_is_refused(columns):
    mesh = "# cube\r\nv 1 2 3\r\nvn 0 0 1\r\nv 4 5 6\r\nvt 0 1\r\nf 1 2 1\r\n"
    for name in ("in.obj", "piped"):
        assert cloud_of(mesh, name, columns).points.tolist() == [[1, 2, 3], [4, 5, 6]]
    with pytest.raises(DataError, match="line 2: this looks like a point"):
        cloud_of("v 1 2 3\nw 4 5 6\n", "piped", columns)
    with pytest.raises(DataError, match="PTX is not read"):
        cloud_of("1\n1\n100 200 10\n1 0 0\n", "in.ptx", columns)


def test_rows_of_float32_need_their_names():
    rows = np.arange(20, dtype="<f4").reshape(5, 4)
    cloud = cloud_of(rows.tobytes(), "in.bin", "x,y,z,intensity")
    np.testing.assert_array_equal(cloud.points, rows[:, :3], strict=True)
    np.testing.assert_array_equal(cloud["intensity"], rows[:, 3])
    for columns, cause in [(None, "name all their values"), ("x,y,z", "not whole rows of 3")]:
        with pytest.raises(DataError, match=cause):
            octree_cli.read("in.bin", columns)


def test_chunks_of_variable_size_as_lastools_marks_them():
    header = laspy.read(io.BytesIO(LAYERED)).header
    rows = laspy.read(io.BytesIO(LAYERED)).points.array
    settings = lazrs.LazVlr.new_for_compression(6, 0, True)
    head = bytearray(LAYERED[: header.offset_to_point_data])
    head[-len(settings.record_data()) + 12 : -len(settings.record_data()) + 16] = bytes(4)
    (file := io.BytesIO()).write(head)
    compressor = lazrs.LasZipCompressor(file, settings)
    compressor.compress_chunks([rows[:5].tobytes(), rows[5:].tobytes()])
    compressor.done()
    expected = cloud_of(LAYERED, "in.laz").points
    np.testing.assert_array_equal(cloud_of(file.getvalue(), "in.laz").points, expected)


def patched(content, at, layout, value):
    struct.pack_into(layout, content := bytearray(content), at, value)
    return bytes(content)


FIRST_LAYER = int.from_bytes(LAYERED[96:100], "little") + 8 + 30 + 4


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (patched(LAZ, 94, "<H", 5), "damaged LAS header"),
        (patched(LAYERED, FIRST_LAYER, "<I", 2**32 - 1), "layers are larger than the chunk"),
        (patched(LAYERED, FIRST_LAYER + 36, "<I", 2**32 - 1), "12 points cannot be read"),
        (b"\x93NUMPY\2\0\xff\xff\xff\xff{", "damaged .npy header"),
        (PCD.format(30_000_000, 1, "ascii") + "1 2 3 4\n", "the limit is 4,096"),
        (PCD.format(30_000_000, 0, "binary"), "the limit is 4,096"),
    ],
    ids=["header", "layer", "panic", "npy", "ascii count", "binary count"],
)
def test_sizes_are_checked_before_they_are_used(content, cause):
    with pytest.raises(DataError, match=cause):
        cloud_of(content, "cloud")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_an_e57_whose_name_is_not_utf_8():
    write_e57("in.e57", {})
    name = Path("in.e57").rename(os.fsdecode(b"H\xf6he.e57"))
    assert len(octree_cli.read(name)) == 2
    name.write_bytes(name.read_bytes()[:1500])
    with pytest.raises(DataError, match="damaged E57"):
        octree_cli.read(name)
