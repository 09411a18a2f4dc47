"""E57: every scan, moved by its pose, without its invalid points."""

from typing import Any

import numpy as np

from octree_cli import progress
from octree_cli.errors import DataError
from octree_cli.formats.source import Points, Source, allocate, count_mismatch

try:
    import pye57
    from pye57 import libe57
except ImportError:
    raise DataError("reading E57 needs pye57; run: pip install pye57") from None

_CARTESIAN = ["cartesianX", "cartesianY", "cartesianZ"]
_SPHERICAL = ["sphericalRange", "sphericalAzimuth", "sphericalElevation"]
_NO_ROTATION, _NO_TRANSLATION = [1.0, 0, 0, 0], [0.0, 0, 0]
_BATCH = 1 << 20


def read(source: Source) -> Points:
    if source.path is None:
        raise DataError("E57 cannot be read from a pipe")
    try:
        with pye57.E57(str(source.path)) as file:
            scans = [file.get_header(index) for index in range(file.scan_count)]
            dtype = np.float32 if all(map(_stays_float32, scans)) else np.float64
            batches = [batch for scan in scans for batch in _read_scan(file, scan, dtype)]
    except libe57.E57Exception as error:
        raise DataError(f"cut short or damaged E57: {str(error).strip().splitlines()[0]}") from None
    points = allocate(sum(map(len, batches)), dtype)
    return np.concatenate(batches, out=points) if batches else points


def _read_scan(file: Any, scan: Any, dtype: type[np.floating[Any]]) -> list[Points]:
    axes = next((a for a in (_CARTESIAN, _SPHERICAL) if set(a) <= set(scan.point_fields)), None)
    if axes is None:
        raise DataError("a scan has neither Cartesian nor spherical coordinates")
    if not scan.point_count:
        return []
    state = "cartesianInvalidState" if axes is _CARTESIAN else "sphericalInvalidState"
    fields = [name for name in (*axes, state) if name in scan.point_fields]
    columns, buffers = file.make_buffers(fields, _BATCH)
    rotation, translation = _pose(scan)

    batches, held = [], 0
    reader = scan.points.reader(buffers)
    try:
        while count := reader.read():
            points = np.column_stack([columns[name][:count] for name in axes])
            if state in columns:
                points = points[columns[state][:count] == 0]
            if axes is _SPHERICAL:
                points = pye57.utils.convert_spherical_to_cartesian(points)
            if (rotation, translation) != (_NO_ROTATION, _NO_TRANSLATION):
                points = file.to_global(points, rotation, np.array(translation))
            batches.append(allocate(len(points), dtype))
            batches[-1][:] = points
            progress.report(held := held + count, scan.point_count)
    finally:
        reader.close()
    if held != scan.point_count:
        raise count_mismatch(scan.point_count, held)
    return batches


def _pose(scan: Any) -> tuple[list[float], list[float]]:
    """By name: pye57 takes the parts in the file's order, which writers differ on."""

    def part(name: str, keys: str, default: list[float]) -> list[float]:
        if not scan.node.isDefined(f"pose/{name}"):
            return default
        return [scan.node["pose"][name][key].value() for key in keys]

    return part("rotation", "wxyz", _NO_ROTATION), part("translation", "xyz", _NO_TRANSLATION)


def _stays_float32(scan: Any) -> bool:
    prototype = libe57.StructureNode(scan.points.prototype())
    fields = [prototype[name] if name in scan.point_fields else None for name in _CARTESIAN]
    return _pose(scan) == (_NO_ROTATION, _NO_TRANSLATION) and all(
        isinstance(field, libe57.FloatNode) and field.precision() == libe57.E57_SINGLE
        for field in fields
    )
