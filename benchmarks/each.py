"""`octree build --each` beside a shell loop, and beside start-up plus copying the same bytes.

python benchmarks/each.py gpu|cpu [FILES IN THE LOOP]
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import python, race, report

from octree_cli import Cloud
from octree_cli.bench import synthetic

FILES, POINTS = 200, 100_000


def main(folder, device, looped=FILES):
    """A loop over fewer files is scaled up to all of them."""
    clouds, trees = [folder / f"{number}.ply" for number in range(FILES)], folder / "trees"
    for seed, path in enumerate(clouds):
        Cloud(synthetic.cloud("scan", POINTS, seed)).write(path)
    Cloud(np.eye(3)).write(tiny := folder / "tiny.ply")

    def build(*arguments):
        python("-m", "octree_cli", "build", *arguments, "--device", device)

    def empty():
        shutil.rmtree(trees, ignore_errors=True)
        trees.mkdir()

    times = race({"octree": lambda: build(*clouds, "--each", "-o", trees)}, before=empty)
    payloads = [bytes(path.stat().st_size) for path in trees.iterdir()]

    def floor():
        build(tiny, "-o", trees / "tiny.npz")
        for path, payload in zip(clouds, payloads, strict=True):
            path.read_bytes()
            (trees / path.name).write_bytes(payload)

    def loop():
        for path in clouds[: int(looped)]:
            build(path, "-o", trees / f"{path.stem}.npz")

    times |= race({"start-up and bytes": floor}, before=empty)
    times["loop"] = race({0: loop}, runs=1, before=empty, warm_up=False)[0] * FILES / int(looped)
    report(f"{FILES} x {POINTS:,} on the {device}", times, f"{sum(map(len, payloads)):,} bytes")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), *sys.argv[1:])
