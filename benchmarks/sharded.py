"""A sharded build from LAS tiles, beside the single-machine command where the tree fits.

python benchmarks/sharded.py FOLDER [MILLIONS...] [--laz] [--device gpu] [--workers N]

FOLDER needs 130 bytes for each point. Tiles that it already holds are used again.
"""

import argparse
import json
import math
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import laspy
import numpy as np
import psutil
from common import python, race

from octree_cli import read_points
from octree_cli.bench import synthetic

TILE_POINTS = 5_000_000
TILES_IN_A_ROW = 8
SINGLE_BYTES_PER_POINT = 110


def tiles(folder, points, suffix):
    """Square kilometres of terrain, side by side."""
    paths = [folder / f"tile-{n:03}.{suffix}" for n in range(math.ceil(points / TILE_POINTS))]
    for number, path in enumerate(paths):
        if not path.exists():
            north, east = divmod(number, TILES_IN_A_ROW)
            cloud = synthetic.cloud("terrain", TILE_POINTS, number) + 1000 * np.array(
                [east, north, 0]
            )
            tile = laspy.create(point_format=6)
            tile.header.scales, tile.header.offsets = [0.001] * 3, cloud.min(axis=0)
            tile.xyz = cloud[np.lexsort((cloud[:, 0], cloud[:, 1] // 0.5))]  # in scan lines
            tile.write(path)
    return paths


def measure(arguments, name):
    """The process's time, summary, stage times, and peak bytes in memory and on the disk."""
    out = Path(name)
    shutil.rmtree(out) if out.is_dir() else out.unlink(missing_ok=True)
    command = [sys.executable, "-m", "octree_cli", *arguments, "-o", name, "--json"]
    free, start = shutil.disk_usage(out.parent).free, time.perf_counter()
    run = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    peaks, disk = {}, [0]

    def watch():
        while run.poll() is None:
            with suppress(psutil.Error, OSError, IndexError):
                for process in [client := psutil.Process(run.pid), *client.children()]:
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peaks[process.pid] = 1024 * int(status.split("VmHWM:")[1].split()[0])
            disk.append(free - shutil.disk_usage(out.parent).free)
            time.sleep(0.1)

    (watcher := threading.Thread(target=watch)).start()
    stages = {"start": 0}
    for line in run.stderr:
        if stage := re.match(r"octree: (?:\d/\d )?(\w+)[\w ]*: [\d,]+ ", line):
            stages[stage[1]] = time.perf_counter() - start
        else:
            sys.stderr.write(line)
    summary = json.loads(run.stdout.read())
    run.wait()
    seconds = time.perf_counter() - start
    watcher.join()
    ends = [*list(stages.values())[1:], seconds]
    spent = {
        name: round(end - begin, 1) for (name, begin), end in zip(stages.items(), ends, strict=True)
    }
    client = peaks.pop(run.pid)
    memory = f"client {client / 1e6:.0f} MB, worker {max(peaks.values(), default=0) / 1e6:.0f} MB"
    facts = {name: summary.get(name) for name in ("engine", "nodes", "shards", "bytes")}
    return seconds, f"{memory}\tdisk {max(disk) / 1e9:.1f} GB\t{facts}\t{spent}"


def time_questions(tree, tile):
    """Of the finished tree, as processes."""
    x, y, z = read_points(tile)[TILE_POINTS // 2]
    point, box = ("--point", x, y, z), ("--box", x, y, "-inf", x + 50, y + 50, "inf")
    questions = {
        "info": ("info", tree),
        "neighbours": ("neighbours", tree, *point),
        "crop 50 m": ("crop", tree, *box, "-o", tree.with_name("crop.ply")),
        "knn of a point": ("knn", tree, "-k", 16, *point),
        "knn of a tile": ("knn", tree, "-k", 4, "--queries", tile, "-o", tree.with_name("knn.npz")),
    }
    runs = {name: partial(python, "-m", "octree_cli", *line) for name, line in questions.items()}
    times = race(runs, runs=1, pick=min)
    print("", *(f"{name} {seconds:.2f} s" for name, seconds in times.items()), sep="\t", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("millions", type=int, nargs="*", default=[20, 100, 200])
    parser.add_argument("--laz", action="store_true")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--workers", default="2")
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    given.folder.mkdir(exist_ok=True)
    cluster = ["--scheduler", "local", "--workers", given.workers, "--memory-limit", "2GB"]
    for points in (10**6 * millions for millions in given.millions):
        paths = tiles(given.folder, points, "laz" if given.laz else "las")
        options = [*paths, "-d", "21", "--leaf-size", "32", "--device", given.device]
        builds = {"survey.octree": options + cluster}
        if points * SINGLE_BYTES_PER_POINT < psutil.virtual_memory().available:
            builds["survey.npz"] = options
        for name, arguments in builds.items():
            build = ["build", *arguments], given.folder / name
            runs = sorted(measure(*build) for _ in range(given.runs))
            times = " ".join(f"{seconds:.1f}" for seconds, _ in runs)
            print(f"{points:,}\t{name}\t{times} s\t{runs[0][1]}", flush=True)
            time_questions(given.folder / name, paths[-1])


if __name__ == "__main__":
    main()
