"""Every command as a process on the clouds of `awkward.py`, beside a script that does its job.

python benchmarks/commands.py cpu|gpu [SHAPE|FILE...] [--sizes N...] [--calls NAME...] > times.jsonl
python benchmarks/rank.py times.jsonl

"copy" is a process that imports NumPy, reads the inputs and writes as many bytes as the command.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import awkward
import numpy as np
from calls import PATIENCE, Case, arguments, release
from common import installed
from plyfile import PlyData, PlyElement

from octree_cli.engines.transfer import to_host

COPY = """import sys, numpy
for name in sys.argv[2:]: numpy.fromfile(name, 'u1')
size, block = int(sys.argv[1]), bytes(1 << 24)
with open('out.bin', 'wb') as file:
    file.writelines(block[: size - at] for at in range(0, size, len(block)))
"""
READ = """import numpy as np, plyfile
vertices = plyfile.PlyData.read('a.ply')['vertex']
p = np.column_stack([vertices[axis] for axis in 'xyz'])"""
OPEN3D = """import open3d as o
c = o.io.read_point_cloud('a.ply')
{}
o.io.write_point_cloud('out.ply', c)"""
# A child's peak memory counts its parent's at the fork, so a small process starts each.
MEASURE = """import resource, signal, subprocess, sys, time
start = time.perf_counter()
process = subprocess.Popen(sys.argv[2:], stdout=subprocess.DEVNULL)
signal.signal(signal.SIGALRM, lambda *_: process.terminate())  # `timeout` would poll
signal.setitimer(signal.ITIMER_REAL, float(sys.argv[1]))
assert process.wait() in (0, -signal.SIGTERM)
print(time.perf_counter() - start, 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def lines(case):
    """Each command's arguments, and its peer's name and script."""
    r, cell, device = repr(case.radius), repr(case.cell_size), f"--device {case.device}"
    low, high = case.box.tolist()
    box = " ".join(map(repr, low + high))
    knn = "from pykdtree.kdtree import KDTree; np.savez('out.npz', *KDTree(p).query(p, 16))"
    counts = f"cKDTree(p).query_ball_point(p, {r}, workers=-1, return_length=True)"
    count = f"from scipy.spatial import cKDTree; np.savez('out.npz', {counts})"
    in_open3d = {
        "normals": "c.estimate_normals(o.geometry.KDTreeSearchParamKNN(16))",
        "denoise": "c = c.remove_statistical_outlier(17, 2.0)[0]",
        "thin": f"c = c.voxel_down_sample({cell})",
        "distance": "c.compute_point_cloud_distance(o.io.read_point_cloud('b.ply'))",
        "crop": f"c = c.crop(o.geometry.AxisAlignedBoundingBox({low}, {high}))",
    }
    peers = {name: ("open3d", OPEN3D.format(step)) for name, step in in_open3d.items()} | {
        "info": ("plyfile", f"{READ}; print([(c.min(), c.max()) for c in p.T])"),
        "knn": ("pykdtree", f"{READ}; {knn}"),
        "radius": ("scipy", f"{READ}; {count}"),
    }
    commands = {
        "info": "info a.ply",
        "build": f"build a.ply -o out.npz {device}",
        "info-tree": "info tree.npz",
        "info-check": "info tree.npz --check",
        "neighbours": "neighbours tree.npz --node 9",
        "knn": f"knn a.ply -k 16 -o out.npz {device}",
        "knn-point": f"knn tree.npz -k 16 --point {' '.join(map(repr, low))} {device}",
        "radius": f"radius a.ply -r {r} --count -o out.npz {device}",
        "crop": f"crop a.ply --box {box} -o out.ply",
        "crop-tree": f"crop tree.npz --box {box} -o out.ply",
        "denoise": f"denoise a.ply -o out.ply {device}",
        "thin": f"thin a.ply --cell-size {cell} -o out.ply {device}",
        "normals": f"normals a.ply -o out.ply {device}",
        "cluster": f"cluster a.ply --cell-size {cell} -o out.ply {device}",
        "distance": f"distance a.ply b.ply -o out.ply {device}",
        "view": f"view tree.npz -o out.png {device}",
    }
    return {name: (line.split(), peers.get(name)) for name, line in commands.items()}


def best_run(python_arguments, runs, limit=600):
    """Seconds and peak bytes."""
    results = []
    for _ in range(runs):
        for output in Path().glob("out.*"):
            output.unlink()
        command = [sys.executable, "-c", MEASURE, str(limit), sys.executable, *python_arguments]
        results.append(tuple(map(float, subprocess.check_output(command).split())))
        if results[-1][0] >= limit:
            break
    return min(results)


def measure(words, peer, runs):
    seconds, peak = best_run(["-m", "octree_cli", *words], runs)
    written = sum(output.stat().st_size for output in Path().glob("out.*"))
    reads_all = words[1] != "tree.npz" or "--check" in words
    inputs = [word for word in words if word in ("a.ply", "b.ply", "tree.npz") and reads_all]
    record = {
        "seconds": seconds,
        "peak": peak,
        "copy": best_run(["-c", COPY, str(written), *inputs], runs)[0],
    }
    if peer and installed(peer[0]):
        limit = PATIENCE * seconds
        theirs = best_run(["-c", peer[1]], runs, limit)[0]
        record |= {"peer": peer[0], "peer_seconds": theirs, "peer_stopped": theirs >= limit}
    return record


def main():
    given = arguments(__doc__)
    clouds = [str(Path(name).absolute()) if Path(name).exists() else name for name in given.clouds]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for cloud, points in awkward.clouds(clouds, given.sizes):
            case = Case(points, given.device, Path())
            case.tree.save(case.file)
            for name, array in (("a.ply", case.points), ("b.ply", case.queries)):
                vertices = np.rec.fromarrays(to_host(array).T, names="x,y,z")
                PlyData([PlyElement.describe(vertices, "vertex")]).write(name)
            chosen = {n: line for n, line in lines(case).items() if n in (given.calls or [n])}
            del case
            release(given.device)
            for name, (words, peer) in chosen.items():
                record = {
                    "engine": given.device,
                    "cloud": cloud,
                    "points": len(points),
                    "call": f"$ {name}",
                }
                record |= measure(words, None if given.no_peers else peer, given.runs)
                print(json.dumps(record), flush=True)


if __name__ == "__main__":
    main()
