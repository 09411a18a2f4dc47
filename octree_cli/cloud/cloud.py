"""The cloud: points with their fields and their reference system. `api.cloud` adds `write`."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from octree_cli.cloud.crs import ReferenceSystem
from octree_cli.cloud.fields import AXES, Fields, Points
from octree_cli.cloud.names import (
    LAS_NAMES,
    SCAN_ANGLE_DEGREES,
    renamings_by_meaning,
    standard_name,
)
from octree_cli.cloud.ranges import Range
from octree_cli.engines.transfer import as_array, as_points, to_host
from octree_cli.runtime.errors import DataError, FieldError
from octree_cli.runtime.indexing import take_rows

if TYPE_CHECKING:
    from pyproj import CRS

    from octree_cli.cloud.las.points import LasPoints

Rows = NDArray[np.integer[Any]]


@dataclass(frozen=True)
class Origin:
    """What is known about the files that a cloud came from."""

    name: str = "the cloud"
    format: str = ""  # empty for files of several formats
    comments: tuple[bytes, ...] = ()  # lines of a PLY header
    spellings: Mapping[str, str] = field(default_factory=dict)  # standard name: the file's
    left_out: tuple[str, ...] = ()  # what the files hold and the cloud does not
    notes: tuple[str, ...] = ()  # for the user, about how the files were merged
    offsets: tuple[float, ...] = (0, 0, 0)  # as in LAS; the coordinates share their rounding
    # The scale of colours and intensities shows only in all of a file, and not in a crop of it.
    ranges: Mapping[str, Range] = field(default_factory=dict)
    intensity_limits: tuple[tuple[float, float], ...] = ()  # as declared: once, or for each scan
    has_standard_time: bool | None = None  # as declared; the other kind is GPS week time
    has_las: bool = False  # then `withheld` marks points that count as deleted

    def without_scale_of(self, name: str) -> Self:
        """A copy without the range and limits of a field that has new values."""
        ranges = {other: found for other, found in self.ranges.items() if other != name}
        limits = () if name == "intensity" else self.intensity_limits
        return replace(self, ranges=ranges, intensity_limits=limits)


class Cloud:
    """Points, with fields that have a value for each, and a reference system.

    A cloud from LAS keeps each point's bytes in `las`, and decodes a field only on request. All
    other fields are arrays in `unpacked`. So is a LAS field that was set, which then overrules
    the bytes. `points` always overrules the coordinates in the bytes.
    """

    def __init__(
        self, points: Any, fields: Mapping[str, ArrayLike] | None = None, crs: Any = None
    ) -> None:
        self._points: Points = to_host(as_points(points))
        self.las: LasPoints | None = None
        self.system = None if crs is None else ReferenceSystem.of(crs)
        given = {name: self._one_for_each_point(name, v) for name, v in (fields or {}).items()}
        if axes := [name for name in given if name in AXES]:
            raise DataError(f"{axes[0]} is a coordinate, and cannot also be a field")
        renamed = renamings_by_meaning({name: v.dtype for name, v in given.items()})
        self.origin = Origin(spellings={new: old for old, new in renamed.items()})
        self.unpacked: Fields = {renamed.get(name, name): v for name, v in given.items()}

    @property
    def points(self) -> Points:
        """The coordinates, of shape (n, 3)."""
        return self._points

    @points.setter
    def points(self, points: Any) -> None:
        if len(points := to_host(as_points(points))) != len(self):
            raise DataError(f"the cloud has {len(self):,} points, not {len(points):,}")
        self._points = points

    @property
    def fields(self) -> list[str]:
        """The names of the fields."""
        return list(dict.fromkeys([*(self.las.layout.names if self.las else ()), *self.unpacked]))

    @property
    def crs(self) -> CRS | None:
        """The reference system, if one is declared and understood. Setting it moves no point."""
        return self.system.crs if self.system else None

    @crs.setter
    def crs(self, crs: Any) -> None:
        self.system = None if crs is None else ReferenceSystem.of(crs)

    def __len__(self) -> int:
        return len(self._points)

    def __repr__(self) -> str:
        return f"<Cloud of {len(self):,} points; fields: {', '.join(self.fields) or 'none'}>"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Points:
        """The `measured_points`, so that any function of an (n, 3) array takes a cloud."""
        return np.array(self.measured_points(), dtype, copy=copy)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.name_for(name) in (*AXES, *self.fields)

    @overload
    def __getitem__(self, key: str) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, key: int | slice | list[int] | list[bool] | NDArray[Any]) -> Self: ...
    def __getitem__(self, key: Any) -> Any:
        """A field by its name, or a new cloud of some rows: by numbers, a mask or a slice."""
        if not isinstance(key, str):
            return self.take(self._rows(key))
        name = self.name_for(key)
        if name not in AXES and name not in self.unpacked:
            # Kept, so that a change to the array reaches the output.
            self.unpacked[name] = self.field(name).copy()
        return self.field(name)

    def __setitem__(self, name: str, values: ArrayLike) -> None:
        """Add or replace a field, with a value for each point or one for all."""
        if not isinstance(name, str):
            raise TypeError(f"a field's name must be a str, not {type(name).__name__}")
        name, values = self.name_for(name), self._one_for_each_point(name, values)
        if name in AXES:
            points = self._points.astype(np.result_type(self._points, values))
            points[:, AXES.index(name)] = values
            self.points = points
        else:
            self.unpacked[name] = values
            self.origin = self.origin.without_scale_of(name)

    @property
    def name(self) -> str:
        return self.origin.name

    def measured_points(self) -> Points:
        """The coordinates, with NaN in the rows that LAS marks as withheld."""
        if not (self.origin.has_las and "withheld" in self.fields):
            return self._points
        if self.las and "withheld" not in self.unpacked:
            withheld = self.las.withheld()
        else:
            withheld = self.field("withheld") == 1
        return np.where(withheld[:, None], np.nan, self._points) if withheld.any() else self._points

    def bare(self, points: Points | None = None) -> Self:
        """A copy without fields. Its points are by default the `measured_points`."""
        points = self.measured_points() if points is None else points
        return self.replaced(points=points, unpacked={}, las=None)

    def name_for(self, spelling: str) -> str:
        """The name that a field has here, or would get: `normal_x` is `nx`."""
        if spelling in self.fields:
            return spelling
        if spelling.lower() in AXES:
            return spelling.lower()
        standard = {old: new for new, old in self.origin.spellings.items()}
        name = standard.get(spelling) or standard_name(spelling)
        is_in_degrees = name == "scan_angle" and SCAN_ANGLE_DEGREES in self.fields
        return SCAN_ANGLE_DEGREES if is_in_degrees else name

    def name_in_files(self, name: str) -> str:
        """The name to write: for a LAS field the source's spelling, such as `scalar_Intensity`."""
        is_las_field = name in (*LAS_NAMES, SCAN_ANGLE_DEGREES)
        return self.origin.spellings.get(name, name) if is_las_field else name

    def field(self, name: str) -> NDArray[Any]:
        """A field or a coordinate by its exact name, for reading only."""
        if name in self.unpacked:
            return self.unpacked[name]
        if name in AXES:
            return self._points[:, AXES.index(name)]
        if self.las and name in self.las.layout.names:
            return self.las.field(name)
        raise unknown_field(name, self.fields)

    def range_in_source(self, name: str) -> Range:
        """A field's range, including the points of its file that were not kept."""
        own = Range.of(np.ascontiguousarray(self.field(name)))
        return own.joined(self.origin.ranges.get(name, Range()))

    def take(self, rows: Rows) -> Self:
        """A copy of some rows, which must be in range."""
        return self.replaced(
            points=take_rows(self._points, rows),
            unpacked={name: take_rows(values, rows) for name, values in self.unpacked.items()},
            las=self.las and self.las.take(rows),
        )

    def view(self, rows: slice) -> Self:
        """A cloud that shares the arrays of a slice of the rows."""
        return self.replaced(
            points=self._points[rows],
            unpacked={name: values[rows] for name, values in self.unpacked.items()},
            las=self.las and self.las.view(rows),
        )

    def emptied(self) -> Self:
        """The cloud's head: the same fields and reference system, with no points."""
        return self.take(np.zeros(0, np.intp))

    def with_fields(self, added: Fields) -> Self:
        return self.replaced(unpacked=self.unpacked | added)

    def with_origin(self, **changes: Any) -> Self:
        return self.replaced(origin=replace(self.origin, **changes))

    def with_left_out(self, *lost: str) -> Self:
        return self.with_origin(left_out=(*self.origin.left_out, *lost))

    def replaced(self, points: Points | None = None, **attributes: Any) -> Self:
        """A shallow copy with some attributes changed, unchecked."""
        changed = copy.copy(self)
        changed._points = self._points if points is None else points
        vars(changed).update({"unpacked": dict(self.unpacked)} | attributes)
        return changed

    def _one_for_each_point(self, name: str, values: Any) -> NDArray[Any]:
        """The values as a host array with a row for each point. A single value is repeated."""
        array = to_host(as_array(values))
        if array.shape not in ((), (len(self),)):
            raise DataError(f"{name} must have {len(self):,} values, not shape {array.shape}")
        array = array.astype(object) if array.dtype.kind == "U" else array
        return array if array.ndim else np.full(len(self), array)

    def _rows(self, key: Any) -> Rows:
        """The row numbers, none negative, that a slice, a mask or some numbers select."""
        if isinstance(key, slice):
            return np.arange(*key.indices(len(self)))
        rows = np.atleast_1d(to_host(as_array(key)))
        if rows.dtype == np.bool_ and rows.shape == (len(self),):
            return np.flatnonzero(rows)
        if isinstance(key, tuple) or rows.ndim > 1 or (rows.size and rows.dtype.kind not in "iu"):
            raise IndexError(
                f"a cloud takes a field's name, row numbers, a slice or a mask of {len(self):,} "
                f"values, not {rows.dtype} of shape {rows.shape}"
            )
        if not rows.size:
            return rows.astype(np.intp)
        low, high = int(rows.min()), int(rows.max())
        if not -len(self) <= low <= high < len(self):
            raise IndexError(f"rows {low} to {high} are not all among {len(self):,} points")
        return rows.astype(np.intp) % len(self) if low < 0 else rows


def unknown_field(name: str, fields: Iterable[str]) -> FieldError:
    return FieldError(
        f"there is no field {name!r}", f"the fields are {', '.join([*AXES, *fields])}"
    )
