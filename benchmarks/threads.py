"""Calls on all cores beside the same on one core, each in a process with that CPU affinity.

It runs on the CPU, whatever `--device` says.
"""

import os
import pickle
from functools import partial
from pathlib import Path

from benchmarks import jobs, search
from benchmarks.timing import Line, NoResultError, Time, beside, run_python, time_call

CLOUDS, SIZES = ["scan"], ["5M"]
CASES = {
    "normals": jobs.normals,
    "denoise": jobs.denoise,
    "k16": partial(search.call, "k16"),
    "features": jobs.features,
}
# The affinity comes first, since thread pools take their size when they are imported.
_CHILD = (
    "import os; os.sched_setaffinity(0, {cores}); "
    "from benchmarks.threads import report; report({name!r}, {runs})"
)
_SAMPLE = "sample.pickle"


def report(name, runs):
    """Prints the `Time` of a case on the sample in the current folder."""
    ours = CASES[name](pickle.loads(Path(_SAMPLE).read_bytes())).ours
    print(*time_call(partial(ours, device="cpu"), "cpu", runs))


def measure(name, sample, options):
    def time_on(cores):
        code = _CHILD.format(cores=cores, name=name, runs=options.runs)
        if (done := run_python("-c", code, folder=sample.folder)).returncode:
            raise NoResultError(done.stderr.strip().rpartition("\n")[2] or "a crash")
        return Time(*map(float, done.stdout.split()))

    (sample.folder / _SAMPLE).write_bytes(pickle.dumps(sample))
    cores = sorted(os.sched_getaffinity(0))
    on_all, on_one = time_on(cores), time_on(cores[:1])
    busy = f"{on_all.cpu / on_all.wall:.1f} of {len(cores)} cores busy"
    return Line([f"all cores {on_all}", beside("one core", on_one, on_all), busy], on_all)
