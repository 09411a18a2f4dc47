"""The command as whole processes with warm caches, each beside what it cannot avoid.

python benchmarks/command.py [cpu] [gpu]
"""

import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from common import AS_THE_COMMAND, installed, python, race, report
from plyfile import PlyData, PlyElement

from octree_cli.bench import synthetic
from octree_cli.engines import choice

OCTREE = "-m", "octree_cli"
# What any program must do before its first kernel has run.
START_UP = {
    "cpu": "import floor_kernel; floor_kernel.add(1, 2)",
    "gpu": "import cupy; cupy.arange(4).get()",
}
FLOOR_KERNEL = "import numba\n@numba.njit(cache=True)\ndef add(a, b): return a + b\n"
RESIDENT = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1000)"
)


def raw_write(path, size):
    block = memoryview(os.urandom(1 << 20) * 16)
    with path.open("wb", buffering=0) as file:
        for start in range(0, size, len(block)):
            file.write(block[: size - start])


def time_build(folder, cloud, device):
    out = folder / "out.npz"
    arguments = *OCTREE, "build", cloud, "-d", 10, "-o", out, "--device", device
    start = time.perf_counter()
    python(*arguments, NUMBA_CACHE_DIR=str(folder / "numba"), CUPY_CACHE_DIR=str(folder / "cupy"))
    first_run = time.perf_counter() - start
    size = out.stat().st_size

    search_path = os.pathsep.join([str(folder), *sys.path])

    def floor():
        python("-c", f"{AS_THE_COMMAND}; {START_UP[device]}", PYTHONPATH=search_path)
        np.fromfile(cloud, np.uint8)
        raw_write(out, size)

    remove = partial(out.unlink, missing_ok=True)
    times = race({"octree": partial(python, *arguments), "floor": floor}, 9, remove, min)
    if installed("ocnn"):
        script = Path(__file__).with_name("ocnn_peer.py")
        peer = partial(python, script, cloud, 10, device.replace("gpu", "cuda"), out)
        times |= race({"plyfile, ocnn and savez": peer}, 2, remove, min)
    report(f"build on the {device}", times, f"first run {first_run:.1f} s", f"{size / 1e9:.2f} GB")


def time_lookups(folder, cloud):
    tree = folder / "tree.npz"
    python(*OCTREE, "build", cloud, "-d", 10, "-o", tree)
    for command in (("neighbours", tree, "--node", 10_000_000), ("info", tree)):
        contestants = {
            "octree": partial(python, *OCTREE, *command),
            "import numpy, click": partial(python, "-c", "import numpy, click"),
        }
        resident = int(python("-c", RESIDENT, sys.executable, *OCTREE, *command).stdout)
        report(command[0], race(contestants, 11, pick=min), f"{resident} MB resident")


def main(folder):
    cloud = folder / "scan.ply"
    vertices = np.rec.fromarrays(synthetic.cloud("scan", 10_000_000).T, names="x,y,z")
    PlyData([PlyElement.describe(vertices, "vertex")]).write(cloud)
    (folder / "floor_kernel.py").write_text(FLOOR_KERNEL)
    for device in sys.argv[1:] or ["cpu"]:
        print(choice.choose(device).hardware())
        time_build(folder, cloud, device)
    time_lookups(folder, cloud)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
