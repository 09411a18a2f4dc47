"""`device="auto"` over the quicker engine, for calls with host arrays and for commands.

It runs both engines, whatever `--device` says, or the CPU alone where there is no GPU.
"""

from functools import partial

import octree_cli
from benchmarks import commands, jobs, search
from benchmarks.timing import Call, Line, race_processes, time_call
from octree_cli.engines.gpu.probe import gpu_is_usable

CLOUDS, SIZES = ["terrain"], ["100k", "1M"]
_ROUNDS = 2  # the engines take turns, and each counts with its best median
_JOBS = (
    "normals",
    "denoise",
    "thin",
    "thin-spacing",
    "cluster",
    "features",
    "distance",
    "change",
    "align",
    "mesh",
)
_COMMANDS = "build", "knn", "copc", "view", *_JOBS
_CALLS = {
    "build": lambda s: Call(partial(octree_cli.build, s.points, 10)),
    "build-default": lambda s: Call(partial(octree_cli.build, s.points)),
    **{name: partial(search.call, name) for name in ("k16", "lists")},
    **{name: jobs.CASES[name] for name in _JOBS},
}
CASES = [*_CALLS, *(f"command-{name}" for name in _COMMANDS)]


def measure(name, sample, options):
    engines = ["cpu", "gpu"] if gpu_is_usable() else ["cpu"]
    if name in _CALLS:
        ours, times = _CALLS[name](sample).ours, {}
        # A call is slowed by the one before it, so "auto" comes after each engine.
        for device in [*engines, "auto", *reversed(engines), "auto"] * _ROUNDS:
            time = time_call(partial(ours, device=device), engines[-1], options.runs)
            times[device] = min(time, times.get(device, time))
    else:
        line = partial(commands.our_command, name.removeprefix("command-"), sample)
        lines = {device: line(device) for device in [*engines, "auto"]}
        best = race_processes(lines, {}, sample.folder, options)
        times = {device: time for device, (time, _) in best.items()}
    ratio = times["auto"].wall / min(times[engine].wall for engine in engines)
    cells = [f"{device} {times[device]}" for device in ["auto", *engines]]
    return Line([*cells, f"auto over the quicker {ratio:.2f}"], times["auto"])
