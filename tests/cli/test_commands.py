"""The commands, as a shell script or a person sees them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.oracle import assert_tree_equals, brute_force_tree

from octree_cli import load, read_points
from octree_cli.cli import main, output
from octree_cli.runtime import progress

COMMAND = [sys.executable, "-m", "octree_cli"]


@pytest.mark.parametrize("sample", ["torus.ply", "house.laz", "trefoil.xyz"])
def test_build_writes_the_right_tree_of_each_sample(octree, device, sample):
    (summary,) = octree(f"build {sample} -d 3 -o tree.npz --device {device} --json").records
    tree = load("tree.npz", check=True)
    assert_tree_equals(tree, brute_force_tree(read_points(sample), 3))
    assert (summary["engine"], summary["nodes"]) == (device, tree.node_count)
    assert summary["bytes"] == Path("tree.npz").stat().st_size
    assert "note" not in summary


def test_several_inputs_are_numbered_in_order_and_dropped_rows_are_counted(octree):
    Path("a.xyz").write_text("9 9 9\nnan 0 0\n")
    outcome = octree("build a.xyz - -d 1", stdin="0 0 0\n")
    assert "dropped 1 of 3 rows" in outcome.err
    assert ["points", "2"] in outcome.rows
    assert load("out.npz").point_index.tolist() == [2, 0]


def test_a_tree_that_is_too_deep_names_the_default_depth(octree):
    (deep,) = octree("build trefoil.xyz -d 10 --json").records
    (default,) = octree("build trefoil.xyz --json").records
    assert deep["fitting_depth"] == default["depth"]
    assert f"depth {default['depth']} would fit" in deep["note"]


def test_the_options_reach_the_file(octree):
    octree("build house.laz --cell-size 0.5 --leaf-size 7 --no-neighbours --compress")
    (info,) = octree("info out.npz --check --json").records
    assert (info["cell_size"], info["leaf_size"], info["neighbours"]) == (0.5, 7, False)
    assert info["bytes"] < load("out.npz").points.nbytes


def test_neighbours_equal_the_arrays_with_or_without_the_table(octree):
    tree = load("out.npz")
    nodes = " ".join(map(str, range(1, tree.node_count)))
    records = octree("neighbours out.npz --node 0 --node - --json", stdin=nodes).records
    for name in ("parent", "first_child", "first_point", "point_count", "neighbours"):
        assert [record[name] for record in records] == getattr(tree, name).tolist()
    assert [record["key"] for record in records] == tree.keys.tolist()
    octree("build trefoil.xyz -d 4 --no-neighbours")
    assert octree("neighbours out.npz --node 0 --node - --json", stdin=nodes).records == records


def test_neighbours_in_a_pipe_are_27_rows_of_equal_width(octree):
    header, *rows = octree("neighbours out.npz --node 1").rows
    table = [dict(zip(header, row, strict=True)) for row in rows]
    relations = [row["relation"] for row in table]
    assert [relations.count(name) for name in ("self", "face", "edge", "corner")] == [1, 6, 12, 8]
    assert [table[0][name] for name in ("node", "level", "parent")] == ["1", "1", "0"]
    assert [table[-1][name] for name in ("dx", "dy", "dz", "node")] == ["1", "1", "1", "8"]


def test_points_around_a_position_are_those_in_the_27_cells(octree):
    points, cube = read_points("trefoil.xyz"), load("out.npz").cube
    cells = cube.cells(points, 4)
    near = np.flatnonzero((abs(cells - cells[7]) <= 1).all(axis=1))
    query = "neighbours out.npz --points --point {} {} {}".format(*points[7])
    listed = {int(row[2]): list(map(float, row[3:])) for row in octree(query).rows[1:]}
    assert listed == dict(zip(near.tolist(), points[near].tolist(), strict=True))
    (record,) = octree(f"{query} --json").records
    assert {p["row"]: [p["x"], p["y"], p["z"]] for p in record["points"]} == listed


def test_info_of_a_tree_and_of_a_cloud(octree):
    points = read_points("trefoil.xyz")
    (cloud,) = octree("info trefoil.xyz --json").records
    assert (cloud["points"], cloud["max"]) == (len(points), points.max(axis=0).tolist())
    (tree,) = octree("info out.npz --json").records
    _, counts = np.unique(load("out.npz").cube.cells(points, 4), axis=0, return_counts=True)
    assert (tree["origin"], tree["levels"][4]["occupied"]) == (cloud["min"], len(counts))
    assert tree["levels"][4]["most_points"] == counts.max()
    assert ["0", "0", "1", "1", repr(tree["size"]), "4000.0", "4000"] in octree("info out.npz").rows


def test_bench_times_each_size_and_explains_a_missing_gpu(octree):
    small, large = octree("bench -n 500 -n 2k -d 4 --json").records
    assert (small["points"], large["points"]) == (500, 2000)
    assert large["cpu"]["stages"]["neighbours"] > 0
    assert large["identical"] if large["gpu"] else "GPU" in large["no_gpu"]
    assert ["points", "300"] in octree("bench torus.ply -n 300 -d 3").rows


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("build", 2, "Missing argument"),
        ("build torus.ply -d 22", 2, "--depth must be 1 to 21, not 22"),
        ("build torus.ply -d 3 --cell-size 1", 2, "give --depth or --cell-size, not both"),
        ("build torus.ply --cell-size nan", 2, "--cell-size must be a positive number"),
        ("build trefoil.xyz --columns x,y", 2, "--columns takes"),
        ("build torus.ply -o ./torus.ply", 2, "torus.ply: the output is also an input"),
        ("build -o house.laz torus.ply", 2, "house.laz: that is a cloud's extension"),
        ("build torus.ply -o -", 2, "standard output"),
        ("build missing.ply", 1, "missing.ply: No such file"),
        ("build make_samples.py -o no/tree.npz", 1, "no/tree.npz: No such file"),
        ("build torus.ply -o .", 1, "regular file"),
        ("build torus.ply --cell-size 1e-9", 1, "torus.ply: cells of 1e-09 need a depth over 21"),
        ("neighbours out.npz", 2, "give --node"),
        ("neighbours out.npz --node x", 2, "whole number"),
        ("neighbours out.npz --node -1", 1, "out.npz: there is no node -1"),
        ("neighbours out.npz --point -99 0 0", 1, "out.npz: (-99.0, 0.0, 0.0) is outside the cube"),
        ("neighbours torus.ply --node 0", 1, "torus.ply: not a tree file"),
        ("knn torus.ply", 2, "Missing option '-k'"),
        ("knn torus.ply -k 0", 2, "-k must be 1 to"),
        ("knn torus.ply -k 1 --point 0 0 0 --queries house.laz", 2, "not both"),
        (
            "knn torus.ply -k 1 --point 0 0 0 --exclude-self",
            2,
            "--point or --exclude-self, not both",
        ),
        ("knn - -k 1 --queries -", 2, "only one input"),
        ("knn out.npz -k 1 -o out.npz", 2, "out.npz: the output is also an input"),
        ("knn out.npz -k 1 -o near.csv", 2, "near.csv: that is a cloud's extension"),
        ("knn out.npz -k 1 --queries missing.ply -o near.npz", 1, "missing.ply: No such file"),
        (
            "knn out.npz -k 2000000000 -o near.npz",
            1,
            "000 neighbours and takes 96 TB",
        ),
        ("radius out.npz -r nan", 2, "-r must be a number"),
        ("radius out.npz -r -1", 2, "0 or more, not -1"),
        ("normals torus.ply", 2, "Missing option '-o'"),
        ("normals torus.ply -k 5 -r 0 -o n.ply", 2, "give -k or -r, not both"),
        ("normals torus.ply --up --outward -o n.ply", 2, "give --up or --outward, not both"),
        ("normals torus.ply -o torus.ply", 2, "the output is also an input"),
        ("normals torus.ply -o n.pcd", 2, "the output must be .ply, .las"),
        ("denoise torus.ply --min-neighbours 3 -o n.ply", 2, "needs -r"),
        ("denoise torus.ply -o n.ply --removed ./n.ply", 2, "cannot be the same file"),
        ("denoise torus.ply -o house.laz --removed no/n.ply", 1, "no/n.ply: No such file"),
        ("thin torus.ply -o n.ply", 2, "give either"),
        ("distance torus.ply house.laz -o house.laz", 2, "the output is also an input"),
        ("distance - -", 2, "only one input"),
        ("crop torus.ply --box 0 0 2 1 1 1 -o n.ply", 2, "from low to high"),
        ("view out.npz -o n.jpg", 2, "must be .png or .ply"),
        ("view out.npz --level 5 -o n.ply", 1, "the level must be 0 to 4"),
        ("view out.npz --node 99999 -o n.ply", 1, "there is no node 99999"),
        ("bench --plot house.laz", 2, "put CLOUD before it"),
        ("info torus.ply --check", 2, "for tree files"),
        ("bench -n many", 2, "not a number of points"),
        ("bench trefoil.xyz -n 1M", 1, "trefoil.xyz: has 4,000 points"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(octree, line, code, cause):
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    outcome = octree(line)
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (code, "", 1)
    assert cause in outcome.err
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before


def test_a_disk_that_is_too_small_is_refused_with_advice_that_suits_memory_too(octree, monkeypatch):
    monkeypatch.setattr("octree_cli.jobs.build.free_space", lambda path: 5_000_000)
    outcome = octree("build torus.ply -d 10")
    assert outcome.code == 1
    assert "the disk has 5 MB free; it would fit with --depth 6" in outcome.err
    monkeypatch.setattr("octree_cli.runtime.memory.available", lambda: 2_000_000)
    assert "would fit with --depth 5" in octree("build torus.ply -d 10 --device cpu").err


@pytest.mark.parametrize("is_terminal", [False, True])
def test_names_are_printed_as_text(octree, monkeypatch, is_terminal):
    monkeypatch.setattr(output, "is_terminal", lambda: is_terminal)
    name = "[red]:smile:\x1b[2J\t.ply"
    assert r"[red]:smile:\x1b[2J\t.ply: No such file" in octree(f"info '{name}'").err
    shutil.copy("torus.ply", name)
    assert r"[red]:smile:\x1b[2J\t.ply" in octree(f"info '{name}'").out


def test_a_terminal_gets_tables(octree):
    ours, theirs = pytest.importorskip("pty").openpty()
    line = ["neighbours", "out.npz", "--node", "1"]
    with subprocess.Popen([*COMMAND, *line], stdout=theirs, env=os.environ | {"PYTHONUTF8": "1"}):
        shown = b""
        while shown.count(b"corner") < 8:
            shown += os.read(ours, 1 << 16)
    os.close(ours), os.close(theirs)
    assert "\N{BOX DRAWINGS LIGHT HORIZONTAL}".encode() in shown
    assert b"\t" not in shown


def test_reads_and_writes_draw_a_progress_bar(octree, monkeypatch):
    monkeypatch.setattr(output, "_SECONDS_BEFORE_A_BAR", -1)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    token = progress.display.set(output.progress_bar)
    outcome = octree("build torus.ply")
    progress.display.reset(token)
    assert all(text in outcome.err for text in ("reading torus.ply", "writing the tree", "100%"))


def test_a_closed_pipe_is_quiet(octree):
    line = [*COMMAND, "neighbours", "out.npz", "--points", *["--node=0"] * 9]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", {"numpy", "numba", "cupy", "laspy", "rich"}),
        ("build --help", {"numpy", "numba", "cupy", "laspy", "rich"}),
        ("crop out.npz --box 0 0 0 1 1 1 -o a.ply", {"numba", "cupy", "laspy", "rich"}),
        ("info out.npz", {"numba", "cupy", "laspy", "rich"}),
        ("neighbours out.npz --node 5", {"numba", "cupy", "laspy", "rich"}),
    ],
)
def test_quick_commands_import_nothing_heavy(octree, line, unwanted):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *line.split()]
    imported = set(
        subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    )
    assert "click" in imported
    assert not imported & unwanted


def test_the_first_run_says_that_it_compiles_and_the_second_does_not(octree, tmp_path):
    command = [*COMMAND, "info", "trefoil.xyz"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first, second = (subprocess.run(command, capture_output=True, env=environment) for _ in "12")
    assert (b"compiling" in first.stderr, second.stderr) == (True, b"")


def test_info_describes_several_files(octree):
    records = octree("info torus.ply out.npz house.laz --json").records
    assert [record["kind"] for record in records] == ["cloud", "tree", "cloud"]
    assert octree("info torus.ply house.laz").out.count("\n\nfile\t") == 1


def test_the_shell_completes_options():
    words = {"COMP_WORDS": "octree build --sched", "COMP_CWORD": "2"}
    environment = os.environ | words | {"_OCTREE_COMPLETE": "bash_complete"}
    assert subprocess.check_output(COMMAND, env=environment, text=True) == "plain,--scheduler\n"


@pytest.mark.parametrize("command", ["", *main.octree.commands])
def test_every_help_has_an_example(octree, command):
    assert f"Example: octree {command}" in octree(f"{command} --help").out


def test_the_help_lists_each_command_once_under_a_heading(octree, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    text = octree("--help").out
    _, *sections = re.findall(r"(?m)^(\w.*):\n((?:  .*\n)+)", text)
    names = {heading: re.findall(r"(?m)^  (\w+)", rows) for heading, rows in sections}
    assert sorted(name for own in names.values() for name in own) == sorted(main.octree.commands)
    assert names["Other"] == ["info", "view", "run", "bench"]
    assert not any("..." in rows for _, rows in sections)
