"""True lengths for coordinates that are not all in one unit of length.

Searches and jobs work on `Metric.cartesian` of the points, and their outputs keep the stored ones.
"""

import logging
import math
import re
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud import geokeys
from octree_cli.cloud.crs import ReferenceSystem
from octree_cli.cloud.fields import Points
from octree_cli.runtime import parallel

log = logging.getLogger(__name__)

_WGS_84 = 6378137.0, 6356752.314245179
_SAMPLES = 999
_BOX_MARGIN = 1e-6  # metres, for the rounding of sines and cosines


@dataclass(frozen=True)
class Metric:
    """The conversion for heights in another unit than x and y, to the horizontal unit."""

    height_unit: float

    def cartesian(self, points: Points) -> Points:
        return points * np.array([1, 1, self.height_unit], points.dtype)

    def stored(self, cartesian: Points, near: Points) -> Points:
        """The inverse of `cartesian`. `near` has a stored point close to each."""
        return cartesian / np.array([1, 1, self.height_unit], cartesian.dtype)

    def rotation_to_level(self, points: Points) -> NDArray[np.float64] | None:
        """If Cartesian z is not up at these points, the rotation that makes it so."""
        return None

    def local_directions(self, directions: Points, points: Points) -> Points:
        """Cartesian directions as east, north and up at each stored point."""
        return directions

    def box_around(self, low: NDArray[np.float64], high: NDArray[np.float64]) -> Points:
        """The corners of a Cartesian box that holds a stored one."""
        return self.cartesian(np.array([low, high]))


@dataclass(frozen=True)
class Geographic(Metric):
    """The conversion of longitude, latitude and height to geocentric coordinates in metres."""

    angle_unit: float  # in radians
    semi_axes: tuple[float, float]

    def cartesian(self, points: Points) -> Points:
        result = np.empty(points.shape)
        major, minor = self.semi_axes

        def convert(block: slice) -> None:
            with np.errstate(invalid="ignore", over="ignore"):
                longitude, latitude, height = self._in_radians_and_metres(points[block])
                cosine, sine = np.cos(latitude), np.sin(latitude)
                prime_vertical = major**2 / np.sqrt((major * cosine) ** 2 + (minor * sine) ** 2)
                from_axis = (prime_vertical + height) * cosine
                result[block, 0] = from_axis * np.cos(longitude)
                result[block, 1] = from_axis * np.sin(longitude)
                result[block, 2] = (prime_vertical * (minor / major) ** 2 + height) * sine

        parallel.each(convert, parallel.blocks(len(points)))
        return result

    def stored(self, cartesian: Points, near: Points) -> Points:
        import pyproj

        operation = "+proj=cart +a={!r} +b={!r}".format(*self.semi_axes)
        x, y, z = cartesian.T
        longitude, latitude, height = pyproj.Transformer.from_pipeline(operation).transform(
            x, y, z, radians=True, direction="INVERSE"
        )
        # Longitudes may run from 0 to 360.
        turns = np.rint((near[:, 0] * self.angle_unit - longitude) / math.tau)
        geodetic = np.column_stack([longitude + turns * math.tau, latitude, height])
        return np.asarray(geodetic / self._units)

    def rotation_to_level(self, points: Points) -> NDArray[np.float64]:
        """The rotation to east, north and up at the points' median.

        That is rounded to whole degrees, so that the tiles of a survey mostly get the same
        rotation.
        """
        middle = np.quantile(_sample(points), 0.5, axis=0, method="lower", keepdims=True)
        return self._local_axes(np.rint(middle)).reshape(3, 3)

    def local_directions(self, directions: Points, points: Points) -> Points:
        def turn(block: slice) -> Any:
            return np.einsum("nij,nj->ni", self._local_axes(points[block]), directions[block])

        turned = parallel.each(turn, parallel.blocks(len(points)))
        return np.concatenate(turned, dtype=directions.dtype)

    def box_around(self, low: NDArray[np.float64], high: NDArray[np.float64]) -> Points:
        """The Cartesian box. Each coordinate has its extremes at a corner or a multiple of 90°."""
        right_angles = np.arange(-4, 5) * math.tau / 4 / self.angle_unit
        candidates = [
            {a, b, *right_angles.clip(a, b)} for a, b in zip(low[:2], high[:2], strict=True)
        ]
        corners = self.cartesian(np.array(list(product(*candidates, (low[2], high[2])))))
        return np.array([corners.min(axis=0) - _BOX_MARGIN, corners.max(axis=0) + _BOX_MARGIN])

    def suits(self, points: Points) -> bool:
        """Whether most of the points can be longitudes and latitudes at all."""
        longitude, latitude, _ = self._in_radians_and_metres(_sample(points))
        is_angle = (abs(longitude) <= math.tau) & (abs(latitude) <= math.tau / 4)
        return bool(is_angle.mean() >= 0.5)

    @property
    def _units(self) -> NDArray[np.float64]:
        return np.array([self.angle_unit, self.angle_unit, self.height_unit])

    def _in_radians_and_metres(self, points: Points) -> Any:
        return np.multiply(points.T, self._units[:, None], order="C")

    def _local_axes(self, points: Points) -> NDArray[np.float64]:
        """(n, 3, 3): east, north and up at each point."""
        with np.errstate(invalid="ignore"):
            angles = self._in_radians_and_metres(points)[:2]
            sin_lon, sin_lat = np.sin(angles)
            cos_lon, cos_lat = np.cos(angles)
        east = -sin_lon, cos_lon, np.zeros(len(points))
        north = -sin_lat * cos_lon, -sin_lat * sin_lon, cos_lat
        up = cos_lat * cos_lon, cos_lat * sin_lon, sin_lat
        return np.array([east, north, up]).transpose(2, 0, 1)


