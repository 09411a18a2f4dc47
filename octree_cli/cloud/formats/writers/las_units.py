"""Fields that LAS stores in another unit or depth than their source did."""

from typing import Any, NamedTuple, Self

import numpy as np

from octree_cli.cloud import colours, intensities
from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.fields import Fields, is_numeric
from octree_cli.cloud.las.layout import FIRST_EXTENDED_FORMAT, Layout
from octree_cli.cloud.names import COLOURS, SCAN_ANGLE_DEGREES, SCAN_ANGLE_UNIT
from octree_cli.cloud.ranges import Range

_WIDEST_ANGLE = 180
_LONGEST_WEEK_TIME = 2 * 604_800  # seconds; a flight may run on past the week's end


class Conversions(NamedTuple):
    """How a cloud's colours, intensities and scan angles become LAS's standard fields."""

    full_colour: int | None  # the depth of colours that are to become 16-bit
    intensity_limits: intensities.Limits | None
    angles: dict[str, float]  # the fields that make up `scan_angle`, with their units in degrees
    absorbed: list[str]  # the fields that convert well enough to need no extra bytes

    @classmethod
    def of(cls, head: Cloud, ranges: dict[Any, Range]) -> Self:
        full, angles, limits = _full_colour(head, ranges), _angles(head, ranges), None
        absorbed = list(angles)
        if full and full != colours.FRACTIONS and colours.are_whole(ranges):
            absorbed += [*COLOURS, *colours.deep_names(head.unpacked, full)]
        if "intensity" in head.unpacked and is_numeric(head.field("intensity").dtype):
            limits = intensities.limits_for(head, ranges["intensity"])
            if limits == intensities.AS_IN_LAS and ranges["intensity"].fits(np.uint16):
                limits = None  # the standard field holds them as they are
        return cls(full, limits, angles, absorbed)

    @property
    def filled(self) -> list[str]:
        """The standard fields that `values` gives."""
        names = list(COLOURS) if self.full_colour else []
        if self.intensity_limits:
            names.append("intensity")
        if self.angles:
            names.append("scan_angle")
        return names

    def values(self, cloud: Cloud) -> Fields:
        values = colours.in_16_bits(cloud.unpacked, self.full_colour) if self.full_colour else {}
        if self.intensity_limits:
            values["intensity"] = intensities.in_16_bits(cloud, self.intensity_limits)
        for name, unit in self.angles.items():  # after a merge, a point has 0 or NaN in all but one
            steps = np.rint(np.nan_to_num(cloud.field(name)) * np.float64(unit / SCAN_ANGLE_UNIT))
            values["scan_angle"] = np.where(steps, steps, values.get("scan_angle", 0))
        return values


def with_time_kind(layout: Layout, head: Cloud, ranges: dict[Any, Range]) -> Layout:
    """The layout, flagged with the kind of GPS time that the source declares or its values show."""
    if "gps_time" not in head.unpacked:
        return layout
    times, is_standard = ranges["gps_time"], head.origin.has_standard_time
    if is_standard is None:
        is_standard = times.low < 0 or times.high > _LONGEST_WEEK_TIME
    # The flag came with LAS 1.2.
    return layout.with_minor_version(2 * is_standard).with_time_kind(is_standard)


def _full_colour(head: Cloud, ranges: dict[Any, Range]) -> int | None:
    if not all(n in head.unpacked and is_numeric(head.field(n).dtype) for n in COLOURS):
        return None
    dtype = head.field("red").dtype
    full = colours.full_colour(dtype, ranges)
    # Dark colours that were read from LAS, and perhaps changed, are 16-bit already.
    return colours.WORDS if head.las and full == colours.BYTES and dtype == np.uint16 else full


def _angles(head: Cloud, ranges: dict[Any, Range]) -> dict[str, float]:
    """The fields that hold a scan angle, each with its unit in degrees."""
    if head.las and head.las.layout.format_id < FIRST_EXTENDED_FORMAT:
        return {}
    units = {}
    for name in ("scan_angle_rank", SCAN_ANGLE_DEGREES):  # the finer overrules
        if name in head.unpacked and is_numeric(head.field(name).dtype):
            if max(-ranges[name].low, ranges[name].high) <= _WIDEST_ANGLE:
                units[name] = 1.0
            elif ranges[name].fits(np.int16):  # too large for degrees
                units[name] = SCAN_ANGLE_UNIT
    if units and not head.las and ranges.get("scan_angle", Range(is_whole=False)).fits(np.int16):
        units["scan_angle"] = SCAN_ANGLE_UNIT
    return units
