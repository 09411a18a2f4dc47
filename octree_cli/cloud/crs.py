"""Coordinate reference systems. pyproj is imported only when one must be understood."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud import geokeys
from octree_cli.runtime.checks import refusal
from octree_cli.runtime.errors import DataError, Option, Phrase

if TYPE_CHECKING:
    from pyproj import CRS


@dataclass(frozen=True)
class ReferenceSystem:
    """A coordinate reference system as a file declares it.

    It is given by text that pyproj reads, by GeoTIFF keys, or by both.
    """

    text: str = ""
    keys: geokeys.Keys = ()

    @classmethod
    def from_json(cls, values: list[Any]) -> ReferenceSystem:
        text, keys = values
        return cls(text, tuple(map(tuple, keys)))

    @classmethod
    def of(cls, given: Any, option: str = "crs") -> Self:
        """The system for anything that `pyproj.CRS` takes, such as "EPSG:25832" or WKT."""
        if isinstance(given, cls):
            return given
        import pyproj

        try:
            crs = pyproj.CRS.from_user_input(given)
        except pyproj.exceptions.CRSError:
            crs = None
        if crs is None or len(crs.axis_info) < 2:
            expected = "a reference system with x and y, such as EPSG:25832"
            raise refusal(option, expected, repr(str(given)[:60]))
        return cls(crs.to_wkt())

    @property
    def crs(self) -> CRS | None:
        """pyproj's CRS, or None if it does not understand the declaration."""
        return _parsed(self)

    @property
    def code(self) -> str | None:
        """The code, such as "EPSG:25832" or with a vertical system "EPSG:25832+7837"; or None."""
        return _code(self)

    @property
    def label(self) -> str:
        """The code, or else the name."""
        return self.code or (self.crs.name if self.crs else "declared, but not understood")

    def matches(self, other: ReferenceSystem) -> bool:
        """Whether nothing that both declare differs, however each is spelt."""
        if self == other or self.crs is None or other.crs is None:
            return True
        return all(
            _are_equal(one, two) or (epsg_code(one) or -1) == epsg_code(two)
            for one, two in zip(parts(self.crs), parts(other.crs), strict=False)
        )


@cache
def _parsed(system: ReferenceSystem) -> CRS | None:
    import pyproj

    with suppress(pyproj.exceptions.CRSError):
        if system.text and len((crs := pyproj.CRS(system.text)).axis_info) >= 2:
            return crs
    with suppress(pyproj.exceptions.CRSError):
        return geokeys.to_crs(system.keys)
    return None


@cache
def _code(system: ReferenceSystem) -> str | None:
    codes = [epsg_code(part) for part in parts(system.crs)] if system.crs else [None]
    return "EPSG:" + "+".join(map(str, codes)) if all(codes) else None


def epsg_code(crs: CRS) -> int | None:
    """The EPSG code of an equal system, or None.

    `to_epsg` alone finds one only if the name and the order of the axes agree as well.
    """
    if code := crs.to_epsg():
        return code
    codes = (int(match.code) for match in crs.list_authority("EPSG", min_confidence=25))
    return next((code for code in codes if _are_equal(crs, crs.from_epsg(code))), None)


def _are_equal(one: CRS, other: CRS) -> bool:
    """Whether two systems are equal but for the order of their axes: a cloud's x is always east."""

    def east_first(crs: CRS) -> CRS:
        definition = crs.to_json_dict()
        axes = definition.get("coordinate_system", {}).get("axis", [])
        axes[:2] = sorted(axes[:2], key=lambda axis: axis["direction"] != "east")
        return crs.from_json_dict(definition)

    return east_first(one).equals(east_first(other), ignore_axis_order=True)


def parts(crs: CRS) -> list[CRS]:
    """The horizontal system and any vertical one, without datum shifts that are bound to them."""
    if crs.is_bound and crs.source_crs:
        return parts(crs.source_crs)
    return [part for sub in crs.sub_crs_list for part in parts(sub)] or [crs]


def common_system(declared: Iterable[tuple[str, ReferenceSystem | None]]) -> ReferenceSystem | None:
    """The system of some named files, in its fullest declaration. It is an error if two differ."""
    first_names: dict[ReferenceSystem, str] = {}
    for name, system in declared:
        if system is None or system in first_names:
            continue
        for earlier, earlier_name in first_names.items():
            if not system.matches(earlier):
                raise DataError(
                    f"{earlier_name} is in {earlier.label}, but {name} is in {system.label}",
                    Phrase("convert them to one reference system, with {}", Option("to_crs")),
                )
        first_names[system] = name
    if len(first_names) < 2:
        return next(iter(first_names), None)
    return max(first_names, key=lambda system: len(system.crs.axis_info) if system.crs else 0)


def system_facts(system: ReferenceSystem | None) -> dict[str, str | None]:
    """The code, name and units of a system, for `info`."""
    crs = system.crs if system else None
    horizontal, _, *vertical = [axis.unit_name for axis in crs.axis_info] if crs else [None] * 2
    return {
        "crs": system.label if system else None,
        "crs_name": crs.name if crs else None,
        "units": horizontal,
        "vertical_units": vertical[0] if vertical else None,
    }


def metres_per_unit(crs: CRS, points: NDArray[Any]) -> NDArray[np.float64]:
    """The length of a step of 1 in x, y and z, as an array that broadcasts against `points`.

    Heights without a declared unit are in the horizontal one, or in metres beside degrees.
    """
    horizontal, _, *vertical = (axis.unit_conversion_factor for axis in crs.axis_info)
    if not (crs.is_geographic and crs.ellipsoid):
        return np.array([[horizontal, horizontal, *(vertical or [horizontal])]])
    major, minor = crs.ellipsoid.semi_major_metre, crs.ellipsoid.semi_minor_metre
    latitude = points[:, 1].astype(np.float64) * horizontal  # for angles, the factor is to radians
    prime_vertical = major**2 / np.hypot(major * np.cos(latitude), minor * np.sin(latitude))
    parallel = prime_vertical * np.cos(latitude)  # these three are radii
    meridian = prime_vertical**3 * minor**2 / major**4
    heights = np.full(len(points), (vertical or [1.0])[0])
    return np.column_stack([parallel * horizontal, meridian * horizontal, heights])
