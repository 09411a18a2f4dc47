"""E57: every scan, moved by its pose, without its invalid points."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from octree_cli import progress
from octree_cli.errors import DataError
from octree_cli.formats.scan import Fields, Scan, named_fields, narrowed, unused_name
from octree_cli.formats.source import WHOLE, Points, Source, allocate, count_mismatch

try:
    import pye57
    from pye57 import libe57
except ImportError:
    raise DataError("reading E57 needs pye57; run: pip install pye57") from None

_CARTESIAN = ["cartesianX", "cartesianY", "cartesianZ"]
_SPHERICAL = ["sphericalRange", "sphericalAzimuth", "sphericalElevation"]
_NO_ROTATION, _NO_TRANSLATION = [1.0, 0, 0, 0], [0.0, 0, 0]
_NORMALS = ["nor:normalX", "nor:normalY", "nor:normalZ"]
_USUAL_NAMES = {"colorRed": "red", "colorGreen": "green", "colorBlue": "blue"} | dict(
    zip(_NORMALS, ("nx", "ny", "nz"), strict=True)
)
_BATCH = 1 << 20

Batch = tuple[Points, Fields]


def read(source: Source) -> Iterator[Scan]:
    if source.path is None:
        raise DataError("E57 cannot be read from a pipe")
    if source.share.part:
        return
    try:
        with pye57.E57(str(source.path)) as file:
            scans = [file.get_header(index) for index in range(file.scan_count)]
            dtype = np.float32 if all(map(_stays_float32, scans)) else np.float64
            by_scan = [_read_scan(file, scan, dtype, source.with_fields) for scan in scans]
            if source.share == WHOLE:
                yield _joined(list(map(list, by_scan)), dtype, source.with_fields)
            else:
                yield from (Scan(*batch) for scan in by_scan for batch in scan)
    except libe57.E57Exception as error:
        raise DataError(f"cut short or damaged E57: {str(error).strip().splitlines()[0]}") from None


def _joined(by_scan: list[list[Batch]], dtype: type[np.floating[Any]], with_fields: bool) -> Scan:
    batches = [batch for scan in by_scan for batch in scan]
    points = allocate(sum(len(part) for part, _ in batches), dtype)
    if batches:
        np.concatenate([part for part, _ in batches], out=points)
    if not with_fields:
        return Scan(points)

    def joined(name: str) -> Any:
        """NaN in the scans that do not have the field."""
        parts = [fields.get(name, np.full(len(part), np.nan)) for part, fields in batches]
        return narrowed(np.concatenate(parts))

    names = dict.fromkeys(name for _, fields in batches for name in fields)
    fields = named_fields((_USUAL_NAMES.get(name, name), joined(name)) for name in names)
    if len(by_scan) > 1:
        sizes = [sum(len(part) for part, _ in scan) for scan in by_scan]
        fields[unused_name("scan", fields)] = narrowed(np.arange(len(by_scan))).repeat(sizes)
    return Scan(points, fields, left_out=("the scans' poses, descriptions and images",))


def _read_scan(
    file: Any, scan: Any, dtype: type[np.floating[Any]], with_fields: bool
) -> Iterator[Batch]:
    axes = next((a for a in (_CARTESIAN, _SPHERICAL) if set(a) <= set(scan.point_fields)), None)
    if axes is None:
        raise DataError("a scan has neither Cartesian nor spherical coordinates")
    if not scan.point_count:
        return
    state = "cartesianInvalidState" if axes is _CARTESIAN else "sphericalInvalidState"
    fields = [name for name in (*axes, state) if name in scan.point_fields]
    columns, buffers = file.make_buffers(fields, _BATCH)
    rotation, translation = _pose(scan)
    others = _other_fields(scan) if with_fields else []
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
                if values.keys() >= set(_NORMALS):
                    normals = np.column_stack([values[name] for name in _NORMALS])
                    turned = file.to_global(normals, rotation, np.zeros(3))
                    values |= zip(_NORMALS, turned.T, strict=True)
            batch = allocate(len(points), dtype)
            batch[:] = points
            yield batch, values
            progress.report(held := held + count, scan.point_count)
    finally:
        reader.close()
    if held != scan.point_count:
        raise count_mismatch(scan.point_count, held)


def _other_fields(scan: Any) -> list[str]:
    prototype = libe57.StructureNode(scan.points.prototype())
    numeric = libe57.FloatNode, libe57.IntegerNode, libe57.ScaledIntegerNode
    return [
        name
        for name in scan.point_fields
        if not name.startswith(("cartesian", "spherical")) and isinstance(prototype[name], numeric)
    ]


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
