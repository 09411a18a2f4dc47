"""The commands that turn a scan into another, or into a picture."""

import sys
from pathlib import Path

import laspy
import matplotlib.image
import numpy as np
import plyfile
import pytest

import octree_cli
from octree_cli import load, read_points
from octree_cli.drawing import view
from octree_cli.drawing.wireframe import COLOURS, Role


@pytest.fixture
def house(octree):
    return laspy.read("house.laz")


def test_normals_are_added_and_those_missing_are_counted(octree, house, device):
    outcome = octree(
        f"normals house.laz -r 0.4 --towards 0 0 -1e9 -o n.laz --device {device} --json"
    )
    normals, curvature = octree_cli.normals(house.xyz, r=0.4, towards=(0, 0, -1e9), device=device)
    back, missing = laspy.read("n.laz"), np.isnan(curvature).sum()
    np.testing.assert_allclose(np.column_stack([back.nx, back.ny, back.nz]), normals, atol=1e-6)
    np.testing.assert_array_equal(back.classification, house.classification)
    assert outcome.records[0]["without_normal"] == missing > 0
    assert f"{missing:,} of 20,000 points fix no plane" in outcome.err
    assert "replace the source's nx, ny, nz, curvature" in octree("normals n.laz -o m.laz").err


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("-k 5 --std 1", {"k": 5, "std": 1}),
        ("-r 0.5 --min-neighbours 4", {"r": 0.5, "min_neighbours": 4}),
    ],
)
def test_denoise_shares_the_points_between_two_files(octree, house, options, arguments):
    outcome = octree(f"denoise house.laz {options} -o kept.laz --removed rest.las --json")
    kept = octree_cli.denoise(house.xyz, **arguments)
    assert laspy.read("kept.laz").points.array.tobytes() == house.points.array[kept].tobytes()
    assert (
        laspy.read("rest.las").points.array.tobytes()
        == np.delete(house.points.array, kept).tobytes()
    )
    assert (outcome.records[0]["removed"], outcome.err) == (20_000 - len(kept), "")


def test_thin_keeps_points_or_moves_them_to_centroids(octree, house):
    rows, centroids = octree_cli.thin(house.xyz, 2, centroid=True)
    octree("thin house.laz --cell-size 2 -o kept.npy")
    np.testing.assert_array_equal(read_points("kept.npy"), house.xyz[rows])
    octree("thin house.laz --cell-size 2 --centroid -o moved.las")
    moved = laspy.read("moved.las")
    assert (abs(moved.xyz - centroids) <= house.header.scales * 0.501).all()
    np.testing.assert_array_equal(moved.classification, house.classification[rows])
    (summary,) = octree("thin out.npz --level 3 -o few.xyz --json").records
    assert summary["kept"] == len(np.loadtxt("few.xyz")) == load("out.npz").level_stats[3, 0]


def test_distance_reports_and_exits_with_3_over_the_tolerance(octree):
    Path("a.xyz").write_text("0 0 1\n0 0 3\nnan 0 0\n")
    (summary,) = octree("distance a.xyz - --tolerance 3 --json", stdin="0 0 0\n").records
    expected = {
        "points": 2,
        "dropped": 1,
        "mean": 2,
        "rms": 5**0.5,
        "median": 2,
        "p95": 2.9,
        "max": 3,
    }
    assert {name: summary[name] for name in expected} == pytest.approx(expected)
    outcome = octree("distance a.xyz - --tolerance 2.9 -o d.csv", stdin="0 0 0\n")
    assert (outcome.code, outcome.err) == (3, "octree: 1 of 2 points lie over 2.9 away\n")
    assert Path("d.csv").read_text().split()[::2] == ["x,y,z,distance", "0.0,0.0,3.0,3.0"]
    assert octree("distance out.npz trefoil.xyz --json").records[0]["max"] == 0
    assert octree("distance trefoil.xyz out.npz --json").records[0]["max"] == 0


def test_cluster_adds_a_label(octree):
    line = "cluster - --cell-size 1 --min-points 2 -o c.txt --json"
    (summary,) = octree(line, stdin="9 9 9\n0 0 0\n5 0 0\n1 1 1\n5 1 0\n5 2 0\n").records
    assert np.loadtxt("c.txt")[:, 3].tolist() == [-1, 1, 0, 1, 0, 0]
    assert (summary["clusters"], summary["largest"], summary["unlabelled"]) == (2, 3, 1)


