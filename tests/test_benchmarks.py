"""Each suite of the benchmarks runs, and prints a line for each case."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TIME = r"[\d.]+ m?s"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they use fork and CPU affinity")


def benchmarks(line):
    command = [sys.executable, "-m", "benchmarks", *line.split()]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def rows(line):
    run = benchmarks(f"{line} --device cpu --no-peers --runs 1")
    assert run.returncode == 0, run.stderr
    hardware, *lines = run.stdout.splitlines()
    assert "threads" in hardware
    return [line.split("\t") for line in lines]


@pytest.fixture(scope="module")
def cases():
    """Each suite's cases, as the help lists them."""
    listed = re.findall(
        r"(?ms)^  (\w+)  +[A-Z`].*?Cases:(.*?)Default:", benchmarks("--help").stdout
    )
    return {suite: names.split() for suite, names in listed}


def test_the_help_lists_the_suites(cases):
    assert list(cases) == ["build", "search", "jobs", "commands", "auto", "threads", "accuracy"]


@pytest.mark.parametrize("suite", ["build", "search", "jobs"])
def test_every_call_is_timed(suite, cases):
    found = rows(f"{suite} --clouds scan --sizes 3k")
    assert [row[:2] for row in found] == [["scan 3,000", name] for name in cases[suite]]
    assert all(re.fullmatch(f"octree {TIME}", row[2]) for row in found), found


@pytest.mark.parametrize(
    ("suite", "names", "cells"),
    [
        ("commands", "build denoise tiles", rf"octree {TIME}, \d+ MB"),
        ("auto", "thin command-build", rf"auto {TIME}\tcpu {TIME}\t.*over the quicker [\d.]+"),
        ("threads", "k16", rf"all cores {TIME}\tone core {TIME} \([\d.]+x\)\t.* cores busy"),
    ],
)
def test_processes_are_timed(suite, names, cells):
    found = rows(f"{suite} --sizes 3k --only {names}")
    assert [row[1] for row in found] == names.split()
    assert all(re.fullmatch(cells, "\t".join(row[2:])) for row in found), found


def test_accuracy_takes_the_cases_that_suit_each_cloud():
    mesh, align, tree = rows("accuracy --clouds cone scan --sizes 5k --only mesh-6 align tree")
    assert (mesh[:2], align[:2]) == (["cone 5,000", "mesh-6"], ["scan 5,000", "align"])
    assert float(mesh[2].removeprefix("octree ")) < 0.002
    assert float(align[2].removeprefix("octree ")) < 0.01
    assert tree[2] == "no ocnn"


def test_growth_is_given_for_a_shape_and_a_file_is_used_whole():
    line = "jobs --clouds duplicates sample_data/house.laz --sizes 1k 3k --only thin"
    small, large, file = rows(line)
    assert len(small) == len(file) == 3
    assert re.fullmatch(r"growth [\d.]+ \(CPU time [\d.]+\)", large[3])
    assert file[0].startswith("house.laz ")


def test_a_refusal_is_a_line_and_the_run_goes_on():
    mesh, thin = rows("jobs --clouds line --sizes 1k --only mesh thin")
    assert mesh[2].startswith("refused: ")
    assert thin[2].startswith("octree ")


@pytest.mark.parametrize("line", ["jobs --only nothing", "jobs --clouds nothing"])
def test_an_unknown_name_is_refused(line):
    run = benchmarks(line)
    assert run.returncode == 2
    assert "nothing" in run.stderr
