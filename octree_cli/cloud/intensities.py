"""Intensities come as fractions, as signed numbers or between declared limits. LAS has 16 bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.colours import WORDS, rounded_to_16_bits
from octree_cli.cloud.ranges import Range

Limits = tuple[tuple[float, float], ...]  # the least and the greatest: once, or for each scan

AS_IN_LAS: Limits = ((0, WORDS),)
_OF_FRACTIONS = (0, 1), (-1, 1)
_OF_ANY = (0, WORDS), (-2048, 2047), (-32768, 32767)  # the second is that of Leica's PTS


def limits_for(cloud: Cloud, values: Range) -> Limits:
    """The limits that the file declares, or else the first usual ones that hold its `values`."""
    declared = cloud.origin.intensity_limits
    if len(declared) == 1 or (declared and "scan" in cloud.fields):
        return declared
    is_float = cloud.field("intensity").dtype.kind == "f"
    usual = [*_OF_FRACTIONS, *_OF_ANY] if is_float else [*_OF_ANY]
    holding = ((low, high) for low, high in usual if low <= values.low and values.high <= high)
    return (next(holding, (min(values.low, 0), max(values.high, 0))),)


def in_16_bits(cloud: Cloud, limits: Limits) -> NDArray[np.uint16]:
    """The intensities, scaled from their limits to the range of uint16."""
    scans: Any = cloud.field("scan").astype(np.intp) if len(limits) > 1 else 0
    low, high = np.array(limits, np.float64).take(scans, axis=0, mode="clip").T
    return rounded_to_16_bits((cloud.field("intensity") - low) / (high - low) * WORDS)
