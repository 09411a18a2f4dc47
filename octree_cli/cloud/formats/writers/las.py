"""LAS and LAZ. A cloud from either keeps its header, its records and its points' bytes."""

import io
import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.formats.writers import laz
from octree_cli.cloud.formats.writers.las_plan import Plan, measure, plan
from octree_cli.cloud.formats.writers.las_units import Conversions
from octree_cli.cloud.las import grid
from octree_cli.cloud.las.layout import FIRST_EXTENDED_FORMAT, Layout
from octree_cli.cloud.las.points import LasPoints
from octree_cli.cloud.las.records import EXTRA_BYTES, LASZIP, WAVEFORMS, Record
from octree_cli.cloud.ranges import Range, merged_ranges
from octree_cli.runtime import parallel
from octree_cli.space.bounds import NO_BOUNDS, Bounds, host_bounds, joined_bounds

__all__ = ["measure", "plan", "write"]

_COMPRESSED = 0x80  # a flag in the point format
_MOST_RETURNS = 15
# Positions in the header.
_SIZES_AND_LEGACY_COUNTS, _GRID_AND_BOUNDS, _WAVEFORMS_START, _EXTENDED_COUNTS = 96, 131, 227, 235
_TIME_RANGE = 375


@dataclass
class Totals:
    """What the header and the note on losses say about the points."""

    bounds: Bounds = NO_BOUNDS  # of the stored integers
    by_return: NDArray[np.int64] = field(default_factory=lambda: np.zeros(_MOST_RETURNS + 1, int))
    rounding_error: float = 0
    not_finite: int = 0
    ranges: dict[Any, Range] = field(default_factory=dict)  # see `_declared_ranges`
    stated_box: NDArray[np.float64] | None = None  # for the header, in place of `box`

    def box(self, layout: Layout) -> NDArray[np.float64]:
        """The low and the high corner of the points."""
        if not self.bounds.finite:
            return np.zeros((2, 3))
        corners: NDArray[np.float64] = np.array(self.bounds[:2]) * layout.scales + layout.offsets
        return np.sort(corners, axis=0)

    def add(self, other: Totals) -> None:
        self.bounds = joined_bounds([self.bounds, other.bounds])
        self.by_return += other.by_return
        self.rounding_error = max(self.rounding_error, other.rounding_error)
        self.not_finite += other.not_finite
        self.ranges = merged_ranges(self.ranges, other.ranges)


def write(file: BinaryIO, plan: Plan, chunks: Iterable[Cloud]) -> list[str]:
    return _write(file, plan, chunks, Totals())


def empty_file(layout: Layout) -> bytes:
    """A file from which the same layout is read. So extras still declare a range, as 0 to 0."""
    ranges = {
        (index, component): Range(0, 0, finite=1)
        for index, extra in enumerate(layout.extras)
        for component in range(math.prod(extra.dtype.shape))
    }
    as_it_is = Plan(layout, False, Conversions(None, None, {}, []), [], [], {}, [])
    _write(file := io.BytesIO(), as_it_is, [], Totals(ranges=ranges))
    return file.getvalue()


def _write(file: BinaryIO, plan: Plan, chunks: Iterable[Cloud], totals: Totals) -> list[str]:
    write_front(file, plan, totals)
    batches = packed(plan, chunks, totals)
    if plan.is_compressed:
        laz.compress(file, plan.layout, batches)
    else:
        file.writelines(batches)
    write_front(
        file, plan, totals, write_records(file, plan.layout.extended_records, extended=True)
    )
    return losses(plan, totals)


def write_front(
    file: BinaryIO, plan: Plan, totals: Totals, extended_starts: Sequence[int] = ()
) -> None:
    """All that comes before the points: first to make room, and again once they are counted."""
    layout, records = plan.layout, _records(plan, totals)
    file.seek(len(layout.header))
    write_records(file, records, extended=False)
    file.write(layout.padding)
    header = _header(plan, totals, file.tell(), len(records), extended_starts)
    file.seek(0)
    file.write(header)
    file.seek(0, io.SEEK_END)


def losses(plan: Plan, totals: Totals) -> list[str]:
    dropped = [f"the rows with NaN or infinity ({totals.not_finite:,})"] * bool(totals.not_finite)
    return [*dropped, *grid.rounding_loss(totals.rounding_error), *plan.left_out]


def packed(plan: Plan, chunks: Iterable[Cloud], totals: Totals) -> Iterator[memoryview]:
    """The bytes of each chunk's finite points."""
    for cloud in chunks:
        if host_bounds(cloud.points).finite < len(cloud):
            finite = np.flatnonzero(np.isfinite(cloud.points).all(axis=1))
            totals.not_finite += len(cloud) - len(finite)
            cloud = cloud.take(finite)
        las = LasPoints(
            plan.layout, np.empty((len(cloud), plan.layout.row_type.itemsize), np.uint8)
        )
        blocks = parallel.blocks(len(cloud), grid.BLOCK)
        for of_block in parallel.each(partial(_pack, plan, cloud, las), blocks):
            totals.add(of_block)
        yield las.rows.reshape(-1).data


