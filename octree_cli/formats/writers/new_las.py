"""A LAS file for a scan that did not come from one."""

import io
import math
from typing import Any

import laspy
import numpy as np
from numpy.typing import NDArray

from octree_cli.formats.las_file import LasFile
from octree_cli.formats.scan import Fields, Scan, holds
from octree_cli.formats.writers.names import COLOURS, DEEP, bare, colour_range, with_usual_names

_MOST_STEPS = 2**31 - 2
_FEWEST_DECIMALS, _MOST_DECIMALS = 3, 300


def new_las(scan: Scan) -> tuple[LasFile, Fields, list[str]]:
    """The file with all that fits its standard fields, the other fields, and what is lost."""
    fields = with_usual_names(scan.fields)
    colours = _take_colours(fields)
    has_infrared = any(bare(name) == "nir" for name in fields)
    header = laspy.LasHeader(point_format=8 if has_infrared else 7 if colours else 6, version="1.4")
    header.generating_software, header.global_encoding.wkt = "octree-cli", True
    grids = [_grid(column.astype(np.float64)) for column in scan.points.T]
    header.scales, header.offsets, errors = map(np.array, zip(*grids, strict=True))
    header.write_to(header_bytes := io.BytesIO())

    rows = np.zeros((len(scan.points), header.point_format.size), np.uint8)
    las = LasFile(header, header_bytes.getvalue(), rows).moved_to(scan.points)
    ones = np.ones(len(rows), np.uint8)
    standard = {"return_number": ones, "number_of_returns": ones} | colours
    dimensions = {
        bare(d.name): d for d in header.point_format.dimensions[3:] if d.name not in COLOURS
    }
    for name in list(fields):
        if bare(name) in dimensions and _fits(dimensions[bare(name)], fields[name]):
            dimension = dimensions.pop(bare(name))
            standard[dimension.name] = fields.pop(name).astype(dimension.dtype or np.uint8)
    for name, values in standard.items() if len(rows) else ():
        las.standard()[name] = values

    lost = f"the coordinates' last digits, up to {errors.max():.1g}, since LAS stores integers"
    return las, fields, [lost] * bool(errors.any())


def _grid(values: NDArray[np.float64]) -> tuple[float, float, float]:
    """A scale and an offset for one axis, and how far they move a value by more than rounding.

    The scale is the largest power of ten, from 0.001 down, that keeps the values; or else the
    smallest that spans them.
    """
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    reach, rounding = high / 2 - low / 2, 2 * math.ulp(max(-low, high))
    fitting = math.floor(math.log10(_MOST_STEPS / 1.01) - math.log10(reach)) if reach else math.inf
    finest = min(fitting, _MOST_DECIMALS)
    for decimals in range(int(min(_FEWEST_DECIMALS, finest)), int(finest) + 1):
        scale = float(f"1e{-decimals}")
        # Zero if it will do, and else a round number near the middle.
        offset = 0.0 if max(-low, high) < _MOST_STEPS * scale else round(low + reach, decimals - 7)
        for sample in (values[:1000], values):
            error = abs(np.rint((sample - offset) / scale) * scale + offset - sample).max(initial=0)
            if error > rounding and decimals < finest:
                break
        if error <= rounding:
            return scale, offset, 0.0
    return scale, offset, error


def _take_colours(fields: Fields) -> Fields:
    """The colours in 16 bits. They leave `fields`, unless that rounds them."""
    full = colour_range(fields)
    if full is None:
        return {}
    if full == 1:
        return {
            name: np.rint(fields[name] * np.float64(65535)).astype(np.uint16) for name in COLOURS
        }
    colours = {n: fields.pop(n).astype(np.uint16) << 8 * (full == 255) for n in COLOURS}
    for name, colour in colours.items():
        deep = fields.get(name + DEEP)
        if deep is not None and deep.dtype == np.uint16 and np.array_equal(deep >> 8, colour >> 8):
            colours[name] = fields.pop(name + DEEP)
    return colours


def _fits(dimension: Any, values: NDArray[Any]) -> bool:
    if dimension.dtype is not None:
        return holds(dimension.dtype, values)
    return holds(np.uint8, values) and bool(values.max(initial=0) <= dimension.max)
