"""Which engine "auto" takes."""

import laspy
import numpy as np
import pytest

from octree_cli import Cloud, build, build_many, cluster, denoise, distance, mesh, normals, thin
from octree_cli.bench import synthetic
from octree_cli.cli import options
from octree_cli.engines import choice, effort
from octree_cli.jobs.inputs import Inputs

CALLS = {
    "build": (effort.LEAST_TO_BUILD, lambda points: build(points, 3, neighbours=False)),
    "build_many": (
        effort.LEAST_TO_BUILD,
        lambda points: build_many(np.array_split(points, 2), 3, 8),
    ),
    "thin": (effort.LEAST_TO_SORT, lambda points: thin(points, 0.1)),
    "cluster": (effort.LEAST_TO_CLUSTER, lambda points: cluster(points, cell_size=0.1)),
    "lists": (effort.LEAST_TO_LIST, lambda points: build(points, 1).radius(r=0.1)),
    "consistent": (effort.LEAST_FOR_A_SURFACE, lambda points: normals(points, consistent=True)),
    "spacing": (effort.LEAST_TO_SPACE, lambda points: thin(points, spacing=0.1)),
    "normals": (effort.LEAST_TO_SEARCH, normals),
    "long lists": (effort.LEAST_TO_SEARCH // 4, lambda points: normals(points, 64)),
    "denoise": (effort.LEAST_FOR_MANY_STEPS, denoise),
    "distance": (effort.LEAST_TO_QUERY, lambda points: distance(points, points[:10])),
    "mesh": (effort.LEAST_FOR_A_SURFACE, lambda points: mesh(points, points, 3)),
}


@pytest.fixture
def asked(monkeypatch):
    """Records each time that a GPU is looked for or woken. None is found."""
    calls = []
    monkeypatch.setattr(choice, "gpu_is_usable", lambda: calls.append("look"))
    monkeypatch.setattr(options, "wake_first_card", lambda: calls.append("wake"))
    return calls


@pytest.mark.parametrize("name", CALLS)
def test_a_call_looks_for_a_gpu_from_a_size_on(asked, name):
    least, call = CALLS[name]
    points = synthetic.cloud("scan", least)
    call(points[1:])
    assert asked == []
    call(points)
    assert "look" in asked


@pytest.mark.parametrize(
    ("count", "depth", "is_wanted"),
    [(10_000, 6, False), (10_000, 10, False), (100_000, 8, True), (100_000, 10, False)],
)
def test_a_tree_of_many_nodes_comes_from_a_gpu_only_while_it_is_small(
    asked, count, depth, is_wanted
):
    assert build(synthetic.cloud("scan", count), depth).device == "auto"
    assert bool(asked) == is_wanted


def test_many_trees_of_many_nodes_come_from_the_cpu(asked):
    points = synthetic.cloud("scan", effort.LEAST_TO_SORT)
    assert build_many([points, points], 11)[0].device == "auto"
    assert asked == []


def test_a_gpu_array_stays_there_however_small(cupy):
    assert isinstance(build(cupy.eye(3)).keys, cupy.ndarray)


@pytest.mark.parametrize(
    ("line", "work"),
    [
        ("build a.ply", effort.SORT),
        ("knn a.ply -k 64 -o b.npz", 4 * effort.LIGHT_SEARCH),
        ("denoise a.ply -o b.ply", effort.LIGHT_SEARCH),
        ("run a.ply --step normals --step 'thin --level 3' -o b.ply", effort.SEARCH + effort.SORT),
        ("cluster a.ply --cell-size 0.1 -o b.ply", effort.LIGHT_SEARCH),
        ("distance few.ply a.ply -o b.ply", effort.LIGHT_SEARCH),
        ("convert a.ply -o b.copc.laz", effort.SORT),
        ("mesh a.ply -d 3 -o b.ply", effort.SURFACE),
    ],
)
def test_a_command_starts_a_gpu_from_a_size_on(octree, asked, monkeypatch, line, work):
    count = effort.LEAST_TO_CLUSTER
    Cloud(synthetic.cloud("scan", count)).write("a.ply")
    Cloud(np.eye(3)).write("few.ply")
    monkeypatch.setattr(effort, "LEAST_FOR_A_PROCESS", count * work + 1)
    assert (octree(line).code, asked) == (0, [])
    monkeypatch.setattr(effort, "LEAST_FOR_A_PROCESS", count * work)
    assert (octree(line).code, asked[:2]) == (0, ["wake", "look"])


def test_a_command_without_kernels_never_starts_a_gpu(octree, asked, monkeypatch):
    monkeypatch.setattr(effort, "LEAST_FOR_A_PROCESS", 1)
    assert (octree("convert torus.ply -o b.laz").code, asked) == (0, [])


def test_rows_are_estimated_from_headers_or_sizes(in_a_folder):
    points = synthetic.cloud("scan", 1000)
    for name in ("a.ply", "a.laz", "a.xyz"):
        Cloud(points).write(name)
    old = laspy.create(point_format=1, file_version="1.2")
    old.xyz = points
    old.write("old.las")
    build(points, device="cpu").save("a.npz")
    assert Inputs(["a.ply", "a.laz", "old.las", "a.npz"]).estimated_rows() == 4000
    assert 500 < Inputs("a.xyz").estimated_rows() < 3000
