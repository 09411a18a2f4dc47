"""Small surveys that are hard to work on in tiles."""

from pathlib import Path

import numpy as np

from support.clouds import UTM
from support.las_files import las_of


def uneven_points(seed=0):
    """In centimetres: a dense corner, a thin field, a regular patch, piles and lone points."""
    random = np.random.default_rng(seed)
    field = random.random((2500, 3)) * (120, 80, 0.5)
    corner = random.normal(size=(2500, 3)) * (3, 3, 1) + (40, 40, 2)
    patch = np.indices((25, 25, 1)).reshape(3, -1).T * 0.5 + (74, 34, 3)
    piles = np.repeat([(40, 40, 2), (80, 40, 3.25), (10, 70, 0)], [900, 30, 5], axis=0)
    lone = [(300, 40, 0), (301, 41, 0), (60, -150, 9), (40, 40, 60)]
    borders = random.random((200, 3)) * (0, 80, 0.5) + (40, 0, 0)
    return UTM + random.permutation(np.vstack([field, corner, patch, piles, lone, borders])).round(
        2
    )


def write_tiles(folder, points, crs=None):
    """Tiles of 40 m, one that overlaps them all, and an empty one. `gps_time` numbers points."""
    Path(folder).mkdir()
    column, row = ((points - UTM)[:, :2] // 40).clip(0, (2, 1)).astype(int).T
    numbers = np.arange(len(points))
    tiles = np.where(numbers % 10, 2 * column + row, 7)
    for tile in range(8):
        own = numbers[tiles == tile]
        fields = {"gps_time": own, "classification": own % 3, "withheld": own % 501 == 1}
        las_of(f"{folder}/{tile}.laz", points[own], 0.01, UTM, crs, **fields if len(own) else {})
