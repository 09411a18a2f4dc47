"""Timing and printing for the benchmarks."""

import importlib.util
import statistics
import time


def installed(module):
    return importlib.util.find_spec(module) is not None


def race(contestants, runs=5, before=lambda: None):
    """Median seconds of each, after a warm-up. Runs alternate, so drift affects all alike."""
    times = {name: [] for name in contestants}
    for _ in range(1 + runs):
        for name, run in contestants.items():
            before()
            start = time.perf_counter()
            result = run()
            times[name].append(time.perf_counter() - start)
            del result  # freeing it is not timed
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def report(case, times, *remarks):
    """One line: our time, then each other time with its ratio to ours."""
    ours = times["octree"]
    others = [f"{n} {1e3 * t:.1f} ms ({t / ours:.2f}x)" for n, t in times.items() if n != "octree"]
    print(case, f"octree {1e3 * ours:.2f} ms", *others, *remarks, sep="\t", flush=True)
