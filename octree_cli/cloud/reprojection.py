"""Moving a cloud from one reference system to another, with the data that pyproj has on disk."""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pyproj
from numpy.typing import NDArray

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.crs import ReferenceSystem, metres_per_unit, parts
from octree_cli.cloud.fields import Fields, Points
from octree_cli.cloud.names import NORMALS
from octree_cli.cloud.transform import normal_fields
from octree_cli.runtime import parallel
from octree_cli.runtime.errors import DataError, Option, Phrase

log = logging.getLogger(__name__)

_EQUATOR = np.zeros((1, 3))  # where a degree is longest


def reprojected(cloud: Cloud, target: ReferenceSystem) -> Cloud:
    """The cloud in `target`, with its normals turned and a LAS scale that suits the new units."""
    if cloud.system is None or cloud.crs is None:
        what = "none is declared" if cloud.system is None else "it is not understood"
        raise DataError(
            f"the reference system to start from is unknown: {what}",
            Phrase("assign one with {}", Option("crs")),
        )
    reprojection = _reprojection(cloud.system, target)
    points = reprojection.moved(cloud.points)
    las = cloud.las and cloud.las.in_layout(reprojection.las_layout(cloud.las.layout))
    moved = cloud.replaced(points=points, system=target, las=las).with_origin(offsets=(0, 0, 0))
    if all(name in cloud for name in NORMALS):
        return moved.with_fields(reprojection.turned_normals(cloud, points))
    return moved


class _Reprojection:
    """Heights change datum only if both systems declare one. Otherwise they only change unit."""

    def __init__(self, source: pyproj.CRS, target: pyproj.CRS) -> None:
        self._source, self._target = source, target
        old, new = (metres_per_unit(crs, _EQUATOR)[0] for crs in (source, target))
        self._unit_ratios = old / new
        self._is_geocentric = source.is_geocentric or target.is_geocentric
        self._is_3d = self._is_geocentric or len(source.axis_info) == len(target.axis_info) == 3
        ends = [crs.to_3d() if self._is_3d else crs.to_2d() for crs in (source, target)]
        # `to_3d` takes heights without a declared unit to be in metres.
        self._height_units = [
            unit[2] if len(crs.axis_info) == 2 or not self._is_3d else 1.0
            for unit, crs in ((old, source), (new, target))
        ]
        self._transformer = _transformer(*ends)

    def moved(self, points: Points) -> Points:
        moved = np.empty(points.shape, np.float64)

        def move(block: slice) -> None:
            x, y, z = points[block].T.astype(np.float64, "C")
            old_unit, new_unit = self._height_units
            with _offline():
                if self._is_3d:
                    x, y, z = self._transformer.transform(x, y, z * old_unit, inplace=True)
                    z /= new_unit
                else:
                    x, y = self._transformer.transform(x, y, inplace=True)
                    z *= old_unit / new_unit
            moved[block, 0], moved[block, 1], moved[block, 2] = x, y, z
            if not np.isfinite(moved[block]).all():
                self._refuse_lost_points(points[block], moved[block])

        parallel.each(move, parallel.blocks(len(points)))
        return moved

    def turned_normals(self, cloud: Cloud, moved: Points) -> Fields:
        """The normals' new fields. Each is turned by reprojecting a point a metre along it."""
        normals = np.column_stack([cloud.field(name) for name in NORMALS])
        tips = self.moved(cloud.points + normals / metres_per_unit(self._source, cloud.points))
        with np.errstate(invalid="ignore"):
            turned = (tips - moved) * metres_per_unit(self._target, moved)
        return normal_fields(turned, normals)

    def las_layout(self, layout: Any) -> Any:
        """The layout with scales that are powers of ten, about as fine on the ground as before."""
        x, y, z = np.abs(layout.scales) * self._unit_ratios
        steps = [min(x, y, z)] * 3 if self._is_geocentric else [min(x, y), min(x, y), z]
        # The allowance makes a centimetre 1e-7 degrees, as is usual.
        scales = [float(f"1e{math.floor(math.log10(1.2 * step))}") for step in steps]
        offsets = [0.0] * 3
        if not self._is_3d and self._unit_ratios[2] == 1:
            scales[2], offsets[2] = layout.scales[2], layout.offsets[2]
        return replace(layout, scales=tuple(scales), offsets=tuple(offsets))

    def _refuse_lost_points(self, points: Points, moved: NDArray[np.float64]) -> None:
        lost = np.isfinite(points).all(axis=1) & ~np.isfinite(moved).all(axis=1)
        if lost.any():
            raise DataError(
                f"the point {tuple(points[lost][0].tolist())} cannot be taken from "
                f"{self._source.name} to {self._target.name}",
                Phrase("if the first is wrong, assign the right one with {}", Option("crs")),
            )


@cache
def _reprojection(source: ReferenceSystem, target: ReferenceSystem) -> _Reprojection:
    assert source.crs and target.crs
    return _Reprojection(source.crs, target.crs)


def _transformer(source: pyproj.CRS, target: pyproj.CRS) -> pyproj.Transformer:
    """The best transformer at hand. PROJ's "ballpark" ones are refused: they ignore a datum."""
    with _offline():
        try:
            transformer = pyproj.Transformer.from_crs(
                source, target, always_xy=True, allow_ballpark=False
            )
        except pyproj.exceptions.ProjError:
            transformer = None
        with warnings.catch_warnings(action="ignore"):  # about the grids that are named below
            choices = pyproj.transformer.TransformerGroup(source, target, allow_ballpark=False)
    missing = [] if choices.best_available else choices.unavailable_operations[0].grids
    grids = ", ".join(grid.short_name for grid in missing if not grid.available)
    route = f"from {source.name} to {target.name}"
    if transformer is None or not choices.transformers:
        advice = [f"put the grid {grids} in {pyproj.datadir.get_user_data_dir()}"] * bool(grids)
        if len(parts(target)) > 1:
            advice.append("to keep the heights, give only the horizontal system")
        raise DataError(f"there is no exact way {route} on this machine", *advice)
    if grids:
        accuracy = choices.transformers[0].accuracy
        good_to = f"{accuracy:g} m" if accuracy >= 0 else "an unknown accuracy"
        log.warning("the way %s is good to %s; the best needs the grid %s", route, good_to, grids)
    return transformer


@contextmanager
def _offline() -> Iterator[None]:
    """Turn off PROJ's network access in this thread; the environment may have turned it on."""
    if not pyproj.network.is_network_enabled():
        yield
        return
    pyproj.network.set_network_enabled(False)
    try:
        yield
    finally:
        pyproj.network.set_network_enabled(True)
