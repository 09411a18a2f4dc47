"""Timing and printing for the benchmarks."""

import importlib.util
import os
import statistics
import subprocess
import sys
import time

AS_THE_COMMAND = "from octree_cli.cli.main import trim_start_up; trim_start_up()"


def installed(module):
    return importlib.util.find_spec(module) is not None


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)


def finished(work):
    """`work`, and a wait for the GPU."""
    import cupy

    return lambda: (work(), cupy.cuda.Device().synchronize())


def race(contestants, runs=5, before=lambda: None, pick=statistics.median, warm_up=True):
    """Seconds of each, picked from runs that follow each other, after any to warm up."""
    times = {name: [] for name in contestants}
    for name, run in contestants.items():
        for _ in range(warm_up + runs):
            before()
            start = time.perf_counter()
            result = run()
            times[name].append(time.perf_counter() - start)
            del result  # freeing it is not timed
    return {name: pick(seconds[-runs:]) for name, seconds in times.items()}


def report(case, times, *remarks):
    """One line: our time, then each other time with its ratio to ours."""
    ours = times["octree"]
    others = [f"{n} {1e3 * t:.2f} ms ({t / ours:.2f}x)" for n, t in times.items() if n != "octree"]
    print(case, f"octree {1e3 * ours:.2f} ms", *others, *remarks, sep="\t", flush=True)
