"""Pictures as PNG, through matplotlib."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from octree_cli.drawing.wireframe import COLOURS, EDGES, Role, Wireframe
from octree_cli.runtime.errors import DataError
from octree_cli.tree.arrays import Tree
from octree_cli.tree.region import places_in_box

try:
    from matplotlib.collections import LineCollection
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter
except ImportError:
    raise DataError("a picture needs matplotlib; run: pip install matplotlib") from None

_MOST_POINTS = 150_000
_WIDTHS = {Role.PLAIN: 0.3, Role.NEIGHBOUR: 0.9, Role.CHOSEN: 1.8}


def _camera(azimuth: float, elevation: float) -> NDArray[np.float64]:
    """Its columns point right, up and at the viewer."""
    turn, tilt = np.radians([azimuth, elevation])
    viewer = np.array([np.cos(turn) * np.cos(tilt), np.sin(turn) * np.cos(tilt), np.sin(tilt)])
    right = np.array([-np.sin(turn), np.cos(turn), 0])
    return np.column_stack([right, np.cross(viewer, right), viewer])


_CAMERA = _camera(azimuth=-62, elevation=28)


def draw_tree(file: BinaryIO, tree: Tree, wireframe: Wireframe, title: str) -> None:
    """The whole cloud, and beside it a close-up of any node that is picked out."""
    picked = Wireframe(*(array[wireframe.roles != Role.PLAIN] for array in wireframe))
    figure = Figure(figsize=(12, 6.5) if len(picked.nodes) else (9, 7), layout="constrained")
    if not len(picked.nodes):
        _draw_scene(figure.subplots(), tree, tree.points, wireframe, title)
    else:
        whole, close = figure.subplots(1, 2, width_ratios=(2, 1))
        _draw_scene(whole, tree, tree.points, wireframe, title)
        box = np.array([picked.corners.min(axis=(0, 1)), picked.corners.max(axis=(0, 1))])
        (node,) = picked.nodes[picked.roles == Role.CHOSEN]
        near = tree.points[places_in_box(tree, box)]
        _draw_scene(close, tree, near, picked, f"node {node} and its neighbours")
    _save(figure, file)


def _draw_scene(axes: Any, tree: Tree, points: Any, wireframe: Wireframe, title: str) -> None:
    def projected(positions: Any) -> Any:
        return (positions - tree.origin) / tree.size @ _CAMERA

    # Even steps through Morton order would make patterns.
    sample = np.random.default_rng(0).choice(len(points), min(len(points), _MOST_POINTS), False)
    points = points[np.sort(sample)]
    seen = projected(points)
    from_behind = np.argsort(seen[:, 2])
    heights = points[from_behind, 2]
    low, high = np.percentile(heights, [1, 99]) if len(points) else (0, 1)
    size = np.clip(60_000 / max(len(points), 1), 0.6, 9)
    axes.scatter(*seen[from_behind, :2].T, size, heights, vmin=low, vmax=high, linewidths=0)

    for role in Role:
        corners = projected(wireframe.corners[wireframe.roles == role])[..., :2]
        colour = (*np.divide(COLOURS[role], 255), 0.4 if role == Role.PLAIN else 1)
        # One path with gaps is drawn many times as fast as a path for each edge.
        edges = corners[:, EDGES].reshape(-1, 2, 2)
        path = np.pad(edges, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 2)
        pieces = np.split(path, range(3000, len(path), 3000))
        axes.add_collection(LineCollection(pieces, colors=[colour], linewidths=_WIDTHS[role]))
    axes.margins(0.02)
    axes.autoscale_view()
    axes.set_aspect("equal")
    axes.set_axis_off()
    axes.set_title(title, parse_math=False, fontsize=11)


def draw_times(
    file: BinaryIO, title: str, times: Mapping[str, Sequence[tuple[int, float]]]
) -> None:
    """A line for each name, through pairs of points and milliseconds."""
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    for name, pairs in times.items():
        axes.loglog(*zip(*sorted(pairs), strict=True), marker="o", label=name)
    axes.set(xlabel="points", ylabel="build (ms)")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set_title(title, parse_math=False)
    axes.grid(which="both", alpha=0.25)
    axes.legend()
    _save(figure, file)


def _save(figure: Figure, file: BinaryIO) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a file's name may have letters the font lacks
        figure.savefig(file, format="png", dpi=130, bbox_inches="tight")
