"""The layout of a LAS output: its grid, its point format, and where each field goes."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.fields import AXES, is_numeric, unused_name
from octree_cli.cloud.formats.paths import Target
from octree_cli.cloud.formats.writers.las_units import Conversions, with_time_kind
from octree_cli.cloud.las import grid
from octree_cli.cloud.las.extras import MOST_EXTRAS, NAME_BYTES, Extra
from octree_cli.cloud.las.layout import (
    FORMATS,
    Layout,
    formats_that_hold,
    point_format,
    standard_names,
)
from octree_cli.cloud.names import COLOURS, LAS_NAMES, SCAN_ANGLE_DEGREES
from octree_cli.cloud.ranges import Range
from octree_cli.space.bounds import host_bounds

_MOST_LEGACY_POINTS = 2**32 - 1  # in the count of a header before LAS 1.4
_STAND_INS = {"b1": "u1", "f2": "f4"}


class Plan(NamedTuple):
    layout: Layout
    is_compressed: bool
    conversions: Conversions
    standard: list[str]  # unpacked fields that go to the standard field of their name
    cleared: list[str]  # standard fields that cannot hold the new values of their name
    extras: dict[str, int]  # the index of the new extra that each other field goes to
    left_out: list[str]


def measure(cloud: Cloud) -> dict[Any, Range]:
    low, high, finite = host_bounds(cloud.points)
    ranges: dict[Any, Range] = {
        name: Range(low[axis], high[axis], False, finite) for axis, name in enumerate(AXES)
    }
    if cloud.las is None:
        for axis, name in enumerate(AXES):
            decimals = grid.decimals_needed(cloud.points[:, axis])
            ranges["decimals", name] = Range(decimals, decimals)
    standard = {
        *LAS_NAMES,
        *COLOURS,
        SCAN_ANGLE_DEGREES,
        *(cloud.las.layout.standard_names if cloud.las else ()),
    }
    return ranges | {n: cloud.range_in_source(n) for n in cloud.unpacked if n in standard}


def plan(head: Cloud, ranges: dict[Any, Range], target: Target, allowed: range = FORMATS) -> Plan:
    """A cloud from LAS keeps as much of its layout as its points and fields allow."""
    layout = _with_grid(head.las.layout if head.las else Layout.new(), ranges)
    layout, loose = _without_replaced_extras(layout, head)
    conversions = Conversions.of(head, ranges)
    loose, filled = [name for name in loose if name not in conversions.absorbed], conversions.filled

    def held_by(format_id: int) -> list[str]:
        names = [name for name in loose if name in ranges and name in standard_names(format_id)]
        names = [name for name in names if name not in filled]
        if "red" not in layout.standard_names:
            names = [name for name in names if name not in COLOURS]
        return [n for n in names if _holds(format_id, n, head.field(n).dtype, ranges[n])]

    formats = [one for one in formats_that_hold([layout.format_id]) if one in allowed]
    formats = [one for one in formats if set(filled) <= set(standard_names(one))]
    layout = layout.with_format(max(formats, key=lambda one: len(held_by(one))))
    standard = held_by(layout.format_id)
    layout = with_time_kind(layout, head, ranges)
    if head.system != (head.las.layout.system if head.las else None):
        layout = layout.with_system(head.system)

    others = [name for name in loose if name not in standard]
    layout, extras = _with_extras(layout, head, others)
    # PDAL looks for extra bytes only in LAS 1.4.
    if extras or ranges["x"].finite > _MOST_LEGACY_POINTS:
        layout = layout.with_minor_version(4)
    cleared = [name for name in others if name in layout.standard_names and name not in filled]
    left_out = [f"the field {name}" for name in others if name not in extras] + [
        f"the standard {name}, which cannot hold the values (they are in {name}_raw)"
        for name in cleared
        if name in extras
    ]
    return Plan(layout, target.suffix == ".laz", conversions, standard, cleared, extras, left_out)


def _with_grid(layout: Layout, ranges: dict[Any, Range]) -> Layout:
    grids = []
    for name, scale, offset in zip(AXES, layout.scales, layout.offsets, strict=True):
        if decimals := ranges.get(("decimals", name)):
            scale = float(f"1e-{decimals.high}")
        grids.append(grid.fitted(scale, offset, ranges[name].low, ranges[name].high))
    scales, offsets = zip(*grids, strict=True)
    return replace(layout, scales=scales, offsets=offsets)


def _without_replaced_extras(layout: Layout, head: Cloud) -> tuple[Layout, list[str]]:
    """The layout without the extras that were set anew, and the fields that it then lacks."""
    replaced = {
        slot.extra
        for name, slot in layout.slots.items()
        if name in head.unpacked
        or layout.extras[slot.extra].name in head.unpacked.keys() - set(layout.names)
    }
    siblings = [name for name, slot in layout.slots.items() if slot.extra in replaced]
    kept = tuple(extra for index, extra in enumerate(layout.extras) if index not in replaced)
    return replace(layout, extras=kept), list(dict.fromkeys([*head.unpacked, *siblings]))


def _holds(format_id: int, name: str, dtype: np.dtype[Any], values: Range) -> bool:
    dimension = point_format(format_id).dimension_by_name(name)
    if dimension.dtype == np.float64:
        return values.fits_float64(dtype)
    if dimension.dtype == np.float32:
        return bool(np.can_cast(dtype, np.float32))
    return values.is_whole_within(dimension.min, dimension.max)


def _with_extras(layout: Layout, head: Cloud, names: list[str]) -> tuple[Layout, dict[str, int]]:
    """The layout with an extra for each field that can have one, and the indices of those."""
    extras, indices = list(layout.extras), {}
    reserved = {*layout.point_format.dimension_names, *layout.point_format.dtype().names}
    for name in names:
        dtype = head.field(name).dtype
        if not is_numeric(dtype) or dtype.itemsize > 8 or len(extras) == MOST_EXTRAS:
            continue
        spelt = f"{name}_raw" if name in reserved else head.name_in_files(name)
        encoded, taken = spelt.encode(errors="replace"), {extra.name for extra in extras}
        short = encoded[:NAME_BYTES].decode(errors="ignore")
        if short in taken:
            short = unused_name(encoded[: NAME_BYTES - 4].decode(errors="ignore"), taken)
        stored = np.dtype(_STAND_INS.get(dtype.str[1:], dtype.str[1:]))
        indices[name] = len(extras)
        extras.append(Extra.of_type(short, stored))
    return replace(layout, extras=tuple(extras)), indices
