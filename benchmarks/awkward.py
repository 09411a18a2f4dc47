"""Seeded clouds whose shape or order is unlike those of `octree_cli.bench.synthetic`."""

import numpy as np


def corridor(count, random):
    """A winding tunnel, 5 km long and 6 m wide, in the order of the drive."""
    along = np.linspace(0, 5000, count, dtype=np.float32)
    angle = random.random(count, np.float32) * np.float32(2 * np.pi)
    bend = 200 * np.sin(along / 700)
    return np.column_stack([along, bend + 3 * np.cos(angle), along / 100 + 3 * np.sin(angle)])


def line(count, random):
    """A straight cable across the cube, shuffled."""
    return random.random((count, 1)) * (300, 200, 100)


def grid(count, random):
    """A cubic lattice in row order: every distance is tied."""
    side, places = int(np.ceil(count ** (1 / 3))), np.arange(count, dtype=np.int32)
    return np.column_stack([places // side**2, places // side % side, places % side]).astype("f4")


def scan_lines(count, random):
    """A room from a tripod, column by column; ten times as dense along a column as across."""
    rows = int(np.sqrt(5 * count))
    column, row = np.divmod(np.arange(count, dtype=np.int32), rows)
    turn, tilt = (
        (2 * np.pi * column * rows / count).astype("f4"),
        (2.6 * row / rows - 1.1).astype("f4"),
    )
    rays = np.column_stack([np.cos(turn) * np.cos(tilt), np.sin(turn) * np.cos(tilt), np.sin(tilt)])
    ranges = 1 / np.abs(rays / np.float32([9, 6, 1.5])).max(axis=1)
    return rays * (ranges + 1e-3 * random.standard_normal(count, np.float32))[:, None]


def duplicates(count, random):
    """Positions that occur from once to hundreds of times, and 20 times on average; shuffled."""
    positions = random.random((max(1, count // 20), 3), np.float32)
    shares = random.lognormal(0, 1.2, len(positions))
    return random.permutation(positions.repeat(random.multinomial(count, shares / shares.sum()), 0))


def city(count, random):
    """Flat roofs and streets in map coordinates, to the centimetre, in overlapping strips."""
    along = np.linspace(0, 4, count, endpoint=False)
    east, north = 2000 * (along % 1), 400 * (along // 1) + 600 * random.random(count)
    is_roof = (east % 50 < 35) & (north % 80 < 60)
    height = is_roof * (8 + (east // 50 * 7 + north // 80 * 13) % 30) + random.normal(
        0, 0.02, count
    )
    return np.column_stack([east + 2_683_000, north + 1_247_000, height + 408]).round(2)


SHAPES = {shape.__name__: shape for shape in (corridor, line, grid, scan_lines, duplicates, city)}
