"""The tree by its definition, one node at a time. It shares no code with the package."""

import itertools
import math

import numpy as np


def brute_force_tree(points, depth, leaf_size=0, size=None, origin=None):
    rows = [row for row, point in enumerate(points.tolist()) if all(map(math.isfinite, point))]
    kept = points[rows].astype(np.float64)
    origin = kept.min(axis=0) if origin is None else origin
    size = size or float((kept.max(axis=0) - origin).max()) or 1.0
    cell_of = {
        row: [min(math.floor(offset / size * 2**depth), 2**depth - 1) for offset in offsets]
        for row, offsets in zip(rows, (kept - origin).tolist(), strict=True)
    }

    def key_of(cell):
        digits = zip(*(format(index, f"0{depth}b") for index in cell), strict=True)
        return int("".join(itertools.chain(*digits)), 2)

    rows.sort(key=lambda row: key_of(cell_of[row]))

    nodes = [{"level": 0, "cell": (0, 0, 0), "rows": rows, "first_point": 0, "parent": -1}]
    for number, node in enumerate(nodes):  # grows as it is walked: breadth first
        is_split = node["level"] < depth and len(node["rows"]) > leaf_size
        node["first_child"] = len(nodes) if is_split else -1
        first_point, level = node["first_point"], node["level"] + 1
        inside = {}
        for row in node["rows"] if is_split else ():
            inside.setdefault(tuple(i >> (depth - level) for i in cell_of[row]), []).append(row)
        for half in itertools.product((0, 1), repeat=3) if is_split else ():
            cell = tuple(2 * index + upper for index, upper in zip(node["cell"], half, strict=True))
            child = {"level": level, "cell": cell, "rows": inside.get(cell, []), "parent": number}
            nodes.append({**child, "first_point": first_point})
            first_point += len(child["rows"])

    number_at = {(node["level"], *node["cell"]): number for number, node in enumerate(nodes)}
    steps = list(itertools.product((-1, 0, 1), repeat=3))

    def around(level, x, y, z):
        return [number_at.get((level, x + dx, y + dy, z + dz), -1) for dx, dy, dz in steps]

    def column(name):
        return np.array([node[name] for node in nodes], np.int32)

    keys = [key_of([i << (depth - node["level"]) for i in node["cell"]]) for node in nodes]
    return {
        "origin": origin,
        "size": np.float64(size),
        "points": points[rows],
        "point_index": np.array(rows, np.int32),
        "level_offsets": np.searchsorted(column("level"), range(depth + 2)).astype(np.int64),
        "keys": np.array(keys, np.uint32 if depth <= 10 else np.uint64),
        "first_point": column("first_point"),
        "point_count": np.array([len(node["rows"]) for node in nodes], np.int32),
        "parent": column("parent"),
        "first_child": column("first_child"),
        "neighbours": np.array([around(*place) for place in number_at], np.int32),
    }


def assert_tree_equals(tree, expected):
    for name, array in expected.items():
        np.testing.assert_array_equal(getattr(tree, name), array, err_msg=name, strict=True)


def distances_between(points, queries):
    """(queries, points), in their common precision; infinity where either is not finite."""
    dtype = np.result_type(points, queries)
    if max(abs(array[np.isfinite(array)]).max(initial=0) for array in (points, queries)) > 1e18:
        dtype = np.float64
    with np.errstate(invalid="ignore"):
        x, y, z = (points[:, axis].astype(dtype) - queries[:, axis, None] for axis in range(3))
        distances = np.sqrt(x * x + y * y + z * z)
    return np.where(np.isnan(distances), np.inf, distances)


def within_reach(points, queries, r):
    """(queries, points): at most `r` apart, or more by the slack that the manual gives."""
    distances = distances_between(points, queries)
    rounding = 2.0**-23 if np.float32 in (points.dtype, queries.dtype) else 2.0**-50
    with np.errstate(invalid="ignore", over="ignore"):
        sizes = abs(queries.astype(np.float64)).sum(axis=1, keepdims=True)
        reach = np.minimum(r * (1 + 2 * rounding + 2.0**-32) + rounding * sizes, 1.125 * r)
        x, y, z = (points[:, i].astype(distances.dtype) - queries[:, i, None] for i in range(3))
        in_slack = x * x + y * y + z * z < (reach * reach).astype(distances.dtype)
    return (distances <= r) | (in_slack & (r * r >= float(np.finfo(distances.dtype).tiny)))


def _assert_rows_are_nearest(every, own, distances, indices):
    """Rows hold the least of `every`, any of equal ones, then infinity and -1."""
    expected = np.full(distances.shape, np.inf, every.dtype)
    expected[:, : every.shape[1]] = np.sort(every, axis=1)[:, : distances.shape[1]]
    np.testing.assert_array_equal(distances, expected, strict=True)
    found = np.isfinite(distances)
    assert (indices[~found] == -1).all()
    np.testing.assert_array_equal(np.take_along_axis(every, indices, 1)[found], distances[found])
    ordered = np.sort(indices, axis=1)
    assert ((ordered[:, 1:] != ordered[:, :-1]) | (ordered[:, 1:] == -1)).all()
    if own:
        assert (indices[:, 0] == np.arange(len(indices)))[found[:, 0]].all()


def _candidates(points, queries, exclude_self):
    every = distances_between(points, points if queries is None else queries)
    if exclude_self:
        np.fill_diagonal(every, np.inf)
    return every, queries is None and not exclude_self


def assert_knn_is_exact(found, points, queries, k, exclude_self=False):
    every, own = _candidates(points, queries, exclude_self)
    assert found[0].shape == found[1].shape == (len(every), k)
    _assert_rows_are_nearest(every, own, *found)


def assert_radius_is_exact(found, points, queries, r, most=None, exclude_self=False):
    every, own = _candidates(points, queries, exclude_self)
    every[~within_reach(points, points if queries is None else queries, r)] = np.inf
    counts = np.isfinite(every).sum(axis=1).clip(0, most)
    np.testing.assert_array_equal(found.offsets, [0, *counts.cumsum()])
    filled = np.arange(max(counts.max(), 1)) < counts[:, None]
    distances, indices = np.full(filled.shape, np.inf, every.dtype), np.full(filled.shape, -1)
    distances[filled], indices[filled] = found.distances, found.indices
    _assert_rows_are_nearest(every, own, distances, indices)


def assert_same_tree(sharded, single):
    assert sharded.summary() == single.summary() | {"shards": sharded.layout.shards}
    assert (sharded.cube, sharded.leaf_size) == (single.cube, single.leaf_size)
    assert sharded.large_arrays().keys() == single.large_arrays().keys()
    for name in ("level_offsets", "level_stats", *single.large_arrays()):
        np.testing.assert_array_equal(getattr(sharded, name), getattr(single, name), err_msg=name)
    sharded.verify()
