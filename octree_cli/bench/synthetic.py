"""Seeded clouds for benchmarks, shaped like the scans that people build trees of."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Points = NDArray[np.floating[Any]]

PEAK_BYTES_PER_POINT = 100  # while a cloud is made, for the costliest shape


def _directions(count: int, random: Generator) -> Points:
    vectors = random.standard_normal((count, 3), np.float32)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1)[:, None])


def _noise(count: int, random: Generator, deviation: float) -> Points:
    return deviation * random.standard_normal(count, np.float32)


def _scan(count: int, random: Generator) -> Points:
    """The bumpy, closed surface of an object; float32."""
    rays = _directions(count, random)
    x, y, z = rays.T
    surface = 1 + 0.12 * np.sin(7 * x) * np.cos(5 * y) + 0.04 * np.sin(23 * z)
    return np.asarray(rays * (surface + _noise(count, random, 2e-4))[:, None])


def _terrain(count: int, random: Generator) -> Points:
    """A square kilometre of hills and woods from the air, in UTM to the millimetre; float64."""
    east, north = random.uniform(0, 1000, (2, count))
    hills = 300 + 25 * np.sin(east / 130) * np.cos(north / 170)
    ground = hills + 3 * np.sin(east / 11 + north / 17)
    in_canopy = (np.sin(east / 37) * np.sin(north / 29) > 0.1) & (random.random(count) < 0.8)
    height = np.where(in_canopy, random.uniform(0, 22, count), random.normal(0, 0.03, count))
    return np.column_stack([east + 512_000, north + 5_403_000, ground + height]).round(3)


def _station(count: int, random: Generator) -> Points:
    """A yard from a tripod: dense below it, thin at the walls, with 20 far strays; float32."""
    rays = _directions(count, random)
    rays[rays[:, 2] > 0.25, 2] *= -1
    floor = 1.6 / (-rays[:, 2]).clip(min=1e-6)
    wall = 40 / np.abs(rays[:, :2]).max(axis=1).clip(min=1e-6)
    ranges = np.minimum(floor, wall) + _noise(count, random, 2e-3)
    ranges[:20] = random.uniform(200, 900, min(count, 20))
    return np.asarray(random.permutation(rays * ranges[:, None]))


def _uniform(count: int, random: Generator) -> Points:
    """A filled cube, which gives the most nodes for its points; float32."""
    return random.random((count, 3), np.float32)


SHAPES: dict[str, Callable[[int, Generator], Points]] = {
    "scan": _scan,
    "terrain": _terrain,
    "station": _station,
    "uniform": _uniform,
}


def cloud(shape: str, count: int, seed: int = 0) -> Points:
    """`count` points of one of `SHAPES`, in random order."""
    return SHAPES[shape](count, np.random.default_rng(seed))
