"""One LAS layout for the points of several."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from octree_cli.cloud.las.extras import Extra
from octree_cli.cloud.las.grid import common_scale
from octree_cli.cloud.las.layout import SOURCE_ID, Layout, formats_that_hold
from octree_cli.cloud.las.records import Record


def merged_layout(layouts: Sequence[Layout]) -> tuple[Layout, list[str]]:
    """A layout with the first one's header and offsets, and the names of what it leaves out.

    It has only the extras that all layouts share. The caller must unpack the others.
    """
    first = layouts[0]
    scales = tuple(
        common_scale([one.scales[axis] for one in layouts], [one.offsets[axis] for one in layouts])
        for axis in range(3)
    )
    records, differing = _merged_records([one.records for one in layouts])
    extended, differing_extended = _merged_records([one.extended_records for one in layouts])
    layout = replace(
        first,
        scales=scales,
        extras=_common_extras(layouts),
        records=records,
        extended_records=extended,
    )
    layout = layout.with_minor_version(max(one.minor_version for one in layouts))
    layout = layout.with_format(formats_that_hold({one.format_id for one in layouts})[0])

    time_kinds = [one.has_standard_time for one in layouts if "gps_time" in one.standard_names]
    layout = layout.with_time_kind(time_kinds[0]) if time_kinds else layout
    differing += differing_extended
    kinds = ", ".join(f"{user.decode()} {number}" for user, number in differing)
    losses = {
        f"the later files' versions of records that differ ({kinds})": bool(kinds),
        "the later files' source IDs": len({one.header[SOURCE_ID] for one in layouts}) > 1,
        "which points have GPS week time and which standard time": len(set(time_kinds)) > 1,
    }
    return layout, [what for what, is_lost in losses.items() if is_lost]


def _common_extras(layouts: Sequence[Layout]) -> tuple[Extra, ...]:
    counts = [Counter(extra.meaning for extra in layout.extras) for layout in layouts]
    return tuple(
        extra
        for extra in layouts[0].extras
        if all(count[extra.meaning] == counts[0][extra.meaning] for count in counts)
    )


def _merged_records(
    files: list[tuple[Record, ...]],
) -> tuple[tuple[Record, ...], list[tuple[bytes, int]]]:
    """Each kind of record as the first file that has it gives it, and the kinds that differ."""
    kept, differing = list(files[0]), []
    for records in files[1:]:
        kinds = {record.kind for record in kept}
        for record in records:
            if record.declares_system:
                continue
            if record.kind not in kinds:
                kept.append(record)
            elif not any(one.kind == record.kind and one.content == record.content for one in kept):
                differing.append(record.kind)
    return tuple(kept), list(dict.fromkeys(differing))
