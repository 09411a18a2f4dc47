"""What a picture shows, and from where."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.crs import system_facts
from octree_cli.cloud.mesh import Mesh, colours_of
from octree_cli.cloud.metric import Geographic, metric_for
from octree_cli.cloud.names import COLOURS
from octree_cli.engines.transfer import as_array, to_host
from octree_cli.runtime.checks import refusal
from octree_cli.runtime.errors import DataError
from octree_cli.tree.arrays import Tree
from octree_cli.tree.fields import restored

RGB = "rgb"
# Azimuth, anticlockwise from the x axis, and elevation.
_VIEWPOINTS = {None: (-62, 28), "top": (-90, 90), "front": (-90, 0), "side": (0, 0)}


def camera(viewpoint: Any) -> NDArray[np.float64]:
    """Its columns point right, up and at the viewer."""
    angles = viewpoint
    if viewpoint is None or isinstance(viewpoint, str):
        angles = _VIEWPOINTS.get(viewpoint) or str(viewpoint).split(",")
    try:
        turn, tilt = (math.radians(float(angle)) for angle in angles)
        viewer = math.cos(turn) * math.cos(tilt), math.sin(turn) * math.cos(tilt), math.sin(tilt)
        if math.isnan(turn + tilt):
            raise ValueError
    except TypeError, ValueError:
        expected = "top, front, side, or an azimuth and an elevation in degrees"
        raise refusal("viewpoint", expected, repr(viewpoint)) from None
    right = -math.sin(turn), math.cos(turn), 0
    return np.column_stack([right, np.cross(viewer, right), viewer])


def colour_range(given: Any) -> tuple[float, float] | None:
    """The checked ends of a colour bar."""
    if given is None:
        return None
    try:
        low, high = map(float, given)
        if not 0 < high - low < math.inf:
            raise ValueError
    except TypeError, ValueError:
        raise refusal("range", "two finite numbers, the lower first", repr(given)) from None
    return low, high


class Scene(NamedTuple):
    points: NDArray[Any]
    faces: NDArray[Any] | None
    field: str  # the name of what gives the colours
    values: NDArray[Any]  # one for each point, or three bytes for RGB
    unit: str | None  # of lengths; None if the axes differ in theirs

    @classmethod
    def of(cls, shown: Any, faces: Any, colour: Any, in_lengths: bool) -> Scene:
        """`colour` is a field's name, RGB, a value for each point, or None for the height."""
        cloud = _as_cloud(shown, colour)
        faces = to_host(shown.faces) if isinstance(shown, Mesh) else faces
        points, metric = cloud.measured_points(), metric_for(cloud.system, cloud.points)
        unit = None if metric else system_facts(cloud.system)["units"] or ""
        if metric and in_lengths:
            rotation = metric.rotation_to_level(points)
            points = metric.cartesian(points) @ (np.eye(3) if rotation is None else rotation.T)
            unit = (
                "metre" if isinstance(metric, Geographic) else system_facts(cloud.system)["units"]
            )
        return cls(points, faces, *_colouring(cloud, shown, colour), unit)

    def part(self, rows: NDArray[np.intp]) -> Scene:
        return self._replace(points=self.points[rows], faces=None, values=self.values[rows])


def _as_cloud(shown: Any, colour: Any) -> Cloud:
    if isinstance(shown, Tree):
        if isinstance(colour, str) and shown.fields:
            return restored(shown, to_host(shown.points[:]), lambda values: to_host(values[:]))
        return Cloud(shown.points[:], crs=shown.system)
    if isinstance(shown, Mesh):
        colours = {} if shown.colours is None else dict(zip(COLOURS, shown.colours.T, strict=True))
        return Cloud(shown.vertices, colours, shown.system)
    return shown if isinstance(shown, Cloud) else Cloud(shown)


def _colouring(cloud: Cloud, shown: Any, colour: Any) -> tuple[str, NDArray[Any]]:
    if colour is None or isinstance(colour, str):
        if colour != RGB or RGB in cloud.fields:
            return (name := cloud.name_for(colour or "z")), cloud.field(name)
        if (colours := colours_of(cloud, slice(None))) is None:
            raise DataError("the points have no colours")
        return RGB, colours
    values, rows = (
        to_host(as_array(colour)),
        shown.input_rows if isinstance(shown, Tree) else len(cloud),
    )
    if values.shape != (rows,):
        raise DataError(f"the colour must have {rows:,} values, not shape {values.shape}")
    return "", values[to_host(shown.point_index[:])] if isinstance(shown, Tree) else values
