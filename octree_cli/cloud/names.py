"""The standard names of fields, and the other spellings that files use for them."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

COLOURS = ("red", "green", "blue")
NORMALS = ("nx", "ny", "nz")
# LAS's standard fields under laspy's names, apart from colours and waveforms.
LAS_NAMES = (
    "intensity", "return_number", "number_of_returns", "scan_direction_flag",
    "edge_of_flight_line", "classification", "synthetic", "key_point", "withheld", "overlap",
    "scanner_channel", "scan_angle_rank", "scan_angle", "user_data", "point_source_id",
    "gps_time", "nir",
)  # fmt: skip

# `scan_angle` is in LAS 1.4's steps, as in laspy. Other programs write degrees under that name.
SCAN_ANGLE_UNIT = 0.006
SCAN_ANGLE_DEGREES = "scan_angle_degrees"


def _bare(name: str) -> str:
    """The name for comparing: `GPS Time` and CloudCompare's `scalar_GpsTime` give `gpstime`."""
    return re.sub(r"^scalar_|[\s_]", "", name.lower())


# Colours and normals are renamed only as a set: a lone `r` may be a radius.
_SPELLINGS: dict[tuple[str, ...], tuple[str, ...]] = {
    COLOURS: ("red green blue", "r g b", "diffusered diffusegreen diffuseblue"),
    NORMALS: ("nx ny nz", "normalx normaly normalz"),
    **{(name,): (_bare(name),) for name in LAS_NAMES},
}
_STANDARD_OF_BARE = {
    bare: name
    for names, spellings in _SPELLINGS.items()
    for spelling in spellings
    for name, bare in zip(names, spelling.split(), strict=True)
    if len(bare) > 1
}


def standard_name(name: str) -> str:
    """The standard name of one field, or `name` if it has none."""
    return _STANDARD_OF_BARE.get(_bare(name), name)


def renamings(names: Collection[str]) -> dict[str, str]:
    """The standard name for each of a file's fields that spells it another way.

    A standard name that the file already uses is not given twice.
    """
    by_bare_name = {_bare(name): name for name in reversed([*names])}
    renamed = dict[str, str]()
    for standard, spellings in _SPELLINGS.items():
        found = [s.split() for s in spellings if by_bare_name.keys() >= set(s.split())]
        if found and not any(name in names for name in standard):
            renamed |= {by_bare_name[old]: new for old, new in zip(found[0], standard, strict=True)}
    return renamed


def renamings_by_meaning(types: Mapping[str, np.dtype[Any]]) -> dict[str, str]:
    """The `renamings`, with a scan angle in degrees named as such.

    It is in degrees unless it has LAS's type, or stands beside laspy's `scanner_channel`.
    """
    renamed = renamings(types)
    for name, dtype in types.items():
        if renamed.get(name, name) == "scan_angle" and SCAN_ANGLE_DEGREES not in types:
            is_from_laspy = name == "scan_angle" and "scanner_channel" in types
            if not (dtype == np.int16 or is_from_laspy):
                renamed[name] = SCAN_ANGLE_DEGREES
    return renamed


def missing_value(name: str) -> float:
    """The value of a numeric field in the points of a file that lacks it."""
    if name in ("return_number", "number_of_returns"):
        return 1
    return 0 if name in LAS_NAMES or name in COLOURS else float("nan")