def test_crop_gives_the_same_from_a_tree_and_says_what_that_lacks(octree):
    points = read_points("trefoil.xyz")
    assert not octree("crop trefoil.xyz --box 0 -inf -0.5 9 1 inf -o a.ply").err
    (note,) = octree("crop out.npz --box 0 -inf -0.5 9 1 inf -o b.ply").err.splitlines()
    assert "b.ply: left out all but the coordinates" in note
    assert Path("a.ply").read_bytes() == Path("b.ply").read_bytes()
    x, y, z = points.T
    np.testing.assert_array_equal(read_points("a.ply"), points[(x >= 0) & (y <= 1) & (z >= -0.5)])
    assert "no point lies in the box" in octree("crop out.npz --box 90 0 0 91 1 1 -o c.las").err


def test_crop_of_a_tree_reads_no_points_far_from_the_box(octree):
    arrays = dict(np.load("out.npz"))
    arrays["points"][arrays["points"][:, 0] > 1] = -2, 0, 0  # a scan of all would find these
    np.savez("planted.npz", **arrays)
    for tree in ("out", "planted"):
        octree(f"crop {tree}.npz --box -inf -inf -inf -1 inf inf -o {tree}.npy")
    assert Path("out.npy").read_bytes() == Path("planted.npy").read_bytes()


def test_view_writes_the_cells_as_a_mesh(octree):
    tree = load("out.npz")
    node = int(tree.locate(tree.points[2000]))
    (summary,) = octree(f"view out.npz --node {node} -o cells.ply --json").records
    mesh, around = plyfile.PlyData.read("cells.ply"), tree.neighbours[node]
    leaves = tree.level_offsets[4] + np.flatnonzero(tree.point_count[tree.level_offsets[4] :])
    cells = len(np.union1d(leaves, around[around >= 0]))
    assert (summary["level"], summary["cells"]) == (4, cells)
    assert [element.count for element in mesh] == [8 * cells, 6 * cells, 12 * cells]

    corners, edge = read_points("cells.ply"), mesh["edge"]
    lengths = np.linalg.norm(corners[edge["vertex1"]] - corners[edge["vertex2"]], axis=1)
    np.testing.assert_allclose(lengths, tree.size / 16)
    chosen = corners[mesh["vertex"]["red"] == COLOURS[Role.CHOSEN][0]]
    assert len(chosen) == 8 and tree.locate(chosen.mean(axis=0)) == node
    a, b, c, _ = corners[np.stack(mesh["face"]["vertex_indices"][:6]).T]
    assert ((np.cross(b - a, c - a) * (a - corners[:8].mean(axis=0))).sum(axis=1) > 0).all()


def test_view_draws_a_node_in_its_colour_only_if_asked(octree):
    Path("torus.ply").rename(name := "a$_^$日.ply")

    def chosen_pixels(options):
        assert octree(f"view '{name}' --level 3 {options} -o view.png").code == 0
        pixels = matplotlib.image.imread("view.png")[..., :3] * 255
        return (abs(pixels - COLOURS[Role.CHOSEN]).max(axis=2) < 2).sum()

    assert chosen_pixels("") == 0
    assert chosen_pixels("--node 100") > 500


def test_view_from_python_and_its_limits(octree, monkeypatch):
    assert octree_cli.view(np.eye(3), "deep.ply", level=12) == {"level": 12, "cells": 3}
    monkeypatch.setattr(view, "_MOST_CELLS_IN_A_PICTURE", 10)
    assert "choose a lower level" in octree("view out.npz -o view.png").err
    monkeypatch.delitem(sys.modules, "octree_cli.drawing.pictures")
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert "pip install matplotlib" in octree("view out.npz -o view.png").err
    assert not Path("view.png").exists()


def test_bench_plots_several_sizes(octree):
    records = octree("bench trefoil.xyz -d 5 --json --plot").records
    assert [record["points"] for record in records] == [1000, 4000]
    assert matplotlib.image.imread("bench.png").std() > 0


@pytest.mark.parametrize(
    "line",
    [
        "build -o a.npz",
        "crop --box 0 0 0 1 1 1 -o a.ply",
        "denoise -o a.ply",
        "thin --level 3 -o a.ply",
        "normals -o a.ply",
        "cluster --cell-size 1 -o a.ply",
        "distance torus.ply -o a.ply",
    ],
)
def test_summaries_agree_on_their_keys(octree, device, line):
    Path("holed.xyz").write_text(Path("trefoil.xyz").read_text() + "nan 0 0\n")
    command, others = line.split(" ", 1)
    engine, option = ("cpu", "") if command == "crop" else (device, f"--device {device}")
    (summary,) = octree(f"{command} holed.xyz {others} {option} --json").records
    assert list(summary.items())[1:4] == [("engine", engine), ("points", 4000), ("dropped", 1)]
    assert summary["bytes"] == Path(summary["output"]).stat().st_size
    assert summary["seconds"] > 0


def test_an_output_without_an_extension_is_told_how_to_name_a_folder(octree):
    outcome = octree("denoise recipes/tiles -o clean")
    assert outcome.code == 2 and "a final / to be a folder" in outcome.err
    assert not Path("clean").exists()
