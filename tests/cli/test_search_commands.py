"""`octree knn` and `octree radius`."""

from pathlib import Path

import numpy as np
import pytest
from support.oracle import assert_knn_is_exact, assert_radius_is_exact

from octree_cli import read_points
from octree_cli.cli import output
from octree_cli.search.kinds import Neighbourhoods


@pytest.fixture
def line(octree):
    Path("line.xyz").write_text("0 0 0\nnan 0 0\n3 0 0\n1 0 0\n")


@pytest.mark.parametrize("source", ["trefoil.xyz", "out.npz"])
def test_files_hold_the_exact_result(octree, device, source):
    points, queries = read_points("trefoil.xyz"), read_points("torus.ply")[:500]
    np.save("queries.npy", queries)
    options = f"--queries queries.npy --device {device} -o found.npz --json"

    (summary,) = octree(f"knn {source} -k 5 {options}").records
    assert (summary["engine"], summary["queries"], summary["neighbours"]) == (device, 500, 2500)
    with np.load("found.npz") as found:
        assert_knn_is_exact((found["distances"], found["indices"]), points, queries, 5)

    (summary,) = octree(f"radius {source} -r 0.6 --max 40 {options}").records
    with np.load("found.npz") as found:
        lists = Neighbourhoods(**found)
    assert_radius_is_exact(lists, points, queries, 0.6, 40)
    assert summary["neighbours"] == len(lists.indices) > 0

    octree(f"radius {source} -r 0.6 --max 40 --count {options}")
    with np.load("found.npz") as found:
        assert list(found) == ["counts"]
        np.testing.assert_array_equal(found["counts"], np.diff(lists.offsets))


@pytest.mark.parametrize(
    ("command", "rows"),
    [
        ("knn line.xyz -k 1 --exclude-self", "0 3 1.0, 1 -1 inf, 2 3 2.0, 3 0 1.0"),
        ("knn line.xyz -k 4 --point -1 0 0", "0 0 1.0, 0 3 2.0, 0 2 4.0, 0 -1 inf"),
        ("radius line.xyz -r 1", "0 0 0.0, 0 3 1.0, 2 2 0.0, 3 3 0.0, 3 0 1.0"),
        ("radius line.xyz -r 2 --point 9 9 9 --point 2.5 0 0 --max 1", "1 2 0.5"),
    ],
)
def test_rows_are_printed(octree, line, command, rows):
    header, *found = octree(command).rows
    assert header == ["query", "index", "distance"]
    assert ", ".join(map(" ".join, found)) == rows


def test_counts_and_json(octree, line):
    assert octree("radius line.xyz -r 1 --count").out == "query\tcount\n0\t2\n1\t0\n2\t1\n3\t2\n"
    assert octree("radius line.xyz -r 1 --count --json").records[3] == {"query": 3, "count": 2}
    assert octree("knn - -k 2 --point 0 0 0 --json", stdin="3 4 0\n").records == [
        {"query": 0, "indices": [0, -1], "distances": [5, None]}
    ]


def test_a_terminal_gets_a_table(octree, line, monkeypatch):
    monkeypatch.setattr(output, "is_terminal", lambda: True)
    shown = octree("knn line.xyz -k 1 --point 2.5 0 0").out
    assert "\t" not in shown
    assert shown.split()[-3:] == ["0", "2", "0.5"]


@pytest.mark.parametrize(
    "search",
    [
        "knn -k 1",
        "knn -k 40",
        "knn -k 30000",
        "radius -r 0.9",
        "radius -r 30 --max 7",
        "radius -r 0 --count",
    ],
)
def test_a_few_positions_get_from_a_tree_what_they_get_from_its_cloud(octree, search):
    points = read_points("house.laz")
    positions = [
        *points[::4000],
        *(points[:5] + 0.37),
        points.max(axis=0),
        points.min(axis=0) - 1,
        (np.nan, 0, 0),
    ]
    asked = " ".join("--point {!r} {!r} {!r}".format(*map(float, p)) for p in positions)
    assert octree("build house.laz --leaf-size 9 -o house.npz").code == 0
    found = []
    for source in ("house.npz", "house.laz"):
        assert octree(f"{search} {source} {asked} -o found.npz").code == 0
        found.append(dict(np.load("found.npz")))
    for name in found[0].keys() - {"indices"}:
        np.testing.assert_array_equal(found[0][name], found[1][name], strict=True)
    if "indices" in found[0]:  # of equally distant points, either may be chosen
        assert (found[0]["indices"] == found[1]["indices"]).mean() > 0.99
