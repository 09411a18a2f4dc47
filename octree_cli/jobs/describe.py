"""What `info` says about a cloud."""

from collections import Counter
from typing import Any

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.crs import system_facts
from octree_cli.cloud.formats.reading import CloudFile
from octree_cli.cloud.merging import concatenated
from octree_cli.cloud.ranges import Range, merged_ranges
from octree_cli.runtime import parallel
from octree_cli.runtime.errors import DataError
from octree_cli.search.kinds import Nearest
from octree_cli.space.bounds import host_bounds
from octree_cli.survey.searchers import searcher_of

_SAMPLES = 2000  # points whose nearest neighbour is measured
_MOST_COPIES = 15  # of a point, among which the nearest other one is still found
_MOST_CLASSES = 1000  # with more, the field holds something else


def describe(file: CloudFile) -> dict[str, Any]:
    """Only the coordinates are held in memory; the fields are measured chunk by chunk."""
    bare, ranges, classes = [], dict[str, Range](), Counter[Any]()
    for chunk in file.chunks():
        ranges = merged_ranges(ranges, _ranges(chunk))
        if "classification" in chunk.fields and len(classes) <= _MOST_CLASSES:
            classes.update(_counts(chunk.field("classification")))
        bare.append(chunk.bare())
    if len(classes) > _MOST_CLASSES:
        classes.clear()
    cloud = concatenated(bare)
    points = cloud.points
    low, high, finite = host_bounds(points)
    return {
        "format": chunk.origin.format,
        **({"copc": _is_copc(file)} if chunk.origin.format == "las" else {}),
        "points": finite,
        "dropped": len(points) - finite,
        "dtype": points.dtype.name,
        "min": low if finite else None,
        "max": high if finite else None,
        **system_facts(chunk.system),
        "spacing": spacing(cloud) if finite > 1 else None,
        "fields": {name: _field_facts(chunk.field(name).dtype, ranges[name]) for name in ranges},
        "classes": {str(n): classes[n] for n in sorted(classes)},
    }


def spacing(cloud: Cloud) -> float | None:
    """The median distance from a point to the nearest that is not its duplicate, in a sample.

    It is in the horizontal unit, or in metres where that is an angle.
    """
    points = cloud.points
    rows = np.random.default_rng(0).integers(len(points), size=_SAMPLES)
    sample = points if len(points) <= _SAMPLES else points[rows]
    try:
        distances, _ = searcher_of(cloud).nearest(Nearest(_MOST_COPIES + 1), sample, "cpu")
    except DataError:  # coordinates too large to measure between
        return None
    nearest = np.where(distances > 0, distances, np.inf).min(axis=1)
    nearest = nearest[np.isfinite(nearest)]
    return float(np.median(nearest)) if len(nearest) else None


def _is_copc(file: CloudFile) -> bool:
    """Whether the file has a COPC index that describes its chunks. No point is decoded."""
    everywhere = np.array([[-np.inf] * 3, [np.inf] * 3])
    return file.within(lambda _: everywhere, with_fields=False) is not None


def _ranges(chunk: Cloud) -> dict[str, Range]:
    def measure(name: str) -> Range:
        return Range.of(np.ascontiguousarray(chunk.field(name)))

    return dict(zip(chunk.fields, parallel.each(measure, chunk.fields), strict=True))


def _counts(classes: Any) -> dict[Any, int]:
    if classes.dtype == np.uint8:
        by_class = np.bincount(classes).tolist()
        return {number: count for number, count in enumerate(by_class) if count}
    if classes.dtype.kind == "f":
        classes = classes[np.isfinite(classes)]
    values, counts = np.unique(classes, return_counts=True)
    values = values.astype(np.int64) if Range.of(values).fits(np.int32) else values
    return dict(zip(values.tolist(), counts.tolist(), strict=True))


def _field_facts(dtype: np.dtype[Any], values: Range) -> dict[str, Any]:
    low, high = (values.low, values.high) if values.finite else (None, None)
    return {"type": "text" if dtype.hasobject else dtype.name, "min": low, "max": high}
