"""`octree convert` beside laspy, and `run` and `thin --spacing` beside PDAL, as whole processes.

python benchmarks/pipelines.py SURVEY.laz
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import report

OCTREE = sys.executable, "-m", "octree_cli"
LASPY = "import sys, laspy; laspy.read(sys.argv[1]).write(sys.argv[2])"
STEPS = "denoise", "thin --cell-size 0.5", "normals"


def pdal_pipeline(source, out):
    return [
        source,
        {"type": "filters.outlier", "method": "statistical", "mean_k": 16, "multiplier": 2},
        {"type": "filters.expression", "expression": "Classification != 7"},
        {"type": "filters.voxelcentroidnearestneighbor", "cell": 0.5},
        {"type": "filters.normal", "knn": 16},
        {"type": "writers.las", "filename": out, "forward": "all", "extra_dims": "all"},
    ]


def measured(command):
    """The seconds and the peak megabytes of one run."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def compare(case, commands, rounds, once=()):
    """The commands take turns, so that a machine whose speed drifts slows all of them alike."""
    runs = {name: [] for name in commands}
    for number in range(rounds):
        for name, command in commands.items():
            if not (number and name in once):
                runs[name].append(measured(command))
    times = {name: min(seconds for seconds, _ in own) for name, own in runs.items()}
    peaks = (f"{name} {max(peak for _, peak in own):.0f} MB" for name, own in runs.items())
    report(case, times, *peaks)


def main(source, folder):
    out = str(folder / "out.laz")
    commands = {
        "octree": [*OCTREE, "convert", source, "-o", out],
        "laspy": [sys.executable, "-c", LASPY, source, out],
    }
    compare("convert", commands, rounds=7)

    on_cpu = "-o", out, "--device", "cpu"
    commands = {
        "octree": [*OCTREE, "run", source, *(f"--step={step}" for step in STEPS), *on_cpu],
        "denoise alone": [*OCTREE, "denoise", source, *on_cpu],
    }
    if shutil.which("pdal"):
        (folder / "pipeline.json").write_text(json.dumps(pdal_pipeline(source, out)))
        commands["PDAL"] = ["pdal", "pipeline", folder / "pipeline.json"]
    compare("run", commands, rounds=4, once=["PDAL"])

    commands = {"octree": [*OCTREE, "thin", source, "--spacing", "1", *on_cpu]}
    if shutil.which("pdal"):
        sample = "sample", "--filters.sample.radius=1", "--writers.las.forward=all"
        commands["PDAL"] = ["pdal", "translate", source, out, *sample]
    compare("thin --spacing 1", commands, rounds=3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(sys.argv[1], Path(name))
