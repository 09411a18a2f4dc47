"""E57: every scan, moved by its pose, without its invalid points."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.crs import ReferenceSystem
from octree_cli.cloud.fields import Fields, Points, narrowed, unused_name
from octree_cli.cloud.formats.source import WHOLE, Source, allocate, count_mismatch
from octree_cli.cloud.merging import concatenated
from octree_cli.runtime import progress
from octree_cli.runtime.errors import DataError

try:
    import pye57
    from pye57 import libe57

    from octree_cli.cloud.formats.e57_fields import NORMAL_NAMES, ScanFields, declared
except ImportError:
    raise DataError("reading E57 needs pye57; run: pip install pye57") from None

_CARTESIAN = ["cartesianX", "cartesianY", "cartesianZ"]
_SPHERICAL = ["sphericalRange", "sphericalAzimuth", "sphericalElevation"]
_NO_ROTATION, _NO_TRANSLATION = [1.0, 0, 0, 0], [0.0, 0, 0]
_BATCH = 1 << 20

Batch = tuple[Points, Fields]


def read(source: Source) -> Iterator[Cloud]:
    if source.path is None:
        raise DataError("E57 cannot be read from a pipe")
    if source.part.number:
        return
    try:
        with pye57.E57(os.fsencode(source.path)) as file:
            scans = [file.get_header(index) for index in range(file.scan_count)]
            chunks = _chunks(file, scans, source.with_fields)
            yield from [concatenated(list(chunks))] if source.part == WHOLE else chunks
    except UnicodeDecodeError:  # in a message or a name of the library's
        raise DataError("damaged E57, or one whose descriptions are not UTF-8") from None
    except libe57.E57Exception as error:
        raise DataError(f"cut short or damaged E57: {str(error).strip().splitlines()[0]}") from None


def _chunks(file: Any, scans: list[Any], with_fields: bool) -> Iterator[Cloud]:
    """A cloud for each batch of points, after an empty one that has only the fields' types."""
    dtype = np.float32 if all(map(_stays_float32, scans)) else np.float64
    scan_fields = ScanFields(scans if with_fields else [])
    scan_numbers = narrowed(np.arange(len(scans)))
    root = file.root
    text = root["coordinateMetadata"].value() if root.isDefined("coordinateMetadata") else ""
    system = ReferenceSystem(text) if text.strip() else None

    def chunk(number: int, points: Points, values: Fields) -> Cloud:
        fields = scan_fields.of_batch(number, len(points), values)
        if with_fields and len(scans) > 1:
            fields[unused_name("scan", fields)] = scan_numbers[number].repeat(len(points))
        cloud = Cloud(points, fields, system).with_origin(
            ranges=scan_fields.ranges, intensity_limits=scan_fields.intensity_limits
        )
        return cloud.with_left_out("the scans' poses, descriptions and images")

    yield chunk(0, allocate(0, dtype), {})
    for number, scan in enumerate(scans):
        for points, values in _read_scan(file, scan, dtype, with_fields):
            yield chunk(number, points, values)


def _read_scan(
    file: Any, scan: Any, dtype: type[np.floating[Any]], with_fields: bool
) -> Iterator[Batch]:
    """Batches of a scan's valid points, moved by its pose, with their other values as float64."""
    axes = next((a for a in (_CARTESIAN, _SPHERICAL) if set(a) <= set(scan.point_fields)), None)
    if axes is None:
        raise DataError("a scan has neither Cartesian nor spherical coordinates")
    if not scan.point_count:
        return
    state = "cartesianInvalidState" if axes is _CARTESIAN else "sphericalInvalidState"
    fields = [name for name in (*axes, state) if name in scan.point_fields]
    columns, buffers = file.make_buffers(fields, _BATCH)
    rotation, translation = _pose(scan)
    others = declared(scan) if with_fields else {}
    for name in others:
        columns[name] = np.empty(_BATCH)
        buffers.append(
            libe57.SourceDestBuffer(file.image_file, name, columns[name], _BATCH, True, True)
        )

    held = 0
    reader = scan.points.reader(buffers)
    try:
        while count := reader.read():
            valid = np.arange(count)
            if state in columns:
                valid = valid[columns[state][:count] == 0]
            points = np.column_stack([columns[name][valid] for name in axes])
            values = {name: columns[name][valid] for name in others}
            if axes is _SPHERICAL:
                points = pye57.utils.convert_spherical_to_cartesian(points)
            if (rotation, translation) != (_NO_ROTATION, _NO_TRANSLATION):
                points = file.to_global(points, rotation, np.array(translation))
                if values.keys() >= set(NORMAL_NAMES):
                    normals = np.column_stack([values[name] for name in NORMAL_NAMES])
                    turned = file.to_global(normals, rotation, np.zeros(3))
                    values |= zip(NORMAL_NAMES, turned.T, strict=True)
            batch = allocate(len(points), dtype)
            batch[:] = points
            yield batch, values
            held += count
            progress.report(held, scan.point_count)
    finally:
        reader.close()
    if held != scan.point_count:
        raise count_mismatch(scan.point_count, held)


def _pose(scan: Any) -> tuple[list[float], list[float]]:
    """The rotation and the translation. pye57 relies on their parts' order, which writers vary."""

    def part(name: str, keys: str, default: list[float]) -> list[float]:
        if not scan.node.isDefined(f"pose/{name}"):
            return default
        return [scan.node["pose"][name][key].value() for key in keys]

    return part("rotation", "wxyz", _NO_ROTATION), part("translation", "xyz", _NO_TRANSLATION)


def _stays_float32(scan: Any) -> bool:
    """Whether the scan stores Cartesian float32, and has no pose to move it by."""
    prototype = libe57.StructureNode(scan.points.prototype())
    fields = [prototype[name] if name in scan.point_fields else None for name in _CARTESIAN]
    return _pose(scan) == (_NO_ROTATION, _NO_TRANSLATION) and all(
        isinstance(field, libe57.FloatNode) and field.precision() == libe57.E57_SINGLE
        for field in fields
    )
