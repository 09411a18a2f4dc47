"""Writes the sample clouds beside this file: python sample_data/make_samples.py"""

import datetime
from pathlib import Path

import laspy
import numpy as np
from plyfile import PlyData, PlyElement

FOLDER = Path(__file__).parent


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
    return np.column_stack([east + 512_000, north + 5_403_000, height + 300]), classes


def trefoil(random, count=4000):
    turn = random.uniform(0, 2 * np.pi, count)
    x, y = np.sin(turn) + 2 * np.sin(2 * turn), np.cos(turn) - 2 * np.cos(2 * turn)
    return np.column_stack([x, y, -np.sin(3 * turn)]) + random.normal(0, 0.06, (count, 3))


def main():
    random = np.random.default_rng(0)

    vertices = np.rec.fromarrays(torus(random).astype(np.float32).T, names="x,y,z")
    PlyData([PlyElement.describe(vertices, "vertex")], byte_order="<").write(FOLDER / "torus.ply")

    header = laspy.LasHeader(point_format=6, version="1.4")
    header.scales, header.offsets = [0.001] * 3, [512_000, 5_403_000, 0]
    header.creation_date = datetime.date(2027, 1, 1)  # so that every run writes the same bytes
    survey = laspy.LasData(header)
    survey.xyz, survey.classification = house(random)
    survey.write(FOLDER / "house.laz")

    np.savetxt(FOLDER / "trefoil.xyz", trefoil(random), fmt="%.4f")


if __name__ == "__main__":
    main()
