"""The box around a cloud's finite points."""

from typing import NamedTuple

from octree_cli.arrays import Array
from octree_cli.engines.base import Engine
from octree_cli.errors import DataError


class Bounds(NamedTuple):
    low: list[float]
    high: list[float]
    finite: int  # the number of points


def finite_bounds(engine: Engine, points: Array) -> Bounds:
    parts = engine.bounds(points)
    low, high = parts[:3].min(axis=1).tolist(), parts[3:6].max(axis=1).tolist()
    return Bounds(low, high, int(parts[6].sum()))


def cloud_bounds(engine: Engine, points: Array) -> Bounds:
    """As `finite_bounds`, for points of which at least one must be finite."""
    bounds = finite_bounds(engine, points)
    if not bounds.finite:
        raise DataError("no point has finite coordinates" if len(points) else "there are no points")
    return bounds
