"""The box around a cloud's finite points."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from octree_cli.arrays import Array
from octree_cli.engines.base import Engine
from octree_cli.engines.cpu import bounds as on_host
from octree_cli.errors import DataError


class Bounds(NamedTuple):
    low: list[float]
    high: list[float]
    finite: int  # the number of points

    @classmethod
    def of(cls, parts: Array) -> Self:
        """From what `Engine.bounds` gives."""
        low, high = parts[:3].min(axis=1).tolist(), parts[3:6].max(axis=1).tolist()
        return cls(low, high, int(parts[6].sum()))


def finite_bounds(engine: Engine, points: Array) -> Bounds:
    return Bounds.of(engine.bounds(points))


def host_bounds(points: Array) -> Bounds:
    """As `finite_bounds`, for points on the host, without starting an engine."""
    return Bounds.of(on_host.bounds(points))


def cloud_bounds(engine: Engine, points: Array) -> Bounds:
    """As `finite_bounds`, for points of which at least one must be finite."""
    return _not_empty(finite_bounds(engine, points), len(points))


def joined_bounds(parts: Sequence[Bounds], rows: int) -> Bounds:
    """Those of a cloud of so many rows, from those of its parts."""
    columns = np.array([[*low, *high, finite] for low, high, finite in parts]).T
    return _not_empty(Bounds.of(columns) if parts else Bounds([], [], 0), rows)


def _not_empty(bounds: Bounds, rows: int) -> Bounds:
    if not bounds.finite:
        raise DataError("no point has finite coordinates" if rows else "there are no points")
    return bounds
