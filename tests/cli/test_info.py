"""What `info` says about a cloud, and how summaries look on a terminal."""

import re
from pathlib import Path

import laspy
import numpy as np
import pytest
from scipy.spatial import cKDTree
from support.las_files import tile

from octree_cli import Cloud, Mesh, read
from octree_cli.cli import output


def test_system_fields_classes_and_spacing(octree, small_chunks):
    octree("convert house.laz --crs EPSG:25832+7837 -o a.laz")
    (info,), house = octree("info a.laz --json").records, laspy.read("a.laz")
    assert [info[key] for key in ("crs", "units", "vertical_units")] == [
        "EPSG:25832+7837",
        "metre",
        "metre",
    ]
    assert info["fields"]["classification"] == {"type": "uint8", "min": 2, "max": 6}
    assert info["classes"] == {str(n): (house.classification == n).sum() for n in (2, 5, 6)}
    nearest = cKDTree(house.xyz).query(house.xyz, 2)[0][:, 1]
    assert info["spacing"] == pytest.approx(np.median(nearest), rel=0.05)
    rows = octree("info a.laz").rows
    assert ["class", "6", str(info["classes"]["6"])] in rows
    assert ["field", "classification", "uint8", "2", "6"] in rows


def test_spacing_skips_duplicates_and_is_in_metres_for_degrees(octree):
    grid = np.indices((30, 30, 1)).reshape(3, -1).T * 2.0 + (512_000, 5_403_000, 0)
    Cloud(np.tile(grid, (3, 1)), crs=25832).to_crs(4258).write("a.ply")
    (info,) = octree("info a.ply --json").records
    assert (info["units"], info["spacing"]) == ("degree", pytest.approx(2, rel=1e-3))


def test_fields_without_a_range_and_clouds_without_a_spacing(octree):
    Path("a.csv").write_text("x,y,z,label,h,gap\n1.5,2,3,oak,inf,nan\nnan,2,3,ash,0.5,\n")
    (info,) = octree("info a.csv --json").records
    assert (info["crs"], info["spacing"], info["classes"]) == (None, None, {})
    assert [list(field.values()) for field in info["fields"].values()] == [
        ["text", None, None],
        ["float64", 0.5, 0.5],
        ["float64", None, None],
    ]


@pytest.mark.parametrize("name", ["a.ply", "a.stl", "a.obj"])
@pytest.mark.parametrize("count", [3, 4])
def test_a_mesh_has_faces_and_may_be_watertight(octree, name, count):
    Mesh(np.eye(4, 3), [[0, 1, 2], [3, 1, 0], [3, 2, 1], [3, 0, 2]][:count]).write(name)
    mesh, cloud = octree(f"info {name} torus.ply --json").records
    assert (mesh["points"], mesh["faces"], mesh["watertight"]) == (4, count, count == 4)
    assert "faces" not in cloud


def test_bad_faces_do_not_hide_the_vertices(octree):
    Path("a.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 9\n")
    outcome = octree("info a.obj --json")
    assert outcome.records[0]["points"] == 3
    assert "faces are not described" in outcome.err and "vertex 9" in outcome.err


def test_a_folder_of_trees(octree):
    octree("build torus.ply trefoil.xyz --each -d 3 -o trees")
    Path("trees/._torus.npz").touch()
    trees = octree("info trees --check --json").records
    assert [(Path(tree["file"]).name, tree["points"]) for tree in trees] == [
        ("torus.npz", 20_000),
        ("trefoil.npz", 4000),
    ]
    code, _, err = octree("view trees -o a.png")
    assert (code, f"such as {Path('trees/torus.npz')}" in err, "finish" in err) == (1, True, False)
    Path("empty").mkdir()
    assert octree("info empty").code == 1


@pytest.mark.parametrize(
    "line",
    [
        "info a.laz",
        "info a.npz",
        "distance a.laz torus.ply -o b.ply",
        "neighbours a.npz --node 9 --points",
        "knn a.npz -k 2 --point 0 0 0",
    ],
)
def test_no_number_wraps_at_80_columns(octree, monkeypatch, line):
    tile(
        "a.laz",
        400,
        scale=1e-7,
        offsets=np.array([512_000, 5_403_000, 300]) + np.pi,
        gps_time=np.pi * 1e8,
    )
    cloud = read("a.laz")
    cloud["a_field_with_quite_a_long_name"] = -np.pi * 1e-200
    cloud.write("a.laz")
    octree("build a.laz -d 21 -o a.npz")
    monkeypatch.setattr(output, "is_terminal", lambda: True)
    shown = {}
    for width in (80, 500):
        monkeypatch.setenv("COLUMNS", str(width))
        shown[width] = re.sub(r"(?m)^seconds.*", "", octree(line).out)
    assert max(map(len, shown[80].splitlines())) <= 80
    assert len({tuple(re.findall(r"[-\d][-+.\de]*\d", text)) for text in shown.values()}) == 1


def test_a_terminal_gets_rounded_sizes_and_lengths(octree, monkeypatch):
    monkeypatch.setattr(output, "is_terminal", lambda: True)
    shown = octree("info out.npz").out
    assert re.search(r"(?m)^bytes +\d+ kB", shown) and re.search(
        r"(?m)^cell size +0\.\d{4}\b", shown
    )


def test_the_american_spelling_is_accepted(octree):
    assert (
        octree("neighbors out.npz --node 1").out == octree("neighbours out.npz --node 1").out != ""
    )
    assert octree("build torus.ply -d 2 --no-neighbors").code == 0


def test_copc_is_told_from_plain_laz(octree):
    octree("convert house.laz -o a.copc.laz")
    Path("a.copc.laz").rename("a.laz")
    Path("house.laz").rename("plain.copc.laz")
    records = octree("info a.laz plain.copc.laz torus.ply --json").records
    facts = [(info["format"], info.get("copc")) for info in records]
    assert facts == [("las", True), ("las", False), ("ply", None)]
