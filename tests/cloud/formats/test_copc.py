"""COPC as laspy and copclib read it, and as it is read in part."""

from pathlib import Path

import laspy
import numpy as np
import pytest
from support.clouds import CLOUDS, UTM
from support.las_files import full_survey, las_of

from octree_cli import Cloud, read
from octree_cli.bench import synthetic
from octree_cli.cloud.formats import laz
from octree_cli.cloud.formats.writers import copc, copc_nodes


@pytest.fixture
def small_nodes(monkeypatch):
    monkeypatch.setattr(copc_nodes, "_MOST_OVER_GRID", 1)
    monkeypatch.setattr(copc_nodes, "_FEW_POINTS", 0)


def numbered(points, crs=None):
    return Cloud(points, {"gps_time": np.arange(len(points), dtype=float)[::-1]}, crs)


def assert_valid(path, cloud):
    """Every point once, for each reader, and inside its node."""
    expected = np.sort(cloud["gps_time"])
    with laspy.CopcReader.open(path) as reader:
        np.testing.assert_array_equal(np.sort(reader.query().gps_time), expected)
        assert (reader.copc_info.gps_min, reader.copc_info.gps_max) == tuple(expected[[0, -1]])
    written = read(path)
    np.testing.assert_allclose(
        written.points[np.argsort(written["gps_time"])],
        cloud.points[np.argsort(cloud["gps_time"])],
        rtol=0,
        atol=max(written.las.layout.scales) * 0.51,
    )
    copclib = pytest.importorskip("copclib")
    reader = copclib.FileReader(str(path))
    assert sum(node.point_count for node in reader.GetAllNodes()) == len(cloud)
    assert reader.ValidateSpatialBounds()
    reader.Close()


@pytest.mark.parametrize("count", [1, 2, 500])
@pytest.mark.parametrize("shape", sorted(CLOUDS.keys() - {"denormal", "huge", "not finite"}))
def test_awkward_clouds_are_valid(in_a_folder, small_nodes, shape, count):
    cloud = numbered(CLOUDS[shape](np.random.default_rng(0), count))
    cloud.write("out.copc.laz")
    assert_valid("out.copc.laz", cloud)


@pytest.mark.parametrize("corner", [UTM + 0.07, (-51.23, -0.01, 0.35), (0, 0, 0)])
@pytest.mark.parametrize("extent", [102.4, 100])
def test_points_on_the_faces_of_nodes_are_inside(in_a_folder, small_nodes, corner, extent):
    faces = np.random.default_rng(0).integers(0, 17, (300, 3)) * extent / 16
    las_of("in.las", corner + faces, 0.01, gps_time=np.arange(300))
    (cloud := read("in.las")).write("out.copc.laz")
    assert_valid("out.copc.laz", cloud)
    source, written = (laspy.read(name).header for name in ("in.las", "out.copc.laz"))
    np.testing.assert_allclose([written.mins, written.maxs], [source.mins, source.maxs], 0, 1e-4)


def test_a_large_hierarchy_has_pages(in_a_folder, small_nodes, monkeypatch):
    monkeypatch.setattr(copc, "_LARGEST_SINGLE_PAGE", 10)
    (cloud := numbered(synthetic.cloud("station", 9000))).write("out.copc.laz")
    assert_valid("out.copc.laz", cloud)
    with laspy.CopcReader.open("out.copc.laz") as reader:
        assert any(entry.point_count == -1 for entry in reader.root_page.entries.values())


def test_each_level_covers_the_cloud_evenly(in_a_folder):
    points = np.random.default_rng(0).random((900_000, 3)) ** (1.5, 1, 1) * (100, 100, 0.1)
    numbered(points).write("out.copc.laz")
    with laspy.CopcReader.open("out.copc.laz") as reader:
        assert reader.copc_info.spacing == pytest.approx(100 / 128, rel=1e-3)
        for level, expected in ((0, 128**2), (1, 3 * 128**2)):
            own = reader.query(level=level)
            counts = np.histogram2d(np.array(own.x), np.array(own.y), 8, [(0, 100)] * 2)[0]
            np.testing.assert_allclose(counts, expected / 64, rtol=0.1)
            assert (np.diff(own.gps_time) < 0).sum() < 4**level


