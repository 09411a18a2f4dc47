"""Several files form one cloud, with no loss or with a line that names it."""

from pathlib import Path

import laspy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.clouds import UTM
from support.las_files import full_survey, tile

from octree_cli import Cloud, DataError, read, read_points

pytestmark = pytest.mark.usefixtures("in_a_folder")

GRIDS = st.tuples(
    st.sampled_from([0.01, 0.001, 0.00025, 0.02]), st.sampled_from([0, 1000, 0.5, 0.005, 12.3456])
)


@settings(max_examples=25)
@given(grids=st.lists(GRIDS, min_size=2, max_size=3))
def test_tiles_on_other_grids_keep_their_coordinates(octree, grids):
    tiles = [
        tile(f"{i}.laz", 20, 1, scale, UTM + shift, seed=i)
        for i, (scale, shift) in enumerate(grids)
    ]
    outcome = octree(f"convert {' '.join(f'{i}.laz' for i in range(len(grids)))} -o all.laz")
    assert (outcome.code, outcome.err) == (0, "")
    expected = np.vstack([one.xyz for one in tiles])
    np.testing.assert_allclose(laspy.read("all.laz").xyz, expected, rtol=0, atol=2e-9)


def test_grids_with_no_common_scale_say_how_much_is_lost(octree):
    tiles = tile("a.las"), tile("b.las", offsets=UTM + np.pi)
    assert "ordinary rounding, by up to 0.002" in octree("convert a.las b.las -o c.las").err
    np.testing.assert_allclose(
        laspy.read("c.las").xyz, np.vstack([t.xyz for t in tiles]), rtol=0, atol=0.005
    )


@settings(max_examples=30)
@given(formats=st.lists(st.integers(0, 10), min_size=2, max_size=2))
def test_any_two_point_formats_keep_every_value(octree, formats):
    sources = [full_survey(one, "1.4", f"{i}.las") for i, one in enumerate(formats)]
    assert "left out" not in octree("convert 0.las 1.las -o all.las").err
    back = laspy.read("all.las")
    for source, rows in zip(sources, (slice(300), slice(300, None)), strict=True):
        for name in source.point_format.dimension_names:
            if name in back.point_format.dimension_names:
                np.testing.assert_array_equal(np.asarray(back[name])[rows], source[name], name)
            else:
                np.testing.assert_array_equal(np.rint(back.scan_angle[rows] * 0.006), source[name])
    read(["0.las", "1.las"]).write("python.las")
    assert Path("python.las").read_bytes() == Path("all.las").read_bytes()


def test_extras_that_differ_are_widened_and_gaps_are_marked(octree):
    tile("a.las", 2, both=np.uint8(200), only=np.int32(-5), alike=np.float32(0.5))
    tile("b.las", 1, 7, alike=np.float32(1.5), both=np.float32(0.25), red=999)
    (note,) = octree("convert a.las b.las -o c.laz").err.splitlines()
    assert "some files lack red, green, blue, only" in note
    back = laspy.read("c.laz")
    assert (back.both.tolist(), back.alike.tolist()) == ([200, 200, 0.25], [0.5, 0.5, 1.5])
    np.testing.assert_array_equal(back.only, [-5, -5, np.nan])
    assert back.red.tolist() == [0, 0, 999]


def test_other_formats_merge_by_name_and_colours_by_depth():
    tile("a.las", 1, 7, crs="EPSG:25832", red=51234, classification=2)
    Path("b.csv").write_text("x,y,z,r,g,b,Classification,label\n1.5,2,3,200,0,1,6,oak\n")
    fractions = dict.fromkeys(("red", "green", "blue"), 1.0)
    Cloud(np.float32([[1, 2, 3]]), fractions | {"label": 7}).write("c.npy")
    cloud = read(["a.las", "b.csv", "c.npy"])
    assert cloud["red"].tolist() == [51234, 51200, 65535]
    assert cloud["classification"].tolist() == [2, 6, 0]
    assert cloud["label"].tolist() == ["", "oak", "7"]
    assert (cloud.points.dtype, cloud.crs.to_epsg()) == (np.float64, 25832)


def test_what_cannot_merge_is_named(octree):
    for name, content, time_kind, big in (("a.las", b"1", 0, 2**60 + 1), ("b.las", b"2", 1, 0.5)):
        las = tile(name, big=big)
        las.vlrs.append(laspy.VLR("maker", 7, "", content))
        las.header.global_encoding.value |= time_kind
        las.write(name)
    (note,) = octree("convert a.las b.las -o c.las").err.splitlines()
    assert all(part in note for part in ("differ (maker 7)", "GPS week time", "last digits of big"))


def test_a_folder_stands_for_its_clouds_in_the_order_of_their_names(octree):
    Path("tiles/older").mkdir(parents=True)
    second, first = tile("tiles/b.LAS", seed=1), tile("tiles/a.laz")
    for other in ("tiles/a.lax", "tiles/._a.laz", "tiles/older/c.xyz"):
        Path(other).write_text("not a cloud")
    np.testing.assert_array_equal(read_points("tiles"), np.vstack([first.xyz, second.xyz]))
    for line in (
        "build tiles",
        "convert tiles/ -o a.ply",
        "thin tiles --level 9 -o a.ply",
        "distance tiles tiles",
    ):
        assert octree(f"{line} --json").records[0]["points"] == 100
    assert [r["points"] for r in octree("info tiles --json").records] == [50, 50]
    assert "the output is also an input" in octree("convert tiles -o tiles/a.laz").err
    Path("none").mkdir()
    with pytest.raises(DataError, match="none: this folder has no cloud files"):
        read("none")
