"""How calls and processes are timed, and how their times are written."""

import multiprocessing
import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.peers import is_installed
from octree_cli import OctreeError
from octree_cli.engines import choice

_RUNS, _MOST_RUNS = 3, 21
_ENOUGH, _LONG = 0.5, 3  # seconds in all: for more runs than `_RUNS`, and for fewer

# A child's peak memory counts its parent's, so a small process starts each one and reports on it.
_LAUNCHER = """
import os, signal, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ, file_actions=quiet)
signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
signal.alarm(int(sys.argv[1]))
_, status, used = os.wait4(child, 0)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024, status)
"""


class Time(NamedTuple):
    """Seconds on the clock, and of the CPU summed over all threads."""

    wall: float
    cpu: float

    def __str__(self):
        return f"{self.wall:.2f} s" if self.wall > 0.999 else f"{1e3 * self.wall:.3g} ms"


class Line(NamedTuple):
    """What is printed for a case, and our time if it has one."""

    cells: list[str]
    time: Time | None = None


class Call(NamedTuple):
    """Our call, which takes `device` as a keyword, and the same work by each `peers.Peer`."""

    ours: Callable
    peers: Sequence = ()


class NoResultError(OctreeError):
    """Another process ended without a result."""


class StoppedError(NoResultError):
    """It was stopped at the time limit."""


def free_gpu_memory(device):
    if device == "gpu":
        import cupy

        cupy.get_default_memory_pool().free_all_blocks()


def _once(work, wait):
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    wait()
    taken = Time(time.perf_counter() - wall, time.process_time() - cpu)
    del result  # freeing it is not timed
    return taken


def time_call(work, device, runs=None, is_warm=False):
    """The median of warm runs, each with a wait for the device."""
    run, times = partial(_once, work, choice.choose(device).wait), []
    if not is_warm:
        run()
    while len(times) < (runs or _MOST_RUNS):
        times.append(run())
        if not runs and sum(t.wall for t in times) > (_LONG if len(times) < _RUNS else _ENOUGH):
            break
    return Time(*map(statistics.median, zip(*times, strict=True)))


def apart(work):
    """`work()` in a silent child process, since peers crash or take hours on some clouds."""
    here, there = multiprocessing.Pipe()

    def child():
        for stream in 1, 2:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        try:
            there.send(work())
        except Exception as error:
            there.send(NoResultError(" ".join(repr(error).split())[:80]))

    (process := multiprocessing.get_context("fork").Process(target=child)).start()
    there.close()
    try:
        result = here.recv()
    except EOFError:
        process.join()
        result = (
            StoppedError("too slow")
            if process.exitcode == -signal.SIGALRM
            else NoResultError("a crash")
        )
    finally:
        process.kill()
        process.join()
    if isinstance(result, NoResultError):
        raise result
    return result


def _time_cpu_peer(peer, options):
    """It compiles nothing, so a long first run is as good as a warm one."""
    work = peer.prepare()
    signal.alarm(options.limit)
    first = _once(work, lambda: None)
    signal.alarm(0)
    return first if first.wall > _ENOUGH else time_call(work, "cpu", options.runs, is_warm=True)


def beside(name, theirs, ours, limit=None):
    """The cell of a peer, from its `Time` or its error."""
    if isinstance(theirs, StoppedError):
        return f"{name} over {limit} s (over {limit / ours.wall:.2f}x)"
    if isinstance(theirs, Exception):
        return f"{name} failed: {' '.join(str(theirs).split())[:80]}"
    return f"{name} {theirs} ({theirs.wall / ours.wall:.2f}x)"


def race_calls(call, device, options):
    ours = time_call(partial(call.ours, device=device), device, options.runs)
    cells = [f"octree {ours}"]
    for peer in call.peers:
        if options.peers and is_installed(peer.module):
            free_gpu_memory(device)
            try:
                if peer.in_process:
                    theirs = time_call(peer.prepare(), device, options.runs)
                else:
                    theirs = apart(partial(_time_cpu_peer, peer, options))
            except Exception as error:
                theirs = error
            cells.append(beside(peer.name, theirs, ours, options.limit))
    return Line(cells, ours)


def run_python(*arguments, folder):
    """Runs Python in a folder, with this checkout and these packages on its path."""
    path = os.pathsep.join(str(Path(p).absolute()) for p in [Path(__file__).parents[1], *sys.path])
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=folder,
        # An installed program has its bytecode, without which imports would be most of the time.
        env=os.environ | {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": ""},
        capture_output=True,
        text=True,
    )


def _run_process(command, folder, limit):
    """Its `Time` and its peak bytes. It may write in `out`, which is emptied first."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    (folder / "out").mkdir()
    done = run_python("-S", "-c", _LAUNCHER, limit, *command, folder=folder)
    wall, cpu, peak, status = map(float, done.stdout.split())
    if status:
        raise StoppedError("too slow") if 0 < limit <= wall else NoResultError(done.stderr.strip())
    return Time(wall, cpu), peak


def race_processes(ours, peers, folder, options):
    """Each command's best `Time` and peak bytes, or a peer's error, by name.

    The commands take turns, so that a machine whose speed drifts slows all of them alike. A peer
    that takes several times as long as we do runs only once.
    """
    best, running = {}, ours | peers
    for _ in range(options.runs or _RUNS):
        for name, command in list(running.items()):
            try:
                found = _run_process(command, folder, options.limit if name in peers else 0)
                best[name] = min(best.get(name, found), found)
                if name in peers and found[0].wall > _LONG * max(best[n][0].wall for n in ours):
                    del running[name]
            except NoResultError as error:
                if name in ours:
                    raise
                best.setdefault(name, (error, None))
                del running[name]
    return best
