"""Times the engines on one cloud."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from octree_cli.engines import choice
from octree_cli.engines.base import Engine, bounds_then_sort
from octree_cli.engines.transfer import host_blocks
from octree_cli.runtime.arrays import Array
from octree_cli.tree.arrays import Tree
from octree_cli.tree.builder import build_on
from octree_cli.tree.options import Options

_FEWEST_RUNS, _MOST_RUNS, _ENOUGH_SECONDS = 3, 21, 1.0
_STAGE_OF_METHOD = {
    "bounds": "bounds",
    "sort_by_key": "keys and sort",
    "gathering": "gather points",
    "count_splits": "count nodes",
    "emit_nodes": "node arrays",
    "link": "neighbours",
}


@dataclass
class Timing:
    """Milliseconds. Each stage ends in a wait, so the stages add up to more than `build`."""

    stages: dict[str, float]
    build: float
    first_build: float  # which compiles or loads kernels, and takes memory from the system
    to_device: float | None
    from_device: float | None


class _StageTimer:
    """Stands in for an engine, and times the stages of a build by the methods that it calls."""

    sort_in_bounds = bounds_then_sort

    def __init__(self, engine: Engine) -> None:
        self._engine, self._starts = engine, dict[str, float]()

    def __getattr__(self, name: str) -> Any:
        if name in _STAGE_OF_METHOD:
            self._engine.wait()
            self._starts[_STAGE_OF_METHOD[name]] = time.perf_counter()
        return getattr(self._engine, name)

    def finish(self) -> dict[str, float]:
        """The milliseconds of each stage."""
        self._engine.wait()
        times = np.diff([*self._starts.values(), time.perf_counter()])
        return dict(zip(self._starts, 1e3 * times, strict=True))


def timed[Result](work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    return work(), 1e3 * (time.perf_counter() - start)


def median_time(work: Callable[[], Any]) -> float:
    return statistics.median(_repeat(lambda: timed(work)[1]))


def start_engine(name: str) -> tuple[Engine, float]:
    """An engine, and the time to import its library and reach its device."""
    return timed(partial(choice.choose, name))


def time_engine(engine: Engine, points: Array, options: Options) -> tuple[Timing, Tree]:
    adopted = engine.adopt(points)

    def build() -> Tree:
        tree = build_on(engine, adopted, options)
        engine.wait()
        return tree

    def build_by_stage() -> dict[str, float]:
        timer = _StageTimer(engine)
        build_on(cast(Engine, timer), adopted, options)
        return timer.finish()

    first_build = timed(build)[1]
    whole = median_time(build)
    runs = _repeat(build_by_stage)
    stages = {stage: float(statistics.median(run[stage] for run in runs)) for stage in runs[0]}

    tree, is_remote = build(), engine.name == "gpu"
    to_device = median_time(partial(engine.adopt, points)) if is_remote else None
    from_device = median_time(tree.to_host) if is_remote else None
    return Timing(stages, whole, first_build, to_device, from_device), tree


def identical(one: Tree, other: Tree) -> bool:
    if (one.cube, one.level_offsets.tolist()) != (other.cube, other.level_offsets.tolist()):
        return False
    arrays = zip(one.large_arrays().values(), other.large_arrays().values(), strict=True)
    return all(
        (left.shape, left.dtype) == (right.shape, right.dtype)
        and all(map(np.array_equal, host_blocks(left), host_blocks(right), strict=True))
        for left, right in arrays
    )


def _repeat[Result](run: Callable[[], Result]) -> list[Result]:
    deadline = time.perf_counter() + _ENOUGH_SECONDS
    results = [run() for _ in range(_FEWEST_RUNS)]
    while len(results) < _MOST_RUNS and time.perf_counter() < deadline:
        results.append(run())
    return results