def metric_for(system: ReferenceSystem | None, points: Points) -> Metric | None:
    """The conversion to true lengths, or None if the coordinates are such as they stand."""
    metric = _declared_metric(system) if system else None
    if isinstance(metric, Geographic) and not metric.suits(points):
        _note_false_degrees()
        return None
    return metric


@cache
def _note_false_degrees() -> None:
    log.warning("degrees are declared, but the coordinates are too large; they count as lengths")


@cache
def _declared_metric(system: ReferenceSystem) -> Metric | None:
    if _is_plainly_in_one_unit(system):
        return None
    horizontal: float | None
    if (crs := system.crs) is not None:
        horizontal, _, *vertical = (axis.unit_conversion_factor for axis in crs.axis_info)
        ellipsoid = crs.ellipsoid if crs.is_geographic else None
        semi_axes = ellipsoid and (ellipsoid.semi_major_metre, ellipsoid.semi_minor_metre)
    else:  # a system without a code still has keys for its kind and its units
        horizontal, vertical = geokeys.units(system.keys)
        semi_axes = _WGS_84 if geokeys.is_geographic(system.keys) else None
    if semi_axes:
        return Geographic((vertical or [1.0])[0], horizontal or math.radians(1), semi_axes)
    ratio = vertical[0] / horizontal if vertical and horizontal else 1
    # The two feet differ by two millionths, and writers mix them up.
    return None if abs(ratio - 1) < 1e-5 else Metric(ratio)


def _is_plainly_in_one_unit(system: ReferenceSystem) -> bool:
    """Whether the declaration shows one unit for all axes, without the slow import of pyproj."""
    if not system.text:
        return geokeys.is_plainly_in_one_unit(system.keys)
    lengths = re.findall(r'(?:\b|LENGTH)UNIT\["(?![Dd]egree")[^"]*",\s*([\d.]+)', system.text)
    is_projected = re.match(r'(?:COMP\w+\["[^"]*",\s*)?PROJCR?S\[', system.text)
    return bool(is_projected) and len(set(lengths)) == 1


def sample_step(rows: int) -> int:
    """The step between the rows that a metric is judged by. Those rows alone give the same one."""
    return max(1, -(-rows // _SAMPLES))


def _sample(points: Points) -> Points:
    """Some of the finite points."""
    for some in (points[:: sample_step(len(points))], points):
        if len(finite := some[np.isfinite(some).all(axis=1)]):
            return finite
    return np.zeros((1, 3))
