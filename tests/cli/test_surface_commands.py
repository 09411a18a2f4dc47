"""`mesh`, `normals --consistent` and `distance` to a mesh, as commands."""

import sys
from pathlib import Path

import numpy as np
import pytest
from support.shapes import BOX_CORNERS, BOX_FACES, box, topology, volume

from octree_cli import Cloud, Mesh, distance, read, read_mesh


@pytest.fixture
def with_a_box(octree):
    points, normals = box(2000, (1, 1, 1))
    for name in "box.ply", "box.obj", "box.stl":
        Mesh(BOX_CORNERS - 0.5, BOX_FACES).write(name)
    Cloud(points).write("on.ply")
    Cloud(points + normals * np.resize([0.1, 0.2], (2000, 1))).write("off.ply")
    Cloud(points * np.resize([0.9, 1.1, 1.2], (2000, 1))).write("both.ply")
    return octree


@pytest.mark.parametrize("name", ["ring.ply", "ring.obj", "ring.stl"])
def test_mesh_gives_the_same_file_and_a_true_summary(octree, device, name):
    (summary,) = octree(f"mesh torus.ply -o {name} --device {device} --json").records
    found, first = read_mesh(name), Path(name).read_bytes()
    assert topology(found) == (1, 0, 0)
    assert (summary["vertices"], summary["faces"]) == (len(found.vertices), len(found.faces))
    assert (summary["watertight"], summary["normals"], summary["engine"]) == (True, "new", device)
    rms = np.sqrt(np.mean(distance(read("torus.ply"), found) ** 2))
    assert summary["rms"] == pytest.approx(rms, rel=0.01)
    assert octree(f"mesh torus.ply -o {name} --device {device}").code == 0
    assert Path(name).read_bytes() == first


def test_mesh_takes_the_normals_of_the_source_unless_told_not_to(octree):
    assert octree("normals torus.ply --consistent -o oriented.ply").code == 0
    cloud = read("oriented.ply")
    for name in "nx", "ny", "nz":
        cloud[name] = -cloud[name]
    cloud.write("inward.ply")
    for line, sign in ("oriented.ply", 1), ("inward.ply", -1), ("inward.ply --new-normals", 1):
        (summary,) = octree(f"mesh {line} -d 5 -o ring.ply --json").records
        assert summary["normals"] == ("new" if "--new" in line else "source")
        assert np.sign(volume(read_mesh("ring.ply"))) == sign


def test_mesh_of_a_survey(octree):
    line = "mesh house.laz --where 'classification == 2' --cell-size 1"
    (summary,) = octree(f"{line} -o ground.ply --json").records
    assert (summary["cell_size"], summary["watertight"]) == (1, False)
    assert summary["dropped"] == (read("house.laz")["classification"] != 2).sum()
    assert octree(f"{line} --closed -o solid.ply --json").records[0]["watertight"]
    code, _, err = octree(f"{line} -o ground.stl")
    assert (code, "float32" in err, Path("ground.stl").exists()) == (1, True, False)


def test_mesh_says_if_the_points_are_too_sparse_for_the_depth(octree):
    code, _, err = octree("mesh torus.ply -d 14 -o ring.ply")
    assert (code, "too sparse for cells finer than" in err) == (0, True)


@pytest.mark.parametrize(
    "options", ["-o a.laz", "-o torus.ply", "-d 0 -o a.ply", "-d 5 --cell-size 1 -o a.ply"]
)
def test_mesh_refuses_wrong_options(octree, options):
    assert octree(f"mesh torus.ply {options}").code == 2


@pytest.mark.parametrize("name", ["box.ply", "box.obj", "box.stl"])
def test_distance_is_to_the_triangles(with_a_box, name):
    (on,), (off,), (corners,) = (
        with_a_box(f"distance {line} --json").records
        for line in (f"on.ply {name}", f"off.ply {name}", f"on.ply {name} --vertices")
    )
    assert (on["max"], off["mean"]) == (0, pytest.approx(0.15))
    assert corners["mean"] == pytest.approx(distance(read("on.ply"), BOX_CORNERS - 0.5).mean())


def test_signed_distances_and_the_tolerance(with_a_box):
    (summary,) = with_a_box("distance both.ply box.stl --signed -o signed.ply --json").records
    signed = read("signed.ply")["distance"]
    np.testing.assert_array_equal(signed < 0, np.arange(2000) % 3 == 0)
    expected = signed.mean(), signed.min(), signed.max(), abs(signed).mean()
    names = "signed_mean", "signed_min", "signed_max", "mean"
    assert tuple(summary[name] for name in names) == pytest.approx(expected)
    assert with_a_box("distance both.ply box.stl --signed --tolerance 0.04").err.startswith(
        "octree: 2,000 of"
    )


def test_signed_needs_faces_or_normals(with_a_box):
    code, _, err = with_a_box("distance both.ply on.ply --signed")
    assert (code, "--signed needs" in err) == (1, True)
    assert with_a_box("normals on.ply --consistent -o oriented.laz").code == 0
    (summary,) = with_a_box("distance off.ply oriented.laz --signed --json").records
    assert summary["signed_min"] > 0


def test_damaged_faces_and_a_missing_library_are_named(with_a_box, monkeypatch):
    Path("cut.ply").write_bytes(Path("box.ply").read_bytes()[:-5])
    code, _, err = with_a_box("distance on.ply cut.ply")
    assert (code, "cut short" in err, "--vertices" in err) == (1, True, True)
    assert with_a_box("distance on.ply cut.ply --vertices").code == 0
    monkeypatch.delitem(sys.modules, "octree_cli.cloud.formats.trimesh_library")
    monkeypatch.setitem(sys.modules, "trimesh", None)
    assert "pip install trimesh" in with_a_box("mesh on.ply -o new.stl").err


def test_a_folder_of_meshes_and_clouds_is_refused(with_a_box):
    Path("mixed").mkdir()
    for name in "box.stl", "on.ply":
        Path(name).rename(f"mixed/{name}")
    code, _, err = with_a_box("distance off.ply mixed")
    assert (code, "is a mesh, and" in err) == (1, True)


@pytest.mark.parametrize("reference", ["box.stl", "box.ply --signed", "oriented.ply --signed"])
def test_distances_on_dask_are_the_same(with_a_box, scheduler, reference):
    assert with_a_box("normals on.ply --consistent -o oriented.ply").code == 0
    line = f"distance both.ply {reference} --json -o"
    (here,) = with_a_box(f"{line} here.ply").records
    (there,) = with_a_box(f"{line} there.ply --scheduler {scheduler} --shard-points 700").records
    assert Path("here.ply").read_bytes() == Path("there.ply").read_bytes()
    names = here.keys() - {"output", "engine", "seconds"}
    assert {name: there[name] for name in names} == pytest.approx(
        {name: here[name] for name in names}
    )


def test_consistent_normals_are_refused_on_dask(octree):
    code, _, err = octree("normals torus.ply --consistent --scheduler local -o out.ply")
    assert (code, "leave out --scheduler" in err) == (2, True)
