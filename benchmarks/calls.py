"""Every Python call on the clouds of `awkward.py`, beside its best peer or the cost of its bytes.

python benchmarks/calls.py cpu|gpu [SHAPE|FILE...] [--sizes N...] [--calls NAME...] > times.jsonl
python benchmarks/rank.py times.jsonl
"""

import argparse
import json
import multiprocessing
import tempfile
import tracemalloc
from functools import cached_property, partial
from pathlib import Path

import awkward
import jobs
import numpy as np
import search_cases
import search_cpu
from common import finished, installed, race

import octree_cli
from octree_cli import TooLargeError
from octree_cli.cli.options import point_count
from octree_cli.engines import choice
from octree_cli.engines.transfer import to_host
from octree_cli.runtime.arrays import namespace
from octree_cli.runtime.limits import MAX_INDEX

SEARCHES = {name: search_cases.SEARCHES[name] for name in ("k16", "queries-k1", "count", "lists")}
SIZES = [10**3, 10**5, 10**6, 10**7]
PATIENCE = 4  # a peer that takes this many times as long as we do is stopped


class Case:
    """A cloud, with queries, a radius, a cell size and a box that suit it."""

    def __init__(self, points, device, folder):
        engine = choice.choose(device)
        self.device, self.file = device, folder / "tree.npz"
        self.points = engine.adopt(points)
        self.tree = octree_cli.build(self.points, leaf_size=32, device=device)
        self.radius = search_cases.radius_for(self.points)
        self.cell_size = max(self.radius, self.tree.size / 2**20)
        random = namespace(self.points).random.default_rng(1)
        moves = self.cell_size / 3 * random.standard_normal(points.shape, dtype=np.float32)
        self.queries = self.points + moves
        self.box = np.quantile(points[:: len(points) // 5000 + 1], [0.25, 0.75], axis=0)

    def calls(self):
        build = partial(octree_cli.build, self.points, device=self.device)
        searching = self.points, self.queries, self.radius, self.device
        return {
            "build": build,
            "build-leaf32": partial(build, leaf_size=32),
            **{name: partial(search_cases.ours, s, *searching) for name, s in SEARCHES.items()},
            **jobs.ours(self.points, self.queries, self.cell_size, self.device),
            "crop": partial(octree_cli.crop, self.points, *self.box),
            "box": partial(self.tree.box, *map(namespace(self.points).asarray, self.box)),
            "locate": partial(self.tree.locate, self.points),
            "save": partial(self._write_anew, self.tree.save),
            "check": partial(octree_cli.load, self.file, check=True),
        }

    def _write_anew(self, write):
        """Replacing a file would make ext4 wait for the disk."""
        (path := self.file.with_stem("saved")).unlink(missing_ok=True)
        write(path)
        return self.tree

    def _savez(self, path):
        np.savez(path, **{name: to_host(a) for name, a in self.tree.large_arrays().items()})

    def peers(self, call):
        """Functions that prepare a peer's input, and return its run."""
        if call == "save":
            return {"np.savez": lambda: partial(self._write_anew, self._savez)}
        if call in ("crop", "box"):
            low, high = map(namespace(self.points).asarray, self.box)
            return {
                "mask": lambda: (
                    lambda: ((self.points >= low) & (self.points <= high)).all(axis=1).nonzero()
                )
            }
        return self._cpu_peers(call) if self.device == "cpu" else self._gpu_peers(call)

    def _cpu_peers(self, call):
        if search := SEARCHES.get(call):
            inputs = (
                search,
                self.points,
                self.queries if search.separate else self.points,
                self.radius,
            )
            return {
                n: partial(partial, run, *inputs) for n, run in search_cpu.peers(search).items()
            }
        if call.startswith("build") and installed("pykdtree"):
            from pykdtree.kdtree import KDTree

            return {"pykdtree": lambda: partial(KDTree, self.points)}
        if call in ("normals", "denoise", "distance", "thin") and installed("open3d"):
            return {
                "Open3D": lambda: jobs.open3d_jobs(self.points, self.queries, self.cell_size)[call]
            }
        return {}

    @cached_property
    def _jztree_runs(self):
        from search_gpu import jztree_runs

        return jztree_runs(SEARCHES, to_host(self.points), to_host(self.queries), self.radius)

    def _gpu_peers(self, call):
        if call in SEARCHES and installed("jztree"):
            return {"jztree": lambda: self._jztree_runs[call]}
        if call == "build" and installed("ocnn"):
            import ocnn_peer
            import torch

            depth = min(octree_cli.build(self.points, neighbours=False).depth, 15)  # its deepest
            unit = ocnn_peer.normalised(torch.from_dlpack(self.points))
            return {"ocnn": lambda: partial(ocnn_peer.build, unit, depth)}
        return {}


def best_time(run, device):
    """Of as many runs as fit in about a second, and at least two unless they are long."""
    run = finished(run) if device == "gpu" else run
    first = race({"": run}, runs=1, warm_up=False)[""]
    if first > 3:
        return first
    runs = int(np.clip((0.1 if device == "gpu" else 1) / first, 1, 30))
    return min(first, race({"": run}, runs, pick=min, warm_up=False)[""])


def peer_time(prepare, device, limit):
    """On the CPU it runs in a process that can be stopped: k-d trees go quadratic on piles."""
    if device == "gpu":
        try:
            return best_time(prepare(), device), False
        except RuntimeError:  # jztree's default buffers are too small for some clouds
            return None
    here, there = multiprocessing.Pipe()

    def run_peer():
        run = prepare()
        there.send(None)
        there.send(first := race({"": run}, runs=1, warm_up=False)[""])
        there.send(min(first, best_time(run, device)) if first < 0.5 else first)

    (process := multiprocessing.get_context("fork").Process(target=run_peer)).start()
    there.close()
    try:
        here.recv()
        return ((here.recv(), here.recv())[1], False) if here.poll(limit) else (limit, True)
    except EOFError:  # it crashed, or ran out of memory
        return None
    finally:
        process.kill()
        process.join()


def release(device):
    """An array that is cut from a large cached block would keep all of it."""
    if device == "gpu":
        import cupy

        cupy.get_default_memory_pool().free_all_blocks()


def size_of(result):
    if isinstance(result, octree_cli.Tree):
        result = tuple(result.large_arrays().values())
    return sum(map(size_of, result)) if isinstance(result, tuple) else getattr(result, "nbytes", 0)


def peak_and_result(run, device):
    """The bytes that a run takes at its peak, and those that it returns."""
    if device == "gpu":
        import cupy

        release(device)
        with cupy.cuda.using_allocator((pool := cupy.cuda.MemoryPool()).malloc):
            result = size_of(run())
        peak = pool.total_bytes()
        pool.free_all_blocks()
        return peak, result
    tracemalloc.start()
    try:
        result = size_of(run())
        return tracemalloc.get_traced_memory()[1], result
    finally:
        tracemalloc.stop()


def copy_time(size, xp, device):
    """Each byte of a copy moves twice."""
    block = min(size // 2, 1 << 30)
    source, target = xp.ones((2, block), np.uint8)
    return best_time(lambda: xp.copyto(target, source), device) * size / 2 / block


def measure(case, name, run, with_peers):
    peak, result = peak_and_result(run, case.device)
    seconds = best_time(run, case.device)
    moved = case.points.nbytes * (1 + (name in ("queries-k1", "distance"))) + result
    record = {
        "seconds": seconds,
        "peak": peak,
        "copy": copy_time(moved, namespace(case.points), case.device),
    }
    limit = max(PATIENCE * seconds, 1)
    peers = case.peers(name) if with_peers else {}
    times = {peer: peer_time(prepare, case.device, limit) for peer, prepare in peers.items()}
    times = [(*time, peer) for peer, time in times.items() if time]
    return record | dict(
        zip(("peer_seconds", "peer_stopped", "peer"), min(times, default=()), strict=False)
    )


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("device", choices=["cpu", "gpu"])
    parser.add_argument("clouds", nargs="*")
    parser.add_argument("--sizes", nargs="+", type=point_count(MAX_INDEX), default=SIZES)
    parser.add_argument("--calls", nargs="+")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--runs", type=int, default=2, help="of each process")
    return parser.parse_args()


def main():
    given = arguments(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        for cloud, points in awkward.clouds(given.clouds, given.sizes):
            case = Case(points, given.device, Path(folder))
            for name, run in case.calls().items():
                if name in (given.calls or [name]):
                    if name == "check":
                        case.tree.save(case.file)
                    record = {
                        "engine": given.device,
                        "cloud": cloud,
                        "points": len(points),
                        "call": name,
                    }
                    try:
                        record |= measure(case, name, run, not given.no_peers)
                    except TooLargeError as refusal:
                        record["refused"] = str(refusal)
                    print(json.dumps(record), flush=True)
            del case, run
            release(given.device)


if __name__ == "__main__":
    main()
