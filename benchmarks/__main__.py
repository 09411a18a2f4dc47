"""Times `octree` beside each peer that is installed, and prints a line for each case.

A call is given by the median of its warm runs, and a process by its best run. A ratio in brackets
is the peer's figure over ours, so above 1 we lead. With several sizes, "growth" is the time for
ten times the points, over the time at the size before.
"""

import argparse
import math
import tempfile
import textwrap
from pathlib import Path

from benchmarks import accuracy, auto, build, commands, jobs, search, threads
from benchmarks.sample import SHAPES, Sample
from benchmarks.timing import Line, free_gpu_memory
from octree_cli import OctreeError
from octree_cli.cli.options import point_count
from octree_cli.engines import choice
from octree_cli.runtime.limits import MAX_INDEX

SUITES = {
    "build": build,
    "search": search,
    "jobs": jobs,
    "commands": commands,
    "auto": auto,
    "threads": threads,
    "accuracy": accuracy,
}


def listing():
    def wrapped(title, text):
        first = f"  {title:<10}"
        return textwrap.fill(
            text, 80, initial_indent=first, subsequent_indent=" " * 12, break_on_hyphens=False
        )

    lines = ["suites:"]
    for name, suite in SUITES.items():
        lines += [
            wrapped(name, suite.__doc__.splitlines()[0]),
            wrapped("", "Cases: " + " ".join(suite.CASES)),
            wrapped("", f"Default: {' '.join(suite.CLOUDS)} at {' '.join(suite.SIZES)}"),
        ]
    return "\n".join([*lines, "", "shapes:", wrapped("", " ".join(SHAPES))])


def parse(arguments):
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=listing(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suite", choices=SUITES, metavar="SUITE")
    add("--device", choices=["cpu", "gpu"], default="cpu", help="our engine (default: cpu)")
    add("--clouds", nargs="+", metavar="SHAPE|FILE", help="a file is used whole")
    add("--sizes", nargs="+", metavar="N", help="points of each shape, such as 100k or 10M")
    add("--only", nargs="+", metavar="CASE", help="the cases to run (default: all)")
    add("--no-peers", dest="peers", action="store_false", help="run only octree")
    add("--runs", type=int, metavar="N", help="timed runs (default: 3, and more of a quick call)")
    add("--limit", type=int, default=30, metavar="S", help="stop a CPU peer after S seconds (30)")
    options = parser.parse_args(arguments)

    suite = SUITES[options.suite]
    options.clouds, options.only = options.clouds or suite.CLOUDS, options.only or list(suite.CASES)
    if unknown := [name for name in options.only if name not in suite.CASES]:
        parser.error(f"no case {unknown[0]}; there are: {' '.join(suite.CASES)}")
    if unknown := [name for name in options.clouds if not (name in SHAPES or Path(name).exists())]:
        parser.error(f"{unknown[0]} is neither a shape nor a file")
    if options.limit < 1 or (options.runs is not None and options.runs < 1):
        parser.error("--runs and --limit must be at least 1")
    try:
        options.sizes = sorted(set(map(point_count(MAX_INDEX), options.sizes or suite.SIZES)))
        options.engine = choice.choose("cpu" if suite in (auto, threads) else options.device)
    except Exception as error:
        parser.error(str(error))
    return options


def growth(smaller, larger):
    """From two pairs of a number of points and a `Time`."""
    (few, quick), (many, slow) = smaller, larger
    power = 1 / math.log10(many / few)
    wall, cpu = ((after / before) ** power for before, after in zip(quick, slow, strict=True))
    return f"growth {wall:.1f} (CPU time {cpu:.1f})"


def run_cases(sample, options, earlier):
    """`earlier` has each case's number of points and time at the size before, and is updated."""
    for name in options.only:
        try:
            line = SUITES[options.suite].measure(name, sample, options)
        except OctreeError as error:
            line = Line([f"refused: {str(error).splitlines()[0]}"])
        free_gpu_memory(sample.device)
        if line is None:
            continue
        if line.time:
            now = len(sample.points), line.time
            if name in earlier:
                line.cells.append(growth(earlier[name], now))
            earlier[name] = now
        print(f"{sample.name} {len(sample.points):,}", name, *line.cells, sep="\t", flush=True)


def main(arguments=None):
    options = parse(arguments)
    print(options.engine.hardware(), flush=True)
    for cloud in options.clouds:
        earlier = {}
        for size in options.sizes if cloud in SHAPES else options.sizes[-1:]:
            with tempfile.TemporaryDirectory() as folder:
                run_cases(Sample(cloud, size, options.engine.name, Path(folder)), options, earlier)


if __name__ == "__main__":
    main()
