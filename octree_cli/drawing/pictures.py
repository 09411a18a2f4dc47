"""Pictures as PNG, through matplotlib."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from octree_cli.drawing.raster import Raster
from octree_cli.drawing.scene import Scene
from octree_cli.drawing.wireframe import COLOURS, EDGES, Role, Wireframe
from octree_cli.runtime.arrays import Array, blockwise
from octree_cli.runtime.errors import DataError
from octree_cli.space.bounds import host_bounds, joined_bounds, require_points

try:
    from matplotlib.collections import LineCollection
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    from octree_cli.drawing.palettes import Palette, palette_for
except ImportError:
    raise DataError("a picture needs matplotlib; run: pip install matplotlib") from None

_DPI = 130
_PIXELS, _CLOSE_UP_PIXELS = (860, 1100), (600, 560)  # the most rows and columns
_MARGIN = 0.02
# This percent of the points at either end is left out, if it would widen the picture so many times.
_STRAYS, _STRAY_WIDTHS = 0.1, 5
_WIDTHS = {Role.PLAIN: 0.3, Role.NEIGHBOUR: 0.9, Role.CHOSEN: 1.8}
_UNITS = {"metre": "m", "foot": "ft", "US survey foot": "ft"}


def draw_scene(
    file: BinaryIO,
    scene: Scene,
    wireframe: Wireframe | None,
    camera: NDArray[np.float64],
    title: str,
    colour_range: tuple[float, float] | None,
) -> None:
    """The whole cloud, and beside it a close-up of any node that is picked out."""
    is_drawn = np.isfinite(scene.points[:, 0] + scene.points[:, 1] + scene.points[:, 2])
    require_points(int(is_drawn.sum()), len(is_drawn))
    values = scene.values if is_drawn.all() else scene.values[is_drawn]
    palette = palette_for(scene.field, values, colour_range)
    figure = Figure(figsize=(1, 1), dpi=_DPI)
    axes = _draw_panel(figure, 0, _PIXELS, scene, palette, wireframe, camera, title)
    if wireframe and (is_picked := wireframe.roles != Role.PLAIN).any():
        picked = Wireframe(*(array[is_picked] for array in wireframe))
        low, high = picked.corners.min(axis=(0, 1)), picked.corners.max(axis=(0, 1))
        near = scene.part(
            np.flatnonzero(((scene.points >= low) & (scene.points <= high)).all(axis=1))
        )
        (node,) = picked.nodes[picked.roles == Role.CHOSEN]
        left, title = axes.get_position().x1 + 0.2, f"node {node} and its neighbours"
        axes = _draw_panel(figure, left, _CLOSE_UP_PIXELS, near, palette, picked, camera, title)
    palette.explain(axes)
    _save(figure, file)


def _draw_panel(
    figure: Figure,
    left: float,
    most_pixels: tuple[int, int],
    scene: Scene,
    palette: Palette,
    wireframe: Wireframe | None,
    camera: NDArray[np.float64],
    title: str,
) -> Any:
    """From `left` inches on, with a pixel of the raster for each of the picture."""
    corners = np.zeros((0, 3)) if wireframe is None else wireframe.corners.reshape(-1, 3)
    projection = _Projection.fitting(scene.points, corners, camera, most_pixels)
    raster = Raster.of(projection.of(scene.points), scene.faces, projection.shape)
    image, is_drawn = np.ones((*projection.shape, 3)), raster.nearness > -np.inf
    colours = palette.colours(scene.values[raster.corners[is_drawn]], raster.weights[is_drawn])
    image[is_drawn] = colours * raster.light[is_drawn, None]

    rows, columns = projection.shape
    axes = figure.add_axes((left, -(rows // 2) / _DPI, columns / _DPI, rows / _DPI))
    axes.imshow(image.clip(0, 1), extent=(0, columns, rows, 0), interpolation="nearest")
    if wireframe:
        boxes = projection.of(corners).reshape(-1, 8, 3)[..., :2]
        for role in Role:
            _draw_edges(axes, boxes[wireframe.roles == role], role)
    if scene.unit is not None:
        _draw_scale_bar(axes, projection, _UNITS.get(scene.unit, scene.unit))
    axes.set_axis_off()
    axes.set_title(title, parse_math=False, fontsize=11)
    return axes


class _Projection(NamedTuple):
    origin: NDArray[np.float64]  # a position near the points
    camera: NDArray[np.float64]  # whose columns point right, down and at the viewer
    corner: NDArray[np.float64]  # the top left one, as the camera sees it
    scale: float  # pixels for each unit of length
    shape: tuple[int, int]

    @classmethod
    def fitting(
        cls, points: Array, corners: Array, camera: Array, most: tuple[int, int]
    ) -> _Projection:
        """It shows the corners, and all points but far strays."""
        some = np.vstack([points[:: len(points) // 10_000 + 1], corners])
        some = some[np.isfinite(some).all(axis=1)]
        origin = np.median(some, axis=0) if len(some) else np.array(host_bounds(points).low)
        plain = cls(origin, camera * (1, -1, 1), np.zeros(3), 1.0, most)
        low, high, _ = joined_bounds([host_bounds(plain.of(own)) for own in (points, corners)])
        box = np.array([low, high])
        if len(some) and not len(corners):
            core = np.percentile(plain.of(some), [_STRAYS, 100 - _STRAYS], axis=0)
            if (
                0
                < _STRAY_WIDTHS * (width := np.ptp(core, axis=0).max())
                < np.ptp(box, axis=0).max()
            ):
                box = box.clip(core[0] - width / 4, core[1] + width / 4)
        sizes = np.ptp(box, axis=0)[1::-1]
        sizes = np.maximum(sizes, sizes.max() / 5 or 1) + 2 * _MARGIN * sizes.max()
        scale = float((most / sizes).min())
        rows, columns = np.ceil(sizes * scale).astype(int).tolist()
        corner = box.mean(axis=0) - np.array([columns, rows, 0]) / (2 * scale)
        return plain._replace(corner=corner, scale=scale, shape=(rows, columns))

    def of(self, points: Array) -> Array:
        def seen(own: Array) -> Array:
            with np.errstate(invalid="ignore", over="ignore"):
                return (((own - self.origin) @ self.camera - self.corner) * self.scale).astype(
                    np.float32
                )

        return blockwise(seen, points)


def _draw_edges(axes: Any, corners: Array, role: Role) -> None:
    colour = (*np.divide(COLOURS[role], 255), 0.4 if role == Role.PLAIN else 1)
    # One path with gaps is drawn many times as fast as a path for each edge.
    edges = corners[:, EDGES].reshape(-1, 2, 2)
    path = np.pad(edges, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 2)
    pieces = np.split(path, range(3000, len(path), 3000))
    axes.add_collection(LineCollection(pieces, colors=[colour], linewidths=_WIDTHS[role]), False)


def _draw_scale_bar(axes: Any, projection: _Projection, unit: str) -> None:
    """Below the picture, and of a round length."""
    rows, columns = projection.shape
    longest = columns / 4 / projection.scale
    power = 10.0 ** math.floor(math.log10(longest))
    length = max(digit * power for digit in (1, 2, 5) if digit == 1 or digit * power <= longest)
    ends, height = (20, 20 + length * projection.scale), rows + 14
    axes.plot(ends, (height, height), "k|-", clip_on=False, scalex=False, scaley=False)
    axes.text(ends[1] + 12, height, f"{length:g} {unit}", va="center", parse_math=False)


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
        figure.savefig(file, format="png", dpi=_DPI, bbox_inches="tight")
