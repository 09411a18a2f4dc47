"""The kernels of the Poisson solver. `gpu/cuda/poisson.cu` does the same operations in order."""

import numpy as np

from octree_cli.engines.cpu.families import STRIDES, corner_offset, neighbour
from octree_cli.engines.cpu.vectors import Pointer, pointer, scratch
from octree_cli.engines.surfaces import ABSENT, Equations, Families, Samples
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import helper, kernel
from octree_cli.space.adjacency import COLUMNS, OFFSETS, SELF
from octree_cli.space.morton import OCTANTS

_ZERO, _HALF, _ONE, _SIX = map(np.float32, (0, 0.5, 1, 6))  # plain numbers would widen the sums
_BLUR = (0.125 * 0.5 ** np.abs(OFFSETS).sum(axis=1)).astype(np.float32)
_HAT = (0.5 ** OCTANTS.sum(axis=1)).astype(np.float32)


@helper
def _weight(offsets: Pointer, at: int, corner: int) -> float:
    x, y, z = offsets[at], offsets[at + 1], offsets[at + 2]
    x, y = x if corner & 4 else _ONE - x, y if corner & 2 else _ONE - y
    weight: float = x * y * (z if corner & 1 else _ONE - z)
    return weight


@kernel
def splat(
    start: int, stop: int, level: Families, samples: Samples, amounts: Array, field: Array
) -> None:
    cousins, first = pointer(level.cousins), level.first
    at_node, offsets = pointer(samples.at_node), pointer(samples.offsets)
    for node in range(8 * start, 8 * stop):
        x = y = z = w = _ZERO
        is_at_rim = False
        for corner in range(8):
            cell = neighbour(cousins, first, node, SELF - corner_offset(corner))
            is_at_rim |= cell < 0
            sample = at_node[cell] if cell >= 0 else ABSENT
            if sample != ABSENT:
                weight, own = _weight(offsets, 3 * sample, corner), np.uint64(sample)
                x, y = x + weight * amounts[own, 0], y + weight * amounts[own, 1]
                z, w = z + weight * amounts[own, 2], w + weight * amounts[own, 3]
        field[node, 0], field[node, 1], field[node, 2] = x, y, z
        field[node, 3] = -_ONE if is_at_rim else w


@kernel
def divergence(start: int, stop: int, level: Families, field: Array, result: Array) -> None:
    cousins, first, vectors = pointer(level.cousins), level.first, pointer(field)
    for node in range(8 * start, 8 * stop):
        total = _ZERO
        for axis in range(3):
            high = neighbour(cousins, first, node, SELF + STRIDES[axis])
            if high >= 0:
                total += vectors[4 * high + axis]
            low = neighbour(cousins, first, node, SELF - STRIDES[axis])
            if low >= 0:
                total -= vectors[4 * low + axis]
        result[node] = _HALF * total


@kernel
def blur(start: int, stop: int, level: Families, values: Array, result: Array) -> None:
    cousins, first, own = pointer(level.cousins), level.first, pointer(values)
    for node in range(8 * start, 8 * stop):
        total = _ZERO
        for column in range(COLUMNS):
            other = neighbour(cousins, first, node, column)
            total += _BLUR[column] * (own[other] if other >= 0 else _ZERO)
        result[node] = total


@kernel
def restrict(
    start: int, stop: int, level: Families, children: Array, finer: Array, result: Array
) -> None:
    cousins, first = pointer(level.cousins), level.first
    families, values = pointer(children), pointer(finer)
    for node in range(8 * start, 8 * stop):
        total = _ZERO
        for corner in range(8):
            cell = neighbour(cousins, first, node, SELF - corner_offset(corner))
            family = families[cell] if cell >= 0 else ABSENT
            if family != ABSENT:
                for octant in range(8):
                    if octant & corner == corner:
                        total += _HAT[octant] * values[8 * family + octant]
        result[node] = total


@helper
def _between(corners: Pointer, low: int, spanned: int) -> float:
    """The mean of the corners that differ from `low` only along the `spanned` axes."""
    x, y, z = spanned & 4, spanned & 2, spanned & 1
    near = (corners[low] + corners[low | z]) + (corners[low | y] + corners[low | y | z])
    low |= x
    far = (corners[low] + corners[low | z]) + (corners[low | y] + corners[low | y | z])
    mean: float = np.float32(0.125) * (near + far)
    return mean


@kernel
def prolong(
    start: int, stop: int, level: Families, above: Families, coarse: Array, results: Array
) -> None:
    cousins, uncles, corners = (
        pointer(level.cousins),
        pointer(above.cousins),
        scratch(1, np.float32),
    )
    for family in range(start, stop):
        for corner in range(8):
            column = SELF + corner_offset(corner)
            corners[corner] = coarse[neighbour(uncles, above.first, level.parents[family], column)]
        for octant in range(8):
            beyond = _ZERO
            for axis in range(3):
                bit = 4 >> axis
                if octant & bit and cousins[COLUMNS * family + SELF + STRIDES[axis]] < level.first:
                    beyond += _between(corners, bit, octant ^ bit)
            node = 8 * family + octant
            results[0, node], results[1, node] = _between(corners, 0, octant), beyond


@kernel
def pull(
    start: int,
    stop: int,
    level: Families,
    samples: Samples,
    equations: Equations,
    values: Array,
    pulls: Array,
) -> None:
    """Each sample's offset, and its weight times its value's excess over the target."""
    cousins, first = pointer(level.cousins), level.first
    offsets, own = pointer(samples.offsets), pointer(values)
    for sample in range(start, stop):
        node, excess = samples.nodes[sample], np.float32(-equations.target)
        if node == ABSENT:
            continue
        for corner in range(8):
            value = own[neighbour(cousins, first, node, SELF + corner_offset(corner))]
            excess += _weight(offsets, 3 * sample, corner) * value
        for axis in range(3):
            pulls[sample, axis] = offsets[3 * sample + axis]
        pulls[sample, 3] = equations.weights[sample] * excess


@kernel
def relax(
    start: int,
    stop: int,
    level: Families,
    equations: Equations,
    at_node: Array,
    pulls: Array,
    values: Array,
    momentum: float,
    step: float,
    previous: Array,
) -> None:
    cousins, first = pointer(level.cousins), level.first
    own, samples, pulling = pointer(values), pointer(at_node), pointer(pulls)
    for node in range(8 * start, 8 * stop):
        value, stiffness = own[node], equations.stiffness[node]
        if stiffness < 0:
            continue
        residual = equations.sources[node] - _SIX * value
        for axis in range(3):
            # One neighbour along the axis is a sibling, and the other is in its place next door.
            sibling, side = node ^ 4 >> axis, 2 * (node >> (2 - axis) & 1) - 1
            eldest = cousins[COLUMNS * (node >> 3) + SELF + side * STRIDES[axis]] - first
            residual += own[sibling] + (own[eldest + (sibling & 7)] if eldest >= 0 else _ZERO)
        if stiffness > 0:
            for corner in range(8):
                cell = neighbour(cousins, first, node, SELF - corner_offset(corner))
                sample = samples[cell]
                if sample != ABSENT:
                    residual -= _weight(pulling, 4 * sample, corner) * pulling[4 * sample + 3]
        change = np.float32(step) * residual / (_SIX + stiffness)
        previous[node] = value + (np.float32(momentum) * (value - previous[node]) + change)
