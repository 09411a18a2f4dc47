"""Polygons on the map, from GeoJSON or WKT, through shapely."""

import json
import os
import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.crs import ReferenceSystem
from octree_cli.cloud.fields import Points
from octree_cli.runtime import parallel
from octree_cli.runtime.errors import DataError, naming
from octree_cli.space.rounding import face_slack

_INLINE = re.compile(r"\s*(?:\{|[A-Za-z ]+\([-+\d\s(.A-Z]*\d\s)")
_DEGREES = ReferenceSystem("OGC:CRS84")
_PIECES_OF_AN_OUTLINE = 2000  # straight edges bend in another reference system
_BAND = 1e-6  # of the outlines' length


class Polygon:
    """One or more polygons, which may have holes. Their outlines count as inside."""

    def __init__(self, given: Any) -> None:
        """`given` is a shapely geometry, GeoJSON or WKT, or the path of a file of those."""
        self._is_geojson = False
        self._system: ReferenceSystem | None = None
        if isinstance(given, shapely.Geometry):
            self._area = _area_of(given)
        elif isinstance(given, str) and _INLINE.match(given) and not os.path.exists(given):  # noqa: PTH110
            self._area = self._parse(given)
        else:
            with naming(given):
                self._area = self._parse(Path(given).read_text("utf-8-sig", "replace"))
        self._start_caches()

    def __getstate__(self) -> dict[str, Any]:
        """The attributes to pickle for a worker: all but the caches."""
        return {name: value for name, value in vars(self).items() if not callable(value)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_caches()

    def _start_caches(self) -> None:
        self._area_in, self._widened = cache(self._area_in_system), cache(self._widened_area)

    def corners(self, system: ReferenceSystem | None) -> NDArray[np.float64]:
        """The low and the high corner of a box around it, open in z."""
        x0, y0, x1, y1 = self._area_in(system).bounds
        return np.array([[x0, y0, -np.inf], [x1, y1, np.inf]])

    def holds(
        self, points: Points, system: ReferenceSystem | None, offsets: Any
    ) -> NDArray[np.bool_]:
        """Whether each point is inside, or on an outline to within its rounding."""
        slack = face_slack(self.corners(system), points.dtype, offsets)[:, :2].max(axis=0).sum()
        shapes = self._area_in(system), self._widened(system, float(slack))

        def test(part: slice) -> Any:
            # Threads cannot share a prepared geometry.
            area, band = own = shapely.from_wkb(shapely.to_wkb(shapes))
            shapely.prepare(own)
            x, y, _ = points[part].T
            inside = shapely.intersects_xy(area, x, y)
            near = np.flatnonzero(~inside)
            near = near[shapely.intersects_xy(band, x[near], y[near])]
            inside[near] = shapely.dwithin(area, shapely.points(x[near], y[near]), slack)
            return inside

        return np.concatenate(parallel.each(test, parallel.parts(len(points))))

    def _widened_area(self, system: ReferenceSystem | None, slack: float) -> Any:
        """The area grown by well over `slack`, since GEOS cannot offset it by a last digit."""
        area = self._area_in(system)
        return area.buffer(max(4 * slack, _BAND * area.length), quad_segs=1)

    def _parse(self, text: str) -> Any:
        self._is_geojson = text.lstrip().startswith("{")
        try:
            geometry = (shapely.from_geojson if self._is_geojson else shapely.from_wkt)(text)
            declared = json.loads(text).get("crs") if self._is_geojson else None
            name = declared and declared["properties"]["name"]
        except (shapely.errors.ShapelyError, ValueError, LookupError, TypeError) as error:
            raise DataError(f"the polygon is not valid GeoJSON or WKT: {error}") from None
        if name:
            self._system = ReferenceSystem(str(name))
            if self._system.crs is None:
                raise DataError(f"the polygon's reference system, {name!r}, is not understood")
        return _area_of(geometry)

    def _area_in_system(self, system: ReferenceSystem | None) -> Any:
        """The area in a cloud's reference system, reprojected if its own differs."""
        own = self._system
        x0, y0, x1, y1 = self._area.bounds
        may_be_degrees = self._is_geojson and max(-x0, x1) <= 180 and max(-y0, y1) <= 90
        if own is None and may_be_degrees and system and system.crs and system.crs.is_projected:
            own = _DEGREES  # as the GeoJSON standard has it
        if own is None or system is None or own.matches(system):
            return self._area
        from octree_cli.cloud.reprojection import reprojected

        def moved(outline: NDArray[np.float64]) -> Any:
            corners = Cloud(np.pad(outline, ((0, 0), (0, 1))), crs=own)
            return reprojected(corners, system).points[:, :2]

        pieces = shapely.segmentize(self._area, self._area.length / _PIECES_OF_AN_OUTLINE)
        return shapely.transform(pieces, moved)


def _area_of(geometry: Any) -> Any:
    """The union of a geometry's polygons. It is an error if it has other or invalid parts."""
    polygons = shapely.get_parts(geometry)
    while (shapely.get_type_id(polygons) > shapely.GeometryType.POLYGON).any():
        polygons = shapely.get_parts(polygons)
    if not (polygons := [part for part in polygons if not part.is_empty]):
        raise DataError("the polygon is empty")
    for part in polygons:
        if part.geom_type != "Polygon":
            raise DataError(f"a polygon is needed, not a {part.geom_type}")
        if not part.is_valid:
            raise DataError(f"the polygon is not valid: {shapely.is_valid_reason(part)}")
    return shapely.union_all(polygons)