def _pack(plan: Plan, cloud: Cloud, las: LasPoints, block: slice) -> Totals:
    """Fill a block of `las` from the same block of `cloud`."""
    cloud, las = cloud.view(block), las.view(block)
    las.rows[:] = cloud.las.in_layout(plan.layout).rows if cloud.las else 0
    values: dict[str, Any] = {} if cloud.las else {"return_number": 1, "number_of_returns": 1}
    values |= dict.fromkeys(plan.cleared, 0) | {name: cloud.field(name) for name in plan.standard}
    values |= plan.conversions.values(cloud)
    standard = las.standard()
    for name, column in values.items():
        dtype = plan.layout.point_format.dimension_by_name(name).dtype or np.uint8
        with np.errstate(invalid="ignore"):  # widening a signalling NaN
            standard[name] = np.broadcast_to(column, len(cloud)).astype(dtype)
    for name, index in plan.extras.items():
        las.extra(index)[:] = cloud.field(name)

    integers = las.integers()
    error = grid.encode(cloud.points, plan.layout.scales, plan.layout.offsets, integers)
    axes = np.ascontiguousarray(integers.T)
    bounds = Bounds(axes.min(axis=1).tolist(), axes.max(axis=1).tolist(), len(cloud))
    by_return = np.bincount(las.field("return_number"), minlength=_MOST_RETURNS + 1)
    return Totals(bounds, by_return, error, ranges=_declared_ranges(las))


def _declared_ranges(las: LasPoints) -> dict[Any, Range]:
    """Of `gps_time` in LAS 1.5 and COPC, and of each component of an extra that declares one."""
    ranges: dict[Any, Range] = {}
    for index, extra in enumerate(las.layout.extras):
        for component, found in enumerate(
            extra.stored_ranges(las.extra(index)) if extra.declares_range else ()
        ):
            ranges[index, component] = found
    if _has_time_range(las.layout):
        times = las.field("gps_time")
        ranges["gps_time"] = Range.of(times[times != 0])  # 0 stands for none
    elif las.layout.is_copc:
        ranges["gps_time"] = Range.of(np.ascontiguousarray(las.field("gps_time")))
    return ranges


def _has_time_range(layout: Layout) -> bool:
    has_room = layout.minor_version >= 5 and len(layout.header) >= _TIME_RANGE + 16
    return has_room and "gps_time" in layout.standard_names


def _records(plan: Plan, totals: Totals) -> list[Record]:
    records, descriptors = list(plan.layout.records), b""
    for index, extra in enumerate(plan.layout.extras):
        ranges = [totals.ranges[index, part] for part in range(3) if (index, part) in totals.ranges]
        descriptors += (extra.with_ranges(ranges) if extra.declares_range else extra).descriptor
    if descriptors:
        records.append(Record(*EXTRA_BYTES, descriptors, b"Extra Bytes Record"))
    if plan.is_compressed:
        records.append(Record(*LASZIP, laz.settings(plan.layout), b"LASzip"))
    return records


def write_records(file: BinaryIO, records: Sequence[Record], extended: bool) -> list[int]:
    """Returns where each starts."""
    starts = []
    for record in records:
        starts.append(file.tell())
        file.writelines([record.head(extended), record.content])
    return starts


def _header(
    plan: Plan, totals: Totals, points_start: int, records: int, extended_starts: Sequence[int]
) -> bytearray:
    """The layout's header, updated for the points and the records that were written."""
    layout, count, by_return = plan.layout, totals.bounds.finite, totals.by_return[1:].tolist()
    header, minor = bytearray(layout.header), layout.minor_version
    has_legacy_counts = (layout.format_id < FIRST_EXTENDED_FORMAT or minor < 4) and count < 2**32
    legacy = [count, *by_return[:5]] if has_legacy_counts else [0] * 6
    format_id = layout.format_id | _COMPRESSED * plan.is_compressed
    sizes = points_start, records, format_id, layout.row_type.itemsize
    struct.pack_into("<IIBH6I", header, _SIZES_AND_LEGACY_COUNTS, *sizes, *legacy)
    grid_and_bounds = *layout.scales, *layout.offsets, *_extent(layout, totals)
    struct.pack_into("<12d", header, _GRID_AND_BOUNDS, *grid_and_bounds)
    if minor >= 3:
        numbers = [record.number for record in layout.extended_records]  # writers misspell its user
        waveforms = (
            extended_starts[numbers.index(WAVEFORMS)]
            if extended_starts and WAVEFORMS in numbers
            else 0
        )
        struct.pack_into("<Q", header, _WAVEFORMS_START, waveforms)
    if minor >= 4:
        extended = min(extended_starts, default=0), len(extended_starts)
        struct.pack_into("<QIQ15Q", header, _EXTENDED_COUNTS, *extended, count, *by_return)
    if _has_time_range(layout):
        times = totals.ranges.get("gps_time", Range())
        ends = (times.high, times.low) if times.finite else (0, 0)
        struct.pack_into("<2d", header, _TIME_RANGE, *ends)
    return header


def _extent(layout: Layout, totals: Totals) -> list[float]:
    """The greatest and the least x, then y and z."""
    box = totals.box(layout) if totals.stated_box is None else totals.stated_box
    return list(box[::-1].T.flat)
