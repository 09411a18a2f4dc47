"""`denoise` on tiles beside the same points in one file, and COPC beside PDAL, as whole processes.

python benchmarks/survey.py WHOLE.laz TILES [LARGER_TILES...]

Each folder of tiles is also denoised, and made one COPC file, on two workers of 2 GB.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from pipelines import OCTREE, compare
from sharded import measure

WORKERS = "--scheduler", "local", "--workers", "2", "--memory-limit", "2GB"


def main(folder, whole, *surveys):
    ours, theirs = folder / "octree.copc.laz", folder / "pdal.copc.laz"
    commands = {"octree": [*OCTREE, "convert", whole, "-o", ours, "--device", "cpu"]}
    if shutil.which("pdal"):
        commands["PDAL"] = ["pdal", "translate", whole, theirs, "--writers.copc.forward=all"]
    compare("COPC", commands, rounds=3)
    print(*(f"{path.name} {path.stat().st_size:,} bytes" for path in folder.iterdir()), sep="\t")

    denoise = *OCTREE, "denoise", "--device", "cpu"
    commands = {
        "octree": [*denoise, whole, "-o", folder / "out.laz"],
        "tiles": [*denoise, surveys[0], "-o", f"{folder}/out/"],
        "on Dask": [*denoise, surveys[0], "-o", f"{folder}/out/", "--scheduler", "local"],
    }
    compare("denoise", commands, rounds=5)

    for tiles in surveys:
        for job, out in (("denoise", "out/"), ("convert", "out.copc.laz")):
            seconds, facts = measure([job, tiles, *WORKERS], f"{folder}/{out}")
            print(f"{job} {tiles}", f"{seconds:.1f} s", facts, sep="\t", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), *sys.argv[1:])
