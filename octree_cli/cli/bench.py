"""`octree bench`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from octree_cli.cli import files, options, output
from octree_cli.runtime.errors import DataError, DeviceError, OctreeError, naming
from octree_cli.runtime.limits import MAX_INDEX

if TYPE_CHECKING:
    from octree_cli.runtime.arrays import Array
    from octree_cli.tree.options import Options

_DEFAULT_SIZES = (1_000_000, 10_000_000)
_PLOT_SIZES = (10_000, 100_000, *_DEFAULT_SIZES)
_ENGINES = ("gpu", "cpu")
_APART = {
    "build": "whole build",
    "to_device": "copy to GPU",
    "from_device": "copy from GPU",
    "first_build": "first build",
    "start_up": "start-up",
}


@click.command(epilog="Example: octree bench -n 100k -n 5M -d 12")
@click.argument("cloud", required=False, type=files.PATH)
@click.option(
    "-n",
    "sizes",
    type=options.point_count(MAX_INDEX),
    multiple=True,
    metavar="POINTS",
    help="Points to time, such as 500k or 2M; of a CLOUD, a random sample. May be repeated. "
    "By default 1M and 10M, or the whole CLOUD.",
)
@click.option(
    "-d",
    "--depth",
    type=int,
    default=10,
    show_default=True,
    metavar="DEPTH",
    help="Levels below the root.",
)
@click.option(
    "--plot",
    is_flag=False,
    flag_value="bench.png",
    metavar="[PNG]",
    help="Draw time against size, to bench.png unless named. Adds smaller default sizes.",
)
@options.columns
@options.as_json
def bench(
    cloud: str | None,
    sizes: tuple[int, ...],
    depth: int,
    plot: str | None,
    columns: str | None,
    as_json: bool,
) -> None:
    """Time the GPU engine against the CPU engine.

    Without a CLOUD, it times a generated scan.
    """
    from octree_cli.tree.options import Options

    settings = Options(depth)
    name, clouds = cloud or "generated scan", _clouds(cloud, sizes, columns, plot is not None)
    if plot is None:
        _time(name, clouds, settings, as_json)
        return
    if not plot.lower().endswith(".png"):
        raise click.UsageError(f"{plot}: --plot writes a .png file; put CLOUD before it")
    files.refuse_to_overwrite([plot], [cloud] if cloud else [])
    from octree_cli.drawing.pictures import draw_times
    from octree_cli.runtime.output import replacing

    with replacing(plot) as file:
        times = _time(name, clouds, settings, as_json)
        draw_times(file, f"{output.printable(name)}, depth {depth}", times)
    output.note(f"drew {plot}")


def _time(
    name: str, clouds: Iterator[Array], settings: Options, as_json: bool
) -> dict[str, list[tuple[int, float]]]:
    """Prints each cloud's times. Returns the points and the build's time, by hardware."""
    from dataclasses import asdict

    from octree_cli.bench.timing import identical, start_engine, time_engine

    started, no_gpu = {}, None
    try:
        started["gpu"] = start_engine("gpu")
    except DeviceError as reason:
        no_gpu = str(reason)
    started["cpu"] = start_engine("cpu")

    builds: dict[str, list[tuple[int, float]]] = {}
    for index, points in enumerate(clouds):
        timings, trees = dict.fromkeys(_ENGINES), []
        for device, (engine, start_up) in started.items():
            with naming(name):
                timing, tree = time_engine(engine, points, settings)
            timings[device] = {
                "hardware": engine.hardware(),
                **asdict(timing),
                "start_up": start_up,
            }
            builds.setdefault(engine.hardware(), []).append((len(points), timing.build))
            trees.append(tree)
        summary = {"cloud": name, **tree.summary(), "no_gpu": no_gpu}
        summary["identical"] = None if no_gpu else identical(*trees)
        del tree, trees
        if as_json:
            output.json_line(summary | timings)
        else:
            print(end="\n" * bool(index))
            _show(summary, timings)
        if summary["identical"] is False:
            raise OctreeError(f"{name}: the engines gave different arrays; please report this")
    return builds


def _clouds(
    cloud: str | None, sizes: tuple[int, ...], columns: str | None, for_plot: bool
) -> Iterator[Array]:
    import numpy as np

    from octree_cli.api.cloud import read_points
    from octree_cli.bench import synthetic
    from octree_cli.runtime import memory

    if cloud is None:
        for size in sizes or (_PLOT_SIZES if for_plot else _DEFAULT_SIZES):
            memory.require(size * synthetic.PEAK_BYTES_PER_POINT, f"making {size:,} points")
            yield synthetic.cloud("scan", size)
        return
    points = read_points(cloud, columns)
    if max(sizes, default=0) > len(points):
        raise DataError(f"{cloud}: has {len(points):,} points, fewer than -n {max(sizes)}")
    smaller = [size for size in (1000, *_PLOT_SIZES) if size < len(points) and for_plot]
    for size in sizes or smaller:
        yield points[np.sort(np.random.default_rng(0).choice(len(points), size, replace=False))]
    if not sizes:
        yield points


def _show(summary: dict[str, Any], timings: dict[str, Any]) -> None:
    gpu, cpu = timings["gpu"], timings["cpu"]
    shown = {name: summary[name] for name in ("cloud", "points", "depth", "nodes")}
    shown["gpu"] = gpu["hardware"] if gpu else f"not timed: {summary['no_gpu']}"
    shown["cpu"] = cpu["hardware"]
    output.fields(shown | ({"identical": summary["identical"]} if gpu else {}))
    print()

    def by_label(timing: dict[str, Any]) -> dict[str, float]:
        apart = {label: timing[key] for key, label in _APART.items() if timing[key] is not None}
        return {label: round(time, 3) for label, time in (timing["stages"] | apart).items()}

    on_cpu = by_label(cpu)
    if not gpu:
        output.table(("stage", "cpu_ms"), on_cpu.items())
        return
    rows = [
        (
            label,
            time,
            on_cpu.get(label),
            round(on_cpu[label] / time, 1) if label in on_cpu else None,
        )
        for label, time in by_label(gpu).items()
    ]
    output.table(("stage", "gpu_ms", "cpu_ms", "speed_up"), rows)
