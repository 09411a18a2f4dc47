"""`align`, `convert --transform`, `change` and the pictures of `view`."""

from pathlib import Path

import matplotlib.image
import numpy as np
import pytest
from scipy.spatial import Delaunay
from scipy.spatial.transform import Rotation
from support.clouds import UTM
from support.shapes import BOX_CORNERS, BOX_FACES, box, hills
from support.surveys import write_tiles

from octree_cli import Cloud, Mesh, build, change, read, read_mesh, view
from octree_cli.cloud.formats.writers.ply import write_elements
from octree_cli.drawing import pictures

SHIFT = np.array([0.5, -0.25, 0.125])
POSE = np.eye(4)
POSE[:3] = np.column_stack([Rotation.from_rotvec([0.05, 0.1, 0.15]).as_matrix(), UTM + 0.3])


@pytest.fixture
def scanned(octree):
    """scan.laz is in the scanner's coordinates, and POSE puts it on site.laz."""
    points, normals = box(6000, (10, 7, 5))
    fields = dict(zip(("nx", "ny", "nz"), normals.T.astype("f4"), strict=True))
    Cloud(points.round(3), fields | {"intensity": np.arange(6000, dtype="u2")}).write("scan.laz")
    Cloud(box(6000, (10, 7, 5), 1)[0], crs=25832).transformed(POSE).write("site.laz")
    np.savetxt("start.txt", np.column_stack([np.eye(3), UTM]))
    return octree


def test_align_writes_the_moved_cloud_and_a_matrix_that_convert_applies(scanned):
    line = "align scan.laz site.laz --initial start.txt -o moved.laz --matrix pose.txt --json"
    (summary,) = scanned(line).records
    np.testing.assert_array_equal(summary["matrix"], np.loadtxt("pose.txt"))
    np.testing.assert_allclose(summary["matrix"], POSE, atol=1e-3)
    assert (summary["free"], summary["overlap"] > 0.9, summary["iterations"] > 0) == (
        [],
        True,
        True,
    )

    scan, moved = read("scan.laz"), read("moved.laz")
    np.testing.assert_allclose(moved.points, scan.points @ POSE[:3, :3].T + POSE[:3, 3], atol=2e-3)
    normals = [np.column_stack([own[name] for name in ("nx", "ny", "nz")]) for own in (scan, moved)]
    np.testing.assert_allclose(normals[1], normals[0] @ POSE[:3, :3].T, atol=1e-3)
    np.testing.assert_array_equal(moved["intensity"], scan["intensity"])
    assert moved.crs.to_epsg() == 25832
    assert scanned("convert scan.laz --transform pose.txt --crs EPSG:25832 -o again.laz").code == 0
    np.testing.assert_array_equal(read("again.laz").points, moved.points)


@pytest.fixture
def ground(octree):
    """A mesh of hills, and site.ply, which has its vertices a little to the side."""
    points = hills(3000)
    Cloud(points + SHIFT).write("site.ply")
    return Mesh(points, Delaunay(points[:, :2]).simplices, np.full((3000, 3), (9, 99, 199), "u1"))


@pytest.mark.parametrize(
    ("source", "out"),
    [
        ("a.ply", "b.ply"),
        ("a.stl", "b.ply"),
        ("a.ply", "b.obj"),
        ("a.obj", "b.stl"),
        ("a.stl", "b/"),
    ],
)
def test_align_keeps_the_faces_of_a_mesh(octree, ground, source, out):
    ground.write(source)
    code, _, err = octree(f"align {source} site.ply -o {out}")
    assert (code, "faces" in err, "the colours" in err) == (0, False, out == "b.stl")
    moved = read_mesh(out)
    expected = ground.vertices[ground.faces] + SHIFT
    np.testing.assert_allclose(moved.vertices[moved.faces], expected, atol=1e-3)
    if ".stl" not in source + out:
        np.testing.assert_array_equal(moved.colours, ground.colours)


def test_an_aligned_mesh_keeps_its_fields_or_says_what_it_lost(octree, ground):
    vertex = dict(zip("xyz", ground.vertices.T, strict=True)) | {"h": np.arange(3000.0)}
    face = {"vertex_indices": ground.faces, "part": ground.faces[:, 0]}
    with Path("a.ply").open("wb") as file:
        write_elements(file, {"vertex": vertex, "face": face})
    assert octree("align a.ply site.ply -o b.ply").err.endswith("left out the faces' part\n")
    np.testing.assert_array_equal(read("b.ply")["h"], vertex["h"])
    assert "the field h" in octree("align a.ply site.ply -o b.obj").err
    assert "left out the faces;" in octree("align a.ply site.ply -o b.laz").err
    assert octree("align site.ply a.ply -o c.stl").code == 2


def test_align_lists_the_matrix_by_rows_and_names_what_is_free(octree):
    read("torus.ply")[::2].write("one.ply")
    read("torus.ply")[1::2].write("other.ply")
    outcome = octree("align one.ply other.ply")
    assert [row[0] for row in outcome.rows if len(row) == 5] == [f"matrix.{i}" for i in "1234"]
    assert "turn about (0, 0, 1)" in outcome.err


