"""Screened Poisson reconstruction (Kazhdan and Hoppe, 2013), solved from coarse levels to fine.

The solution is 0 far away, and rises by 1 across the surface, against the normals. The screening
pulls it to one value at the points. Each level starts from the one above, which also fixes its rim.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from octree_cli.engines.base import Engine
from octree_cli.engines.surfaces import Equations, Occupied
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.surface.refinement import Level, on_the_seam

# The screening's weight falls as the noise, in cells, rises. Coarse levels only have to come near.
_WEIGHTS, _WEIGHT_TIMES_NOISE, _COARSE_WEIGHT = (3.0, 20.0), 0.36, 3.0
# Smoothing rounds off edges. So over this range of a cell's bend, its weight grows by this factor.
_BENDS, _EDGE_GAIN = (0.01, 0.05), 4.0
_MOST_AREA = 2.0  # in cells: the cap on the area that weights a sample

_SWEEPS = 14
_SPECTRUM = 0.06, 2.0  # the eigenvalues to damp; smoother errors are left to coarser levels


class _Sources(NamedTuple):
    """The terms of one level's equations."""

    own: Array  # the divergence of its own normals
    finer: Array | float  # and of those of all finer levels
    stiffness: Array
    weights: Array  # of the samples


def solve(engine: Engine, levels: Sequence[Level], noise: float, iso: float) -> Array:
    """The values of all levels' nodes, less `iso`: positive inside, and 0 on the surface."""
    kernels, xp = engine.surfaces, namespace(levels[0].cells.amounts)
    weight = float(np.clip(_WEIGHT_TIMES_NOISE / max(noise, 1e-9), *_WEIGHTS))
    sources, solved = list(_from_fine_to_coarse(engine, levels, weight)), list[Array]()
    sweeps = list(_chebyshev(_SWEEPS))
    sources[-1].stiffness[xp.asarray(on_the_seam())] = -1
    coarser = beyond_rim = values = xp.zeros(levels[0].families.nodes, np.float32)
    for level, below in zip(levels, [*levels[1:], None], strict=True):
        own, finer, stiffness, weights = sources.pop()
        own += coarser
        equations = Equations(own + beyond_rim + finer, stiffness, weights, iso)
        solved.append(kernels.relax(level.families, level.samples, equations, values, sweeps))
        if below:
            coarser, _ = kernels.prolong(below.families, level.families, own * np.float32(1 / 4))
            values, beyond_rim = kernels.prolong(below.families, level.families, solved[-1])
    return xp.concatenate(solved) - np.float32(iso)


def _from_fine_to_coarse(
    engine: Engine, levels: Sequence[Level], weight: float
) -> Iterator[_Sources]:
    kernels = engine.surfaces
    finer: Array = 0.0
    for level, above in zip(reversed(levels), [*reversed(levels[:-1]), None], strict=True):
        amounts = level.cells.amounts.copy()
        amounts[:, 3] = weights = _weights(level.cells, weight)
        field = kernels.splat(level.families, level.samples, amounts)
        own, stiffness = kernels.divergence(level.families, field), field[:, 3].copy()
        del field
        # The step across the surface must be a few cells wide, or its level set ripples with them.
        yield _Sources(kernels.blur(level.families, own), finer, stiffness, weights)
        if above:
            own += finer
            finer = kernels.restrict(above.families, level.children, own) * np.float32(1 / 2)


def _weights(cells: Occupied, weight: float) -> Array:
    """The screening weight of each sample."""
    low, high = _BENDS
    xp = namespace(cells.bends)
    slope = np.float32((min(_EDGE_GAIN * weight, _WEIGHTS[1]) - weight) / (high - low))
    own = np.float32(weight) + slope * (cells.bends.clip(low, high) - np.float32(low))
    own = xp.where(cells.is_last, own, np.float32(_COARSE_WEIGHT))
    return own * cells.amounts[:, 3].clip(0, _MOST_AREA)


def _chebyshev(sweeps: int) -> Iterator[tuple[float, float]]:
    """The momentum and the step of each sweep."""
    low, high = _SPECTRUM
    middle, half_width = (high + low) / 2, (high - low) / 2
    yield 0.0, 1 / middle
    ratio = half_width / middle
    for _ in range(sweeps - 1):
        earlier, ratio = ratio, 1 / (2 * middle / half_width - ratio)
        yield ratio * earlier, 2 * ratio / half_width
