"""A forked worker goes on after its parent has used every library that keeps threads."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import multiprocessing, numpy as np, octree_cli

def work(name):
    cloud = octree_cli.read("in.laz")
    cloud.write(name)
    return len(octree_cli.build(octree_cli.read_points(name), 3).points)

octree_cli.Cloud(np.random.default_rng(0).random((120_000, 3))).write("in.laz")
expected = work("parent.laz")
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map_async(work, ["a.laz", "b.laz"]).get(100) == [expected] * 2
print(open("a.laz", "rb").read() == open("parent.laz", "rb").read())
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
def test_a_forked_worker_reads_builds_and_writes(tmp_path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", PROGRAM]
    assert subprocess.check_output(command, cwd=tmp_path, env=environment) == b"True\n"
