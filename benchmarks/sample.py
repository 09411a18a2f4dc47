"""A cloud to measure on, and what the cases derive from it so that they suit any cloud."""

import math
from functools import cached_property
from pathlib import Path

import laspy
import numpy as np

import octree_cli
from benchmarks import awkward
from benchmarks.solids import SOLIDS, points_on
from octree_cli.bench import synthetic
from octree_cli.engines import choice
from octree_cli.registration.motion import moved, screw, shift

NEIGHBOURS = 30
SHAPES = [*synthetic.SHAPES, "sorted_scan", *awkward.SHAPES, *SOLIDS]


def search_tree(points, device):
    return octree_cli.build(points, leaf_size=64, neighbours=False, device=device)


def some(points):
    return np.ascontiguousarray(points[:: len(points) // 5000 + 1])


def _draw(shape, count, seed):
    if shape in awkward.SHAPES:
        return awkward.SHAPES[shape](count, np.random.default_rng(seed))
    if shape in SOLIDS:
        return points_on(SOLIDS[shape](), count, seed)[0]
    if shape == "sorted_scan":  # in Morton order, which suits a k-d tree
        return search_tree(synthetic.cloud("scan", count, seed), "cpu").points
    return synthetic.cloud(shape, count, seed)


class Sample:
    """`size` points of a shape, or a file's points. Arrays are on the host, and files in `folder`.

    Whatever is derived is made on first use, outside the timing.
    """

    def __init__(self, source, size, device, folder):
        self.source, self.name, self.size = source, Path(source).name, size
        self.device, self.folder = device, folder
        if source in SHAPES:
            self.points = _draw(source, size, 0)
        else:
            points = octree_cli.read_points(source)
            self.points = points[np.isfinite(points).all(axis=1)]
        self.low, self.high = np.quantile(some(self.points).astype(float), [0.01, 0.99], axis=0)
        self.centre = (self.low + self.high) / 2

    def put(self, array):
        """The array on the device."""
        return choice.choose(self.device).adopt(np.ascontiguousarray(array))

    @cached_property
    def extent(self):
        return max(float(np.ptp(column)) for column in self.points.T)

    @cached_property
    def reach(self):
        """The median distance within which a point has `NEIGHBOURS` distinct others."""
        distinct = self.points[octree_cli.thin(self.points, level=20, device=self.device)]
        k = min(NEIGHBOURS + 1, len(distinct))
        return float(np.median(search_tree(distinct, self.device).knn(some(distinct), k)[0][:, -1]))

    @cached_property
    def depth(self):
        """The depth at which a cell of a surface holds about two points."""
        return int(np.clip(round(math.log2(2.6 * self.extent / self.reach)), 2, 19))

    @cached_property
    def box(self):
        """The corners of a box around the middle half of each axis."""
        return np.quantile(some(self.points).astype(float), [0.25, 0.75], axis=0)

    @cached_property
    def other(self):
        """A second scan: another random draw, or else the points moved by about their spacing."""
        if self.source in SHAPES and self.source not in awkward.SHAPES:
            return _draw(self.source, self.size, 1)
        noise = np.random.default_rng(1).standard_normal(self.points.shape, np.float32)
        return self.points + self.reach / 3 * noise

    @cached_property
    def displaced(self):
        """`other`, turned by up to 3° and shifted, so that it is several reaches out of place."""
        angle = min(math.radians(3), 10 * self.reach / (self.high - self.low).max())
        motion = screw(np.array([0, 0, angle, *self.reach * np.array([1.6, -0.8, 1.2])]))
        return moved(self.other, shift(self.centre) @ motion @ shift(-self.centre))

    @cached_property
    def normals(self):
        return octree_cli.normals(self.points, consistent=True, device=self.device).normals

    @cached_property
    def surface(self):
        """The cloud's own mesh, a level coarser than `depth`."""
        return octree_cli.mesh(self.points, self.normals, self.depth - 1, device=self.device)

    @cached_property
    def laz(self):
        """The name of the cloud as a LAZ file. One that is given as LAZ is used as it is."""
        if not self.source.endswith(".laz"):
            return self.write_laz("cloud.laz", self.points)
        (self.folder / "cloud.laz").symlink_to(Path(self.source).absolute())
        return "cloud.laz"

    def write_laz(self, name, points):
        """Writes points as a survey has them: a shuffled shape is put in 1,000 scan lines."""
        if self.source in synthetic.SHAPES:
            across, along = ((points[:, axis] - self.low[axis]) / self.extent for axis in (1, 0))
            points = points[np.argsort(4 * np.round(1000 * across.astype(float)) + along)]
        header = laspy.LasHeader(point_format=6)
        header.scales = [min(0.001, 10.0 ** round(math.log10(self.extent) - 6))] * 3
        header.offsets = self.centre.round()
        las, count = laspy.LasData(header), len(points)
        las.xyz = points.astype(float)
        las.intensity = np.random.default_rng(0).integers(0, 4096, count)
        las.gps_time = np.arange(count) * 1e-5
        las.write(self.folder / name)
        return name