def test_a_failed_alignment_exits_with_3_and_writes_nothing(octree):
    code, out, err = octree("align torus.ply house.laz -o moved.ply --matrix pose.txt")
    assert (code, out, "do not match" in err, "--search" in err) == (3, "", True, True)
    assert not Path("moved.ply").exists() and not Path("pose.txt").exists()


@pytest.mark.parametrize("options", ["--matrix scan.laz", "-o site.laz", "-o a.txt --matrix a.txt"])
def test_align_overwrites_no_input(scanned, options):
    assert scanned(f"align scan.laz site.laz {options}").code == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 -1 0 5\n1 0 0 6\n0 0 1 7\n0 0 0 1\n", None),
        ("\ufeff# a pose\r\n0,-1,0,5\r\n1,0,0,6\r\n0,0,1,7\r\n", None),
        ("[[0, -1, 0, 5], [1, 0, 0, 6], [0, 0, 1, 7e0], [0, 0, 0, 1]]", None),
        ("0 1 0 0\n-1 0 0 0\n0 0 1 0\n5 6 7 1\n", "transposed"),
        ("0;-1;0;5,5\n1;0;0;6,5\n0;0;1;7,5\n0;0;0;1,0\n", "decimal commas"),
        ("1 0 0\n0 1 0\n0 0 1\n", "has 9 numbers"),
        ("1 0 0 nan " * 3, "not finite"),
        ("1 0 0 0 " * 3, "flatten"),
        ("matrix", "only numbers"),
    ],
)
def test_matrix_files(octree, text, message):
    Path("pose.txt").write_text(text, "utf-8")
    code, _, err = octree("convert - --transform pose.txt -o moved.xyz", stdin="1 2 3\n")
    if message:
        assert (code, "pose.txt: " in err, message in err) == (1, True, True)
    else:
        assert read("moved.xyz").points.tolist() == [[3, 7, 10]]


@pytest.fixture
def two_epochs(octree):
    write_tiles("before", hills(3000) + UTM)
    write_tiles("after", hills(4000, 1) + UTM + (0, 0, 0.5))
    Cloud(hills(200, 2) + UTM).write("core.ply")
    return octree


def test_change_adds_its_fields_to_each_tile(two_epochs):
    (summary,) = two_epochs(
        "change before after --registration-error 0.1 -o changed/ --json"
    ).records
    expected, found = change(read("before"), read("after"), registration_error=0.1), read("changed")
    for name, values in expected._asdict().items():
        np.testing.assert_array_equal(found[name] if np.ndim(values) else summary[name], values)
    assert summary["significant"] == expected.significant.sum() > 2000
    assert summary["unmeasured"] == np.isnan(expected.change).sum()


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--core core.ply",
        "--core core.ply --where 'classification == 1'",
        "--where 'classification == 1'",
    ],
)
def test_change_on_dask_is_the_same(two_epochs, scheduler, options):
    line = f"change before after {options} --max-distance 3 --json -o"
    (here,) = two_epochs(f"{line} here.ply").records
    (there,) = two_epochs(f"{line} there.ply --scheduler {scheduler} --shard-points 700").records
    assert all(here[name] == there[name] for name in here.keys() - {"output", "engine", "seconds"})
    found, expected = read("there.ply"), read("here.ply")
    assert found.fields == expected.fields
    for name in expected.fields:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-5)


def test_where_chooses_from_both_epochs_and_not_from_the_core(two_epochs):
    assert (
        two_epochs(
            "change before after --core core.ply --where 'classification == 1' -o a.ply"
        ).code
        == 0
    )
    before, after = (own[own["classification"] == 1] for own in map(read, ("before", "after")))
    np.testing.assert_array_equal(
        read("a.ply")["change"], change(before, after, core=read("core.ply")).change
    )


def test_change_as_a_step(two_epochs):
    assert two_epochs("run before --step denoise --step 'change after' -o a.laz").code == 0
    assert two_epochs("run before --step 'change after --core core.ply' -o a.laz").code == 2
    assert two_epochs("change before after --core core.ply -o core.ply").code == 2


@pytest.fixture
def texts(monkeypatch):
    """Those of the last picture."""
    found, save = [], pictures._save

    def saving(figure, file):
        save(figure, file)
        found[:] = [own.get_text() for own in figure.findobj(lambda own: hasattr(own, "get_text"))]

    monkeypatch.setattr(pictures, "_save", saving)
    return found


def test_a_change_in_a_small_part_of_the_site_sets_the_colour_scale(octree, texts):
    points = np.indices((200, 200, 1)).reshape(3, -1).T * 1.0
    changes = np.random.default_rng(0).normal(0, 0.001, len(points))
    changes[:100], changes[-1] = 2, -9
    Cloud(points, {"change": changes}).write("a.ply")
    assert octree("view a.ply --colour change --no-cells -o view.png").code == 0
    assert {"1.5", "max 2", "min -9"} <= set(texts)


