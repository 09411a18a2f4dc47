"""The fields of an E57 file: one type for all its scans, and the limits that those declare."""

from typing import Any

import numpy as np
from pye57 import libe57

from octree_cli.cloud.colours import BYTES, WORDS, rounded_to_16_bits
from octree_cli.cloud.fields import Fields, named_fields, narrowed
from octree_cli.cloud.intensities import Limits
from octree_cli.cloud.names import COLOURS, NORMALS
from octree_cli.cloud.ranges import Range

NORMAL_NAMES = ["nor:normalX", "nor:normalY", "nor:normalZ"]
_COLOUR_NAMES = ["colorRed", "colorGreen", "colorBlue"]
_USUAL_NAMES = dict(zip([*_COLOUR_NAMES, *NORMAL_NAMES], [*COLOURS, *NORMALS], strict=True))
_INVALID_FLAGS = {"intensity": "isIntensityInvalid", "timeStamp": "isTimeStampInvalid"}
_INVALID_FLAGS |= dict.fromkeys(_COLOUR_NAMES, "isColorInvalid")


class ScanFields:
    def __init__(self, scans: list[Any]) -> None:
        """Colours are bytes if every scan's are, and otherwise 16-bit where all have limits."""
        self._types = _field_types(scans)
        self._colour_limits = [
            {name: _limits(scan, "color", name) for name in _COLOUR_NAMES if name in declared(scan)}
            for scan in scans
        ]
        limits = {ends for of_scan in self._colour_limits for ends in of_scan.values()}
        self._scales_colours = bool(limits - {(0, BYTES)}) and None not in limits
        if limits and None not in limits:
            dtype = np.dtype(np.uint16 if self._scales_colours else np.uint8)
            self._types |= {name: dtype for name in _COLOUR_NAMES if name in self._types}
        self.ranges = dict.fromkeys(COLOURS, Range(0, WORDS)) if self._scales_colours else {}
        self.intensity_limits = _intensity_limits(scans)

    def of_batch(self, scan: int, count: int, values: Fields) -> Fields:
        """The fields for a scan's float64 values. A missing colour is 0, any other field NaN."""
        fields = {}
        for name, dtype in self._types.items():
            column = values.get(name, np.full(count, np.nan))
            if (flag := _INVALID_FLAGS.get(name)) in values:
                column = np.where(values[flag] == 1, np.nan, column)
            if self._scales_colours and (limits := self._colour_limits[scan].get(name)):
                low, high = limits
                scale = 256 if limits == (0, BYTES) else WORDS / (high - low)
                column = rounded_to_16_bits((column - low) * scale)
            elif name in _COLOUR_NAMES:
                column = np.nan_to_num(column).clip(0, BYTES if dtype == np.uint8 else None)
            fields[_USUAL_NAMES.get(name, name)] = column.astype(dtype)
        return named_fields(fields.items())


def declared(scan: Any) -> dict[str, Any]:
    """The declarations of a scan's numeric fields, apart from the coordinates."""
    prototype = libe57.StructureNode(scan.points.prototype())
    numeric = libe57.FloatNode, libe57.IntegerNode, libe57.ScaledIntegerNode
    return {
        name: prototype[name]
        for name in scan.point_fields
        if not name.startswith(("cartesian", "spherical")) and isinstance(prototype[name], numeric)
    }


def _field_types(scans: list[Any]) -> dict[str, np.dtype[Any]]:
    """Each field's type: an integer if every scan declares one, else float64, with NaN for gaps."""
    by_scan = [declared(scan) for scan in scans if scan.point_count]
    names, types = dict.fromkeys(name for fields in by_scan for name in fields), {}
    for name in names:
        nodes = [fields.get(name) for fields in by_scan]
        may_be_invalid = _INVALID_FLAGS.get(name) in names
        if all(isinstance(node, libe57.IntegerNode) for node in nodes) and not may_be_invalid:
            ends = [end for node in nodes if node for end in (node.minimum(), node.maximum())]
            types[name] = narrowed(np.array(ends)).dtype
        else:
            types[name] = np.dtype(np.float64)
    return types


def _intensity_limits(scans: list[Any]) -> Limits:
    """The limits, once or for each scan. Empty unless every scan with intensities declares them."""
    found = {
        number: _limits(scan, "intensity", "intensity")
        for number, scan in enumerate(scans)
        if "intensity" in scan.point_fields and scan.point_count
    }
    distinct = {limits for limits in found.values() if limits}
    if None in found.values():
        return ()
    if len(distinct) < 2:
        return tuple(distinct)
    return tuple(found.get(number) or (0, 1) for number in range(len(scans)))


def _limits(scan: Any, kind: str, name: str) -> tuple[float, float] | None:
    """A field's declared limits, or None. A colour falls back on those of its integer type."""
    paths = [f"{kind}Limits/{name}{end}" for end in ("Minimum", "Maximum")]
    candidates = []
    if all(map(scan.node.isDefined, paths)):
        nodes = [scan.node[f"{kind}Limits"][path.partition("/")[2]] for path in paths]
        candidates.append([getattr(node, "scaledValue", None) or node.value for node in nodes])
    if kind == "color":
        node = declared(scan)[name]
        if isinstance(node, libe57.IntegerNode) and node.maximum() <= WORDS:
            candidates.append([node.minimum, node.maximum])
    ends = ((float(low()), float(high())) for low, high in candidates)
    return next(((low, high) for low, high in ends if -np.inf < low < high < np.inf), None)
