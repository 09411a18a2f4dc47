"""Seeded clouds of awkward shapes."""

import numpy as np

UTM = np.array([512_000.0, 5_403_000.0, 300.0])


def with_holes(random, count):
    points = random.normal(size=(count + 1, 3))
    holes = random.integers(1, count + 1, count // 3)
    points[holes, holes % 3] = random.choice([np.nan, np.inf, -np.inf], len(holes))
    return random.permutation(points)


CLOUDS = {
    "random": lambda random, count: random.normal(size=(count, 3)),
    "all equal": lambda random, count: np.tile(random.normal(size=3), (count, 1)),
    "flat": lambda random, count: random.random((count, 3)) * (1, 1, 0),
    "line": lambda random, count: random.random((count, 3)) * (0, 1, 0),
    "on split planes": lambda random, count: random.integers(0, 9, (count, 3)) / 8,
    "beside split planes": lambda random, count: np.nextafter(
        random.integers(0, 9, (count, 3)) * 0.3, random.choice([-9.0, 9.0], (count, 3))
    ),
    "map coordinates": lambda random, count: (UTM + random.random((count, 3)) * 2).round(3),
    "duplicates": lambda random, count: random.random((4, 3))[random.integers(0, 4, count)],
    "far stray": lambda random, count: np.vstack([random.random((count, 3)), (1e6, 0, 0)]),
    "denormal": lambda random, count: random.integers(-50, 50, (count, 3)) * 1e-42,
    "huge": lambda random, count: random.uniform(-3e38, 3e38, (count, 3)),
    "not finite": with_holes,
}