def test_the_colour_bar_names_the_extremes_with_enough_digits(octree, texts):
    Cloud(np.linspace((0, 5_403_000.25, 0), (1, 5_403_001.75, 1), 50)).write("a.ply")
    assert octree("view a.ply --colour y --no-cells -o view.png").code == 0
    assert {"min 5403000.25", "max 5403001.75"} <= set(texts)


def pixels():
    return matplotlib.image.imread("view.png")[..., :3]


def share_of(channel):
    """Of the pixels, in which one of red, green and blue stands out."""
    return (pixels()[..., channel] > 0.3 + np.delete(pixels(), channel, axis=2).max(axis=2)).mean()


@pytest.mark.parametrize(
    ("viewpoint", "channel"), [("top", 2), ("front", 1), ("side", 0), ("0,-90", None)]
)
def test_the_nearest_points_hide_the_rest(octree, viewpoint, channel):
    points, normals = box(60_000, (1, 1, 1))
    colours = dict(
        zip(
            ("red", "green", "blue"),
            (normals * (255, -255, 255)).clip(0).T.astype("u1"),
            strict=True,
        )
    )
    Cloud(points, colours).write("box.ply")
    assert octree(f"view box.ply --colour rgb --from {viewpoint} --no-cells -o view.png").code == 0
    assert [share_of(own) > 0.5 for own in range(3)] == [own == channel for own in range(3)]
    assert sorted(map(share_of, range(3)))[1] < 0.05


def test_every_point_is_drawn(in_a_folder):
    points = np.random.default_rng(0).random((600_000, 3)) * (1, 1, 0)
    points[123_457], red = (0.5, 0.5, 0.001), np.arange(600_000) == 123_457
    colours = {"red": red.astype("u1") * 255, "green": np.uint8(0), "blue": np.uint8(0)}
    view(Cloud(points, colours), "view.png", colour="rgb", viewpoint="top", cells=False)
    assert share_of(0) > 0


def test_a_mesh_is_drawn_by_its_faces_and_a_stray_does_not_shrink_a_cloud(octree):
    Mesh(BOX_CORNERS, BOX_FACES, np.tile(np.uint8([0, 255, 0]), (8, 1))).write("box.obj")
    assert octree("view box.obj --color rgb --no-cells -o view.png").code == 0
    assert share_of(1) > 0.4
    view(np.vstack([hills(5000) + UTM, [0, 0, 0]]), "view.png", viewpoint="top", cells=False)
    assert (pixels().min(axis=2) < 0.9).mean() > 0.2


def test_the_title_the_legend_and_the_scale_bar(octree, texts):
    assert octree("convert house.laz --crs EPSG:25832 -o survey/").code == 0
    assert octree("view survey/house.laz --colour classification --no-cells -o view.png").code == 0
    assert {"house.laz", "2 ground", "6 building", "10 m"} <= set(texts)
    assert not any("survey" in text for text in texts)
    assert octree("view house.laz --colour nothing -o view.png").code == 1
    assert "--from must be" in octree("view house.laz --from above -o view.png").err


@pytest.mark.parametrize("make", [np.asarray, build])
def test_a_signed_field_is_grey_at_0(in_a_folder, texts, make):
    points = hills(20_000) * (1, 1, 0)
    values = np.select([points[:, 0] < 10, points[:, 0] > 90, points[:, 1] < 3], [-1, 3.0, np.nan])
    view(make(points), "view.png", colour=values, viewpoint="top", cells=False)
    rows, columns, _ = pixels().shape
    assert np.ptp(pixels()[rows // 2, columns // 2]) < 0.03
    assert {"no value", "\N{MINUS SIGN}3", "3"} <= set(texts)


@pytest.mark.parametrize("ends", ["-4 4", "0 8"])
def test_a_range_gives_a_value_one_colour_in_every_picture(octree, ends):
    points, middles = hills(20_000) * (1, 1, 0), []
    for edge in np.float32(-30), np.float32(2), np.int8(3):
        Cloud(points, {"h": np.where(points[:, 0] < 10, edge, 1)}).write("a.ply")
        line = f"view a.ply --colour h --range {ends} --from top --no-cells -o view.png"
        assert octree(line).code == 0
        middles.append(pixels()[400, 400].tolist())
    scale = matplotlib.colormaps["coolwarm" if ends == "-4 4" else "viridis"]
    np.testing.assert_allclose(
        middles, [scale(5 / 8 if ends == "-4 4" else 1 / 8)[:3]] * 3, atol=0.02
    )


@pytest.mark.parametrize(
    "options",
    ["1 1 -o a.png", "2 1 -o a.png", "0 inf -o a.png", "0 1 -o a.ply", "0 1 --colour rgb -o a.png"],
)
def test_a_wrong_range_is_refused(octree, options):
    Mesh(BOX_CORNERS, BOX_FACES, np.full((8, 3), 200, "u1")).write("box.ply")
    assert octree(f"view box.ply --range {options}").code == 2
