"""Several files as one cloud. Nothing is lost that `Origin.left_out` does not name."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud import colours, intensities
from octree_cli.cloud.cloud import Cloud, Origin
from octree_cli.cloud.crs import common_system
from octree_cli.cloud.fields import Fields, holds, is_numeric, unused_name
from octree_cli.cloud.names import COLOURS, missing_value
from octree_cli.cloud.ranges import Range, merged_ranges
from octree_cli.runtime import memory
from octree_cli.runtime.arrays import parallel_copy
from octree_cli.runtime.errors import DataError
from octree_cli.runtime.limits import require_indexable

if TYPE_CHECKING:
    from octree_cli.cloud.las.layout import Layout


LAS_RECORDS = "the LAS records"


class Schema:
    """The types, the LAS layout and the reference system that hold the points of several files.

    It depends on no point's values, so it can be made before any is read.
    """

    def __init__(self, clouds: Sequence[Cloud]) -> None:
        heads = [cloud.emptied() for cloud in clouds]
        self._system = common_system((head.origin.name, head.system) for head in heads)
        self._point_type = np.result_type(*{head.points.dtype for head in heads})
        self._layout, lost = self._merged_layout(heads)
        colour_types = {_colour_type(head) for head in heads} - {None}
        self._widens_colours = self._layout is None and len(colour_types) > 1
        self._scales_intensities = len(_intensity_limits(heads)) > 1

        unpacked = [self._unpacked(head) for head in heads]
        names = _unique(name for fields in unpacked for name in fields)
        self._types = {name: _merged_type(name, unpacked) for name in names}
        self._origin = _merged_origin(heads, lost, self._notes(heads, unpacked))

    def conform(self, cloud: Cloud) -> Cloud:
        """A file's points, or some of them, in this schema."""
        own, lost = self._unpacked(cloud), []
        fields = {}
        for name, dtype in self._types.items():
            if name not in own:
                filler = missing_value(name) if is_numeric(dtype) else ""
                fields[name] = np.full(len(cloud), filler, dtype)
                continue
            fields[name] = _cast(own[name], dtype)
            if own[name].dtype.kind in "iu" and dtype.kind == "f" and not holds(dtype, own[name]):
                lost.append(f"the last digits of {name}, which is too large for a float")
        left_out = _unique([*self._origin.left_out, *cloud.origin.left_out, *lost])
        ranges = dict(cloud.origin.ranges)
        if self._widens_colours:
            ranges |= dict.fromkeys(COLOURS, Range(0, colours.WORDS))
        if self._scales_intensities:
            ranges.pop("intensity", None)
        return cloud.replaced(
            points=cloud.points.astype(self._point_type, copy=False),
            unpacked=fields,
            las=cloud.las.in_layout(self._layout) if cloud.las and self._layout else None,
            system=self._system,
            origin=replace(self._origin, left_out=left_out, ranges=ranges),
        )

    def _merged_layout(self, heads: list[Cloud]) -> tuple[Layout | None, list[str]]:
        """A LAS layout if every file is LAS, and what it leaves out."""
        # The first layout gives the header, so it should be one that declares the system.
        ordered = sorted(heads, key=lambda head: head.system != self._system)
        layouts = [head.las.layout for head in ordered if head.las]
        if len(layouts) < len(heads):
            return None, [LAS_RECORDS] * any(layout.other_records for layout in layouts)
        from octree_cli.cloud.las.merging import merged_layout

        return merged_layout(layouts)

    def _unpacked(self, cloud: Cloud) -> Fields:
        """The fields that do not stay in the LAS bytes."""
        packed = cloud.las.layout.names_kept_in(self._layout) if cloud.las and self._layout else ()
        names = (name for name in cloud.fields if name in cloud.unpacked or name not in packed)
        fields = {name: cloud.field(name) for name in names}
        raw = fields.get("intensity")
        if self._scales_intensities and raw is not None and is_numeric(raw.dtype):
            limits = intensities.limits_for(cloud, cloud.range_in_source("intensity"))
            fields["intensity"] = intensities.in_16_bits(cloud, limits)
            fields[unused_name("intensity_raw", fields)] = raw
        return _with_16_bit_colours(fields) if self._widens_colours else fields

    def _notes(self, heads: list[Cloud], unpacked: list[Fields]) -> list[str]:
        """A note for the user if some files lack fields that others have."""
        packed = self._layout.standard_names if self._layout else ()
        lacking: dict[str, str] = {}
        for head, fields in zip(heads, unpacked, strict=True):
            has = {*fields, *head.fields, *(["scan_angle"] if self._layout else [])}
            for name in (*packed, *self._types):
                if name not in has:
                    lacking.setdefault(name, head.origin.name)
        if not lacking:
            return []
        return [
            f"some files lack {', '.join(lacking)}, such as {next(iter(lacking.values()))}; their "
            "points get 0 in a standard LAS field, and otherwise NaN or empty text"
        ]


def merged(clouds: list[Cloud]) -> Cloud:
    """The clouds' points in order. The list is emptied, so that each is freed once it is copied."""
    if len(clouds) > 1:
        schema = Schema(clouds)
        for index, cloud in enumerate(clouds):
            clouds[index] = schema.conform(cloud)
    return concatenated(clouds)


