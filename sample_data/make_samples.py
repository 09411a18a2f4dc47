"""Writes the sample clouds beside this file: python sample_data/make_samples.py"""

import datetime
from pathlib import Path

import laspy
import numpy as np
import pyproj
from plyfile import PlyData, PlyElement

FOLDER = Path(__file__).parent
RECIPES = FOLDER / "recipes"
SITE = np.array([512_000, 5_403_000, 0])  # the south-west corner of the house's plot


def torus(random, count=20_000):
    around, across = random.uniform(0, 2 * np.pi, (2, count))
    ring = 1 + 0.35 * np.cos(across)
    return np.column_stack([ring * np.cos(around), ring * np.sin(around), 0.35 * np.sin(across)])


def house(random, count=20_000):
    """A gabled house and a fir on a slope, as an airborne scanner sees them, in UTM metres."""
    east, north = random.uniform(0, 40, (2, count))
    ground = 0.05 * east + random.normal(0, 0.02, count)
    under_roof = (abs(east - 15) < 8) & (abs(north - 20) < 5)
    fir = 12 - 3 * np.hypot(east - 32, north - 10)
    height = np.where(under_roof, 9 - 0.7 * abs(north - 20), np.maximum(ground, fir))
    classes = np.select([under_roof, fir > ground], [6, 5], 2)  # building, tree, ground
    return SITE + np.column_stack([east, north, height + 300]), classes


def trefoil(random, count=4000):
    turn = random.uniform(0, 2 * np.pi, count)
    x, y = np.sin(turn) + 2 * np.sin(2 * turn), np.cos(turn) - 2 * np.cos(2 * turn)
    return np.column_stack([x, y, -np.sin(3 * turn)]) + random.normal(0, 0.06, (count, 3))


def write_ply(path, points, faces=None):
    vertices = np.rec.fromarrays(points.astype(np.float32).T, names="x,y,z")
    elements = [PlyElement.describe(vertices, "vertex")]
    if faces is not None:
        rows = np.empty(len(faces), [("vertex_indices", "i4", 3)])
        rows["vertex_indices"] = faces
        elements.append(PlyElement.describe(rows, "face"))
    path.parent.mkdir(parents=True, exist_ok=True)
    PlyData(elements, byte_order="<").write(path)


def write_laz(path, points, classes, crs=None):
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.scales, header.offsets = [0.001] * 3, SITE
    header.creation_date = datetime.date(2027, 1, 1)  # so that every run writes the same bytes
    if crs:
        header.add_crs(pyproj.CRS(crs))
    survey = laspy.LasData(header)
    survey.xyz, survey.classification = points, classes
    path.parent.mkdir(parents=True, exist_ok=True)
    survey.write(path)


def write_tiles(random):
    """The house in four tiles, with 40 false returns in the air. Only those have class 1."""
    points, classes = house(random)
    points = np.vstack([points, SITE + random.uniform((0, 0, 320), (40, 40, 380), (40, 3))])
    classes = np.append(classes, [1] * 40)
    column, row = (points - SITE >= 20).T[:2]
    for number, name in enumerate(("south_west", "south_east", "north_west", "north_east")):
        inside = column + 2 * row == number
        write_laz(RECIPES / "tiles" / f"{name}.laz", points[inside], classes[inside], "EPSG:25832")


def ring(around, across):
    """A bent ring of uneven thickness, in millimetres. It has no symmetry."""
    thickness = 13 + 4 * np.cos(around) + 2 * np.sin(2 * around)
    radius = 40 + thickness * np.cos(across)
    height = thickness * np.sin(across) + 6 * np.sin(2 * around + 1)
    return np.column_stack([radius * np.cos(around), radius * np.sin(around), height])


def write_model_and_scan(random, rows=90, columns=36, count=15_000):
    """The ring as a mesh, and a scan of it with a dent, noise, outliers and another pose."""
    row, column = np.indices((rows, columns)).reshape(2, -1)
    a, b, c, d = (
        (row + down) % rows * columns + (column + right) % columns
        for down, right in ((0, 0), (1, 0), (1, 1), (0, 1))
    )
    vertices = ring(2 * np.pi * row / rows, 2 * np.pi * column / columns)
    write_ply(RECIPES / "model.ply", vertices, np.c_[a, b, c, a, c, d].reshape(-1, 3))

    points = ring(*random.uniform(0, 2 * np.pi, (2, count)))
    dent = ring(-np.pi / 4, np.pi / 2)  # on top of the ring, and 1.5 mm deep
    points[:, 2] -= 1.5 * np.exp(-((points - dent) ** 2).sum(axis=1) / 40)
    points += random.normal(0, 0.05, points.shape)
    outliers = random.uniform((-70, -70, 30), (70, 70, 70), (60, 3))
    rotation = np.array([[-10, 2, 11], [10, -5, 10], [5, 14, 2]]) / 15
    write_ply(RECIPES / "scan.ply", np.vstack([points, outliers]) @ rotation + (200, -50, 400))


def write_epochs(random):
    """The house twice. The second survey has a heap, a trench and an error of position."""
    write_laz(RECIPES / "before.laz", *house(random, 10_000))
    points, classes = house(random, 10_000)
    east, north, _ = (points - SITE).T
    points[:, 2] += 0.3 * np.exp(-((east - 12) ** 2 + (north - 6) ** 2) / 12)
    points[:, 2] -= 0.15 * ((abs(north - 32) < 2) & (east > 15))
    write_laz(RECIPES / "after.laz", np.add(points, (0.8, -0.5, 0.4)), classes)


def write_shapes(random, count=2000):
    ball = random.normal(size=(count, 3))
    ball /= np.linalg.norm(ball, axis=1, keepdims=True)
    shapes = {"ball": ball, "knot": trefoil(random, count), "torus": torus(random, count)}
    for name, points in shapes.items():
        write_ply(RECIPES / "shapes" / f"{name}.ply", points)


def main():
    random = np.random.default_rng(0)
    write_ply(FOLDER / "torus.ply", torus(random))
    write_laz(FOLDER / "house.laz", *house(random))
    np.savetxt(FOLDER / "trefoil.xyz", trefoil(random), fmt="%.4f")
    write_tiles(random)
    write_model_and_scan(random)
    write_epochs(random)
    write_shapes(random)


if __name__ == "__main__":
    main()
