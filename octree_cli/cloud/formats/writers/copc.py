"""COPC: LAZ 1.4 with a chunk for each node of an octree, in which each level adds detail."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.formats.copc import ENTRY, INFO, IS_PAGE
from octree_cli.cloud.formats.paths import Target
from octree_cli.cloud.formats.writers import las, las_plan, laz
from octree_cli.cloud.formats.writers.copc_nodes import (
    GRID_LEVELS,
    LAST_LEVEL,
    Levels,
    Node,
    in_time_order,
    sort,
)
from octree_cli.cloud.formats.writers.las_plan import measure
from octree_cli.cloud.las.layout import Layout, formats_that_hold, standard_names
from octree_cli.cloud.las.points import LasPoints
from octree_cli.cloud.las.records import COPC_HIERARCHY, COPC_INFO, Record
from octree_cli.cloud.ranges import Range
from octree_cli.runtime import memory, parallel, progress
from octree_cli.runtime.limits import require_indexable
from octree_cli.space import morton
from octree_cli.space.morton import Cube

__all__ = ["measure", "plan", "write"]

_FORMATS = range(6, 9)
_WITHOUT_WAVEFORMS = {4: 1, 5: 3, 9: 6, 10: 8}
_BYTES_TO_SORT = 48  # for each point
_POINTS_AT_ONCE = 1 << 21
_LEVELS_IN_A_PAGE, _LARGEST_SINGLE_PAGE = 4, 1 << 12
_ROUNDING_STEPS = 8  # of float64, by which readers may differ about a node's face


class Plan(NamedTuple):
    las: las_plan.Plan
    device: str


class Chunk(NamedTuple):
    points: int
    data: Any  # compressed


def plan(head: Cloud, ranges: dict[Any, Range], target: Target) -> Plan:
    made = las_plan.plan(_in_copc_format(head), ranges, target, _FORMATS)
    layout, left_out = made.layout.in_version_1_4().without_waveforms(), list(made.left_out)
    if len(layout.extended_records) < len(made.layout.extended_records):
        left_out.append("the waveforms, which COPC cannot hold")
    if (system := layout.system) and system.crs and not system.text:
        layout = layout.with_system(system)  # as WKT
    info = Record(*COPC_INFO, bytes(INFO.size), b"COPC info")
    layout = replace(layout, records=(info, *layout.records), padding=b"")
    return Plan(made._replace(layout=layout, left_out=left_out), target.device)


def _in_copc_format(head: Cloud) -> Cloud:
    """The head in a point format that COPC allows. The fields of waveforms become extra bytes."""
    if head.las is None:
        return head
    own = head.las.layout.format_id
    plain = _WITHOUT_WAVEFORMS.get(own, own)
    layout = head.las.layout.with_format(formats_that_hold([plain, _FORMATS.start])[0])
    loose = {n: head.field(n) for n in standard_names(own) if n not in standard_names(plain)}
    return head.replaced(las=LasPoints.zeros(layout, 0), unpacked=head.unpacked | loose)


def write(file: BinaryIO, plan: Plan, chunks: Iterable[Cloud]) -> list[str]:
    layout, totals = plan.las.layout, las.Totals()
    row_size, batches = layout.row_type.itemsize, list[NDArray[np.uint8]]()
    for batch in las.packed(plan.las, chunks, totals):
        batches.append(np.asarray(batch))
        require_indexable(count := totals.bounds.finite)
        memory.require(count * (row_size + _BYTES_TO_SORT), f"sorting {count:,} points for COPC")
    rows = np.concatenate([np.zeros(0, np.uint8), *batches]).reshape(-1, row_size)
    del batches
    points, cube, nodes = LasPoints(layout, rows), cube_for(layout, totals), {}
    if len(rows):
        with progress.task("making the levels of detail"):
            nodes = compressed_nodes(points, Levels(sort(points, cube, plan.device)))[0]
    return assemble(file, plan, totals, cube, nodes)


def cube_for(layout: Layout, totals: las.Totals) -> Cube:
    """The cube of the header's box, from which some readers take it.

    It is larger than the points' by a few last digits, so that no face of a node comes within
    rounding of the LAS grid, and every reader finds each point inside its node.
    """
    low, high = box = totals.box(layout)
    span, scales = float((high - low).max()), np.abs(layout.scales)
    if not span:
        return Cube(tuple(low.tolist()), float(scales.max()))
    rounding = _ROUNDING_STEPS * math.ulp(float(abs(box).max()) + span)
    faces = np.arange(1, 2**LAST_LEVEL + 1)[:, None]

    def clear_levels(size: float) -> int:
        """The number of levels, from the root, with no node face within rounding of the grid."""
        positions = low + size * faces / 2**LAST_LEVEL
        steps = (positions - layout.offsets) / scales
        is_close = abs(steps - np.rint(steps)) * scales < rounding / 2
        is_close &= positions < high + rounding
        close = faces[is_close.any(axis=1), 0]
        return LAST_LEVEL + 1 - int((close & -close).max(initial=0)).bit_length()

    growths = [rounding * 2**power for power in range(16)]
    sizes = [span + growth for growth in growths if growth < max(scales.min() / 8, 2 * rounding)]
    longest = int((high - low).argmax())
    sizes = [float(low[longest] + size - low[longest]) for size in sizes]  # as a reader finds them
    return Cube(tuple(low.tolist()), max(sizes, key=clear_levels))


def compressed_nodes(
    points: LasPoints, levels: Levels
) -> tuple[dict[Node, Chunk], dict[Node, NDArray[np.int32]]]:
    """The chunks of the nodes that lie wholly in these points, and the rows of the shared ones."""
    nodes = list(levels.nodes())
    own, shared = dict[Node, NDArray[np.int32]](), dict[Node, NDArray[np.int32]]()
    for members, rows in zip(nodes, parallel.each(levels.rows_of, nodes), strict=True):
        if len(rows):
            (shared if members.is_shared else own)[members.node] = rows
    return compressed(points, own), shared


def compressed(points: LasPoints, nodes: Mapping[Node, NDArray[Any]]) -> dict[Node, Chunk]:
    """The compressed chunk of each node, from its points' rows in the input's order."""

    def ordered(node: Node) -> memoryview:
        return in_time_order(points.take(nodes[node])).rows.reshape(-1).data

    chunks, waiting = dict[Node, Chunk](), list(nodes)
    while waiting:
        some, count = [], 0
        while waiting and count < _POINTS_AT_ONCE:
            some.append(waiting.pop())
            count += len(nodes[some[-1]])
        found = laz.compressed_chunks(points.layout, parallel.each(ordered, some))
        chunks |= {n: Chunk(len(nodes[n]), data) for n, data in zip(some, found, strict=True)}
        progress.report(len(chunks), len(nodes))
    return chunks


def assemble(
    file: BinaryIO, plan: Plan, totals: las.Totals, cube: Cube, chunks: Mapping[Node, Chunk]
) -> list[str]:
    """Writes the file, coarse levels first. Returns the names of what it could not hold."""
    layout, nodes = plan.las.layout, sorted(chunks)
    box = totals.box(layout)
    if (extents := box[1] - box[0]).any():
        box[1, extents.argmax()] = box[0, extents.argmax()] + cube.size
    totals = replace(totals, stated_box=box)

    las.write_front(file, plan.las, totals)
    counts = dict[Node, int]()

    def in_order() -> Iterator[Chunk]:
        for node in nodes:
            chunk = chunks[node]  # only once, since it may come from a disk
            counts[node] = chunk.points
            yield chunk

    starts = laz.write_chunks(file, layout, in_order())
    entries = {n: (starts[i], starts[i + 1] - starts[i], counts[n]) for i, n in enumerate(nodes)}
    hierarchy = Record(*COPC_HIERARCHY, b"", b"COPC hierarchy")
    pages, root = _pages(entries, file.tell() + len(hierarchy.head(extended=True)))

    times, half = totals.ranges.get("gps_time", Range()), cube.size / 2
    centre = [start + half for start in cube.origin]
    time_range = (times.low, times.high) if times.finite else (0, 0)
    info = INFO.pack(*centre, half, cube.cell_size(GRID_LEVELS), *root, *time_range)
    records = layout.records[0]._replace(content=info), *layout.records[1:]
    extended = hierarchy._replace(content=pages), *layout.extended_records
    finished = plan.las._replace(layout=replace(layout, records=records, extended_records=extended))
    las.write_front(file, finished, totals, las.write_records(file, extended, extended=True))
    return las.losses(plan.las, totals)


def _pages(entries: Mapping[Node, Sequence[int]], start: int) -> tuple[bytes, tuple[int, int]]:
    """The hierarchy's bytes, which will lie at `start`, and the root page's start and size.

    An entry has a chunk's start, size and points. Their ancestors are listed too, if need be empty.
    """
    every = {Node(0, 0)} | {_ancestor(n, level) for n in entries for level in range(n.level + 1)}
    step = _LEVELS_IN_A_PAGE if len(every) > _LARGEST_SINGLE_PAGE else LAST_LEVEL + 1
    pages: dict[Node, list[Node]] = {}
    for node in sorted(every):
        pages.setdefault(_ancestor(node, node.level // step * step), []).append(node)
        if node.level and not node.level % step:
            pages[_ancestor(node, node.level - step)].append(node)
    places = {}
    for top, nodes in pages.items():
        places[top] = start, len(nodes) * ENTRY.itemsize
        start += places[top][1]

    listed = [(top, node) for top, nodes in pages.items() for node in nodes]
    table = np.zeros(len(listed), ENTRY)
    table["level"] = [node.level for _, node in listed]
    table["cell"] = morton.decode(np.array([node.key for _, node in listed], np.int64))
    table[["start", "size", "points"]] = [
        (*places[node], IS_PAGE) if node in places and node != top else entries.get(node, (0, 0, 0))
        for top, node in listed
    ]
    return table.tobytes(), places[Node(0, 0)]


def _ancestor(node: Node, level: int) -> Node:
    return Node(level, node.key >> 3 * (node.level - level))