@pytest.mark.parametrize(
    ("point_format", "version", "raised"),
    [(0, "1.2", 6), (3, "1.2", 7), (5, "1.3", 7), (6, "1.4", 6), (8, "1.4", 8), (10, "1.4", 8)],
)
def test_every_field_and_the_system_are_kept(octree, point_format, version, raised):
    full_survey(point_format, version)
    assert octree("convert in.las -o out.copc.laz").code == 0
    source, written = read("in.las"), read("out.copc.laz")
    header = laspy.CopcReader.open("out.copc.laz").header
    assert (header.point_format.id, str(header.version)) == (raised, "1.4")
    assert header.global_encoding.wkt and header.parse_crs() == source.crs
    source, written = (cloud[np.lexsort(cloud.points.T)] for cloud in (source, written))
    np.testing.assert_array_equal(written.points, source.points)
    for name in source.fields:
        if name == "scan_angle_rank":
            np.testing.assert_allclose(written["scan_angle"] * 0.006, source[name], atol=0.003)
        else:
            np.testing.assert_array_equal(written[name], source[name], name)


def test_an_empty_result_is_a_file_too(octree):
    assert octree("crop house.laz --box 0 0 0 1 1 1 -o none.copc.laz").code == 0
    assert len(read("none.copc.laz")) == len(laspy.CopcReader.open("none.copc.laz").query()) == 0
    assert octree("crop none.copc.laz --box 0 0 0 1 1 1 -o none.laz").code == 0


def test_engines_and_workers_write_the_same_file(octree, scheduler, device):
    """It is large enough for nodes that reach across the buckets, and has a pile that does."""
    points = np.vstack([synthetic.cloud("station", 500_000), np.ones((260_000, 3))]).round(3)
    cloud = numbered(points, "EPSG:25832")
    for number in range(3):
        cloud[number::3].write(f"in{number}.laz")
    line = "convert in0.laz in1.laz in2.laz -o"
    assert octree(f"{line} one.copc.laz --device cpu").code == 0
    for options in ("", f"--scheduler {scheduler} --shard-points 60k"):
        (summary,) = octree(f"{line} two.copc.laz --device {device} {options} --json").records
        assert Path("two.copc.laz").read_bytes() == Path("one.copc.laz").read_bytes()
        assert summary["engine"] == device
    assert_valid("one.copc.laz", cloud)


@pytest.mark.parametrize(
    "shape", ["--box 512100 5403200 -inf 512180 5403390 320", "--box 0 0 0 1 1 1"]
)
def test_crop_decodes_only_the_nodes_that_it_needs(
    octree, small_nodes, small_chunks, monkeypatch, shape
):
    numbered(synthetic.cloud("terrain", 200_000)).write("in.copc.laz")
    assert octree("convert in.copc.laz -o plain.laz").code == 0
    (expected,) = octree(f"crop plain.laz {shape} -o expected.las --json").records
    decoded, reading_chunks = [], laz.reading_chunks

    def spy(source, header, chunks):
        decoded.append(chunks[:, 0].sum())
        return reading_chunks(source, header, chunks)

    monkeypatch.setattr(laz, "reading_chunks", spy)
    (found,) = octree(f"crop in.copc.laz {shape} -o found.las --json").records
    assert Path("found.las").read_bytes() == Path("expected.las").read_bytes()
    assert [found[key] for key in ("points", "kept")] == [expected[k] for k in ("points", "kept")]
    assert max(decoded) < 100_000


def test_an_index_that_does_not_fit_the_points_is_not_used(octree):
    numbered(synthetic.cloud("terrain", 50_000)).write("in.copc.laz")
    line, data = (
        "--box 512000 5403000 0 512300 5403300 999 -o a.laz --json",
        Path("in.copc.laz").read_bytes(),
    )
    Path("stale.laz").write_bytes(data[:-4] + bytes(4))
    assert (
        octree(f"crop stale.laz {line}").records[0]["kept"]
        == octree(f"crop in.copc.laz {line}").records[0]["kept"]
        > 0
    )


def test_a_system_in_geotiff_keys_becomes_wkt(in_a_folder):
    las_of("old.las", UTM + np.eye(3), crs="EPSG:25832", point_format=1)
    laspy.convert(laspy.read("old.las"), point_format_id=6).write("new.las")
    for name in ("old.las", "new.las"):
        read(name).write("out.copc.laz")
        (record,) = laspy.read("out.copc.laz").header.vlrs.get("WktCoordinateSystemVlr")
        assert record.parse_crs().to_epsg() == 25832