def concatenated(chunks: list[Cloud]) -> Cloud:
    """The chunks, which have one schema, as one cloud. The list is emptied, as in `merged`."""
    if len(chunks) == 1:
        return chunks.pop()
    rows, head = sum(map(len, chunks)), chunks[0].emptied()
    left_out = _unique(lost for chunk in chunks for lost in chunk.origin.left_out)
    ranges = reduce(merged_ranges, (chunk.origin.ranges for chunk in chunks))
    require_indexable(rows)
    # Each chunk is freed as it is copied, so room for the largest is enough.
    largest = max(sum(array.nbytes for array in _arrays(chunk)) for chunk in chunks)
    memory.require(largest, f"merging {rows:,} points")

    def room(array: NDArray[Any]) -> NDArray[Any]:
        return np.empty((rows, *array.shape[1:]), array.dtype)

    whole = head.replaced(
        points=room(head.points),
        unpacked={name: room(values) for name, values in head.unpacked.items()},
        las=head.las and replace(head.las, rows=room(head.las.rows)),
    )
    while chunks:
        chunk = chunks.pop()
        for target, source in zip(_arrays(whole), _arrays(chunk), strict=True):
            parallel_copy(target[rows - len(chunk) :], source)
        rows -= len(chunk)
    return whole.with_origin(left_out=left_out, ranges=ranges)


def merged_points(clouds: list[Cloud]) -> Cloud:
    """One cloud of all the `measured_points`. To save memory, the list's clouds get views of it."""
    if len(clouds) == 1:
        return clouds[0].bare()
    head, start = merged([cloud.emptied().bare() for cloud in clouds]), 0
    require_indexable(rows := sum(map(len, clouds)))
    points = np.empty((rows, 3), head.points.dtype)
    for index, cloud in enumerate(clouds):
        own = points[start : start + len(cloud)]
        start += len(cloud)
        measured = cloud.measured_points()
        parallel_copy(own, measured)
        if measured is cloud.points and measured.dtype == own.dtype:
            clouds[index] = cloud.replaced(points=own)
    return head.replaced(points=points)


def group_name(names: Sequence[str]) -> str:
    return names[0] + (f" and {len(names) - 1} more" if len(names) > 1 else "")


def _arrays(cloud: Cloud) -> list[NDArray[Any]]:
    return [cloud.points, *cloud.unpacked.values(), *([cloud.las.rows] if cloud.las else [])]


def _merged_type(name: str, files: list[Fields]) -> np.dtype[Any]:
    types = [fields[name].dtype for fields in files if name in fields]
    is_everywhere = len(types) == len(files)
    if not all(map(is_numeric, types)):
        return types[0] if is_everywhere and len(set(types)) == 1 else np.dtype(object)
    if not is_everywhere and np.isnan(missing_value(name)):
        types.append(np.dtype(np.float32))  # which has NaN
    return np.result_type(*set(types))


def _cast(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.hasobject and not values.dtype.hasobject:
        values = values.astype(str)
    return values.astype(dtype, copy=False)


def _colour_type(cloud: Cloud) -> str | None:
    if not all(name in cloud.fields for name in COLOURS):
        return None
    dtype = cloud.field("red").dtype
    return "fractions" if dtype.kind == "f" else dtype.name


def _with_16_bit_colours(fields: Fields) -> Fields:
    """The fields with 16-bit colours. Their type tells the depth, since dark values would not."""
    if not all(name in fields and is_numeric(fields[name].dtype) for name in COLOURS):
        return fields
    dtype = fields["red"].dtype
    full = {"uint8": colours.BYTES, "uint16": colours.WORDS}.get(dtype.name)
    full = full or colours.full_colour(dtype, {name: Range.of(fields[name]) for name in COLOURS})
    if full is None:
        raise DataError("the colours are neither fractions, bytes nor 16-bit, so they cannot merge")
    folded = colours.deep_names(fields, full)
    return {n: v for n, v in fields.items() if n not in folded} | colours.in_16_bits(fields, full)


def _intensity_limits(heads: list[Cloud]) -> set[intensities.Limits]:
    return {head.origin.intensity_limits for head in heads if "intensity" in head.fields}


def _merged_origin(heads: list[Cloud], lost: list[str], notes: list[str]) -> Origin:
    origins = [head.origin for head in heads]
    formats = {origin.format for origin in origins}
    limits = _intensity_limits(heads)
    times = {head.origin.has_standard_time for head in heads if "gps_time" in head.fields}
    return Origin(
        name=group_name([origin.name for origin in origins]),
        format=formats.pop() if len(formats) == 1 else "",
        comments=_unique(line for origin in origins for line in origin.comments),
        spellings={new: old for origin in origins[::-1] for new, old in origin.spellings.items()},
        left_out=_unique([*(what for origin in origins for what in origin.left_out), *lost]),
        notes=tuple(notes),
        offsets=tuple(np.abs([origin.offsets for origin in origins]).max(axis=0).tolist()),
        intensity_limits=limits.pop() if len(limits) == 1 else (),
        has_standard_time=times.pop() if len(times) == 1 else None,
        has_las=any(origin.has_las for origin in origins),
    )


def _unique[Item](items: Iterable[Item]) -> tuple[Item, ...]:
    return tuple(dict.fromkeys(items))
