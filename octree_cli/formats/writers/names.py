"""The names under which other programs look for colours and normals, and colours' depths."""

import re

import numpy as np

from octree_cli.formats.scan import Fields, holds

COLOURS = ("red", "green", "blue")
DEEP = "_16bit"  # after a colour's name, where a PLY keeps it in full beside the usual byte

_SPELLINGS = {
    COLOURS: ("red green blue", "r g b", "diffusered diffusegreen diffuseblue"),
    ("nx", "ny", "nz"): ("nx ny nz", "normalx normaly normalz"),
}


def bare(name: str) -> str:
    """ "GPS Time" and CloudCompare's "scalar_GpsTime" are "gpstime"."""
    return re.sub(r"^scalar_|[\s_]", "", name.lower())


def with_usual_names(fields: Fields) -> Fields:
    by_bare_name, renamed = {bare(name): name for name in fields}, dict[str, str]()
    for usual, spellings in _SPELLINGS.items():
        found = [s.split() for s in spellings if set(s.split()) <= by_bare_name.keys()]
        if found and not fields.keys() & set(usual):
            renamed |= {by_bare_name[old]: new for old, new in zip(found[0], usual, strict=True)}
    return {renamed.get(name, name): values for name, values in fields.items()}


def colour_range(fields: Fields) -> int | None:
    """The value of a full colour: 1 for fractions, 255 or 65535. None if there is no telling."""
    if not fields.keys() >= set(COLOURS):
        return None
    colours = [fields[name] for name in COLOURS]
    if all(c.dtype.kind == "f" and ((c >= 0) & (c <= 1)).all() for c in colours):
        return 1
    fitting = (t for t in (np.uint8, np.uint16) if all(holds(t, c) for c in colours))
    return next((int(np.iinfo(dtype).max) for dtype in fitting), None)
