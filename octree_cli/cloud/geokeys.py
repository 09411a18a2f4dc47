"""GeoTIFF keys, with which LAS files before 1.4 declare their reference system.

Only EPSG codes are understood, for the systems and for their units.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyproj import CRS

Keys = tuple[tuple[int, int], ...]  # each key's number and value

_MODEL, _GEOGRAPHIC = 1024, 2048
_PROJECTED, _UNITS = 3072, 3076
_VERTICAL, _VERTICAL_UNITS = 4096, 4099
_PROJECTED_MODEL, _GEOGRAPHIC_MODEL, _GEOCENTRIC_MODEL = 1, 2, 3
_CODES = range(1024, 32767)  # 32767 stands for a system that further keys define
_ABBREVIATIONS = {"9001": "m", "9002": "ft", "9003": "ftUS"}  # as in the names of EPSG's systems
_UNKNOWN_HEIGHTS = 'VERT_CS["unknown",VERT_DATUM["unknown",2005],UNIT["metre",1],AXIS["Up",UP]]'


def to_crs(keys: Keys) -> CRS | None:
    import pyproj

    values = dict(keys)
    # A projected file also names the geographic system that its projection starts from.
    is_projected = values.get(_PROJECTED, 0) or values.get(_MODEL) == _PROJECTED_MODEL
    if (code := values.get(_PROJECTED if is_projected else _GEOGRAPHIC, 0)) not in _CODES:
        return None
    horizontal = pyproj.CRS.from_epsg(code)
    if horizontal.is_projected:
        horizontal = _in_unit(horizontal, values.get(_UNITS))
    vertical = _vertical(values, horizontal) if len(horizontal.axis_info) == 2 else None
    if vertical is None:
        return horizontal
    name = f"{horizontal.name} + {vertical.name}"
    return pyproj.CRS(pyproj.crs.CompoundCRS(name, [horizontal, vertical]).to_wkt())


def is_geographic(keys: Keys) -> bool:
    return dict(keys).get(_MODEL) == _GEOGRAPHIC_MODEL and _PROJECTED not in dict(keys)


def is_plainly_in_one_unit(keys: Keys) -> bool:
    """Whether the system is projected, and its heights have no unit or that of x and y."""
    values = dict(keys)
    has_heights = _VERTICAL in values or _VERTICAL_UNITS in values
    has_one_unit = not has_heights or values.get(_VERTICAL_UNITS, 0) == values.get(_UNITS)
    return _PROJECTED in values and has_one_unit


def units(keys: Keys) -> tuple[float | None, list[float]]:
    """The horizontal unit in metres, or None; and a list of the vertical one, if it is named."""
    values = dict(keys)
    horizontal, vertical = _unit(values.get(_UNITS)), _unit(values.get(_VERTICAL_UNITS))
    is_length = horizontal and not is_geographic(keys)
    return horizontal.conv_factor if is_length else None, [vertical.conv_factor] if vertical else []


def from_codes(horizontal: CRS, codes: list[int]) -> Keys | None:
    """The keys for the EPSG codes of a horizontal system and any vertical one, if they fit."""
    if not all(code in _CODES for code in codes):
        return None
    if horizontal.is_projected:
        keys = [(_MODEL, _PROJECTED_MODEL), (_PROJECTED, codes[0])]
    else:
        model = _GEOCENTRIC_MODEL if horizontal.is_geocentric else _GEOGRAPHIC_MODEL
        keys = [(_MODEL, model), (_GEOGRAPHIC, codes[0])]
    return (*keys, *((_VERTICAL, code) for code in codes[1:]))


def _vertical(values: dict[int, int], horizontal: CRS) -> CRS | None:
    """The declared vertical system, or an unknown one if only its unit is worth declaring."""
    import pyproj

    unit = values.get(_VERTICAL_UNITS)
    try:
        if (vertical := pyproj.CRS.from_epsg(values.get(_VERTICAL, 0))).is_vertical:
            return _in_unit(vertical, unit)
    except pyproj.exceptions.CRSError:  # writers often give the code of a datum or an ellipsoid
        pass
    implied = 1 if horizontal.is_geographic else horizontal.axis_info[0].unit_conversion_factor
    if _unit_unlike(unit, implied) is None:
        return None
    return _in_unit(pyproj.CRS(_UNKNOWN_HEIGHTS), unit)


def _in_unit(crs: CRS, unit_code: int | None) -> CRS:
    """The system in the unit of a key, which overrules the unit that its code implies."""
    unit = _unit_unlike(unit_code, crs.axis_info[0].unit_conversion_factor)
    if unit is None:
        return crs
    definition = crs.to_json_dict()
    definition.pop("id", None)
    definition["name"] = f"{crs.name} ({_ABBREVIATIONS.get(unit.code, unit.name)})"
    for axis in definition["coordinate_system"]["axis"]:
        axis["unit"] = {
            "type": "LinearUnit",
            "name": unit.name,
            "conversion_factor": unit.conv_factor,
        }
    return crs.from_json_dict(definition)


def _unit(code: int | None) -> Any:
    """pyproj's unit of length with this code, or None."""
    from pyproj.database import get_units_map

    units = get_units_map("EPSG", "linear").values()
    return next((unit for unit in units if unit.code == str(code)), None)


def _unit_unlike(code: int | None, metres: float) -> Any:
    """As `_unit`, but None also for a unit that is `metres` long."""
    unit = _unit(code)
    return unit if unit and abs(unit.conv_factor - metres) > 1e-9 else None
