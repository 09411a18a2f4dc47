"""Every command as a process, beside laspy's copy of its LAZ input, a script or PDAL.

Each time is followed by the peak memory of the largest process. PDAL is used if it is on the PATH.
"""

import shlex
import shutil
import sys
from functools import cached_property, lru_cache
from typing import NamedTuple

import laspy
import numpy as np

import octree_cli
from benchmarks import peers
from benchmarks.timing import Line, beside, race_processes

CLOUDS, SIZES = ["terrain"], ["1M"]
TILES_A_SIDE, PARTS = 3, 50

_SCRIPTS = {
    "laspy": "import laspy; laspy.read('{f.laz}').write('out/a.laz')",
    "Open3D": "from benchmarks.peers import denoise_script as run; run('{f.laz}', 'out/a.laz')",
}
_TRANSLATE = "translate {f.laz} out/a.laz --writers.las.forward=all --writers.las.extra_dims=all "
_OUTLIERS = (
    "-f outlier -f expression --filters.outlier.mean_k=16 --filters.outlier.multiplier=2 "
    "--filters.expression.expression=Classification!=7 "
)
_VOXELS = "-f voxelcentroidnearestneighbor --filters.voxelcentroidnearestneighbor.cell={f.cell} "
_NORMALS = "-f normal --filters.normal.knn=16 "


class Command(NamedTuple):
    """Arguments in which `f` is the sample's `Files`, and `on` the option for the device."""

    ours: str
    pdal: str = ""
    scripts: tuple[str, ...] = ()


def _job(line, filters=None, scripts=("laspy",)):
    """A job from LAZ to LAZ."""
    pdal = "" if filters is None else _TRANSLATE + filters
    return Command(line + " -o out/a.laz {on}", pdal, scripts)


CASES = {
    "info": Command("info {f.laz}", "info {f.laz} --stats"),
    "build": Command("build {f.laz} -d 10 -o out/a.npz {on}", scripts=("laspy",)),
    "build-ply": Command("build {f.ply} -d 10 -o out/a.npz {on}"),
    "build-each": Command("build {f.parts} --each -o out/trees {on}"),
    "build-sharded": Command(
        "build {f.tiles} --leaf-size 32 -o out/a.octree --scheduler local {on}"
    ),
    "check": Command("info {f.tree} --check"),
    "neighbours": Command("neighbours {f.tree} --node 1"),
    "nodes": Command("nodes {f.tree} -o out/a.ply"),
    "knn": Command("knn {f.laz} -k 16 -o out/a.npz {on}"),
    "radius": Command("radius {f.laz} -r {f.reach} --count -o out/a.npz {on}"),
    "convert": _job("convert {f.laz}", ""),
    "copc": Command(
        "convert {f.laz} -o out/a.copc.laz {on}",
        "translate {f.laz} out/a.copc.laz --writers.copc.forward=all",
        ("laspy",),
    ),
    "crop": Command("crop {f.laz} --box {f.box} -o out/a.laz", scripts=("laspy",)),
    "denoise": _job("denoise {f.laz}", _OUTLIERS, ("laspy", "Open3D")),
    "thin": _job("thin {f.laz} --cell-size {f.cell}", _VOXELS),
    "thin-spacing": _job(
        "thin {f.laz} --spacing {f.cell}", "-f sample --filters.sample.radius={f.cell}"
    ),
    "normals": _job("normals {f.laz}", _NORMALS),
    "features": _job(
        "features {f.laz} -k 16", "-f covariancefeatures --filters.covariancefeatures.knn=16"
    ),
    "cluster": _job(
        "cluster {f.laz} --cell-size {f.reach}", "-f cluster --filters.cluster.tolerance={f.reach}"
    ),
    "distance": _job("distance {f.laz} {f.other}"),
    "change": _job("change {f.laz} {f.other}"),
    "run": _job(
        "run {f.laz} --step denoise --step 'thin --cell-size {f.cell}' --step normals",
        _OUTLIERS + _VOXELS + _NORMALS,
    ),
    "mesh": Command("mesh {f.laz} -o out/a.ply {on}"),
    "align": _job("align {f.displaced} {f.laz}"),
    "view": Command("view {f.laz} -o out/a.png {on}"),
    "tiles": Command("denoise {f.tiles} -o out/tiles/ {on}", scripts=("laspy",)),
    "tiles-local": Command("denoise {f.tiles} -o out/tiles/ --scheduler local {on}"),
}


class Files:
    """The inputs of the commands, by their names in the sample's folder. Each is written once."""

    def __init__(self, sample):
        self._sample, self._folder = sample, sample.folder

    laz = property(lambda self: self._sample.laz)
    reach = property(lambda self: self._sample.reach)
    cell = property(lambda self: self._sample.reach / 2)
    box = property(lambda self: " ".join(f"{value:.9f}" for value in self._sample.box.flat))

    @cached_property
    def other(self):
        return self._sample.write_laz("other.laz", self._sample.other)

    @cached_property
    def displaced(self):
        return self._sample.write_laz("displaced.laz", self._sample.displaced)

    @cached_property
    def ply(self):
        octree_cli.Cloud(self._sample.points).write(self._folder / "cloud.ply")
        return "cloud.ply"

    @cached_property
    def tree(self):
        octree_cli.build(self._sample.points, device="cpu").save(self._folder / "tree.npz")
        return "tree.npz"

    @cached_property
    def parts(self):
        (folder := self._folder / "parts").mkdir()
        for number, points in enumerate(np.array_split(self._sample.points, PARTS)):
            octree_cli.Cloud(points).write(folder / f"{number}.ply")
        return folder.name

    @cached_property
    def tiles(self):
        (folder := self._folder / "tiles").mkdir()
        las = laspy.read(self._folder / self.laz)
        column, row = (
            (axis.astype(int) - axis.min()) * TILES_A_SIDE // (np.ptp(axis.astype(int)) + 1)
            for axis in (las.X, las.Y)
        )
        tiles = TILES_A_SIDE * column + row
        for tile in np.flatnonzero(np.bincount(tiles)):
            with laspy.open(folder / f"{tile}.laz", "w", header=las.header) as writer:
                writer.write_points(las.points[tiles == tile])
        return folder.name


_files = lru_cache(1)(Files)


def our_command(name, sample, device):
    line = CASES[name].ours.format(f=_files(sample), on=f"--device {device}")
    return [sys.executable, "-m", "octree_cli", *shlex.split(line)]


def _peer_commands(case, files):
    for name in case.scripts:
        if peers.is_installed(name.lower()):
            yield name, [sys.executable, "-c", _SCRIPTS[name].format(f=files)]
    if case.pdal and (pdal := shutil.which("pdal")):
        yield "PDAL", [pdal, *case.pdal.format(f=files).split()]


def measure(name, sample, options):
    others = dict(_peer_commands(CASES[name], _files(sample))) if options.peers else {}
    ours = {"octree": our_command(name, sample, sample.device)}
    best = race_processes(ours, others, sample.folder, options)
    time, cells = best["octree"][0], []
    for who, (taken, peak) in best.items():
        cell = f"octree {time}" if who in ours else beside(who, taken, time, options.limit)
        cells.append(f"{cell}, {peak / 1e6:,.0f} MB" if peak else cell)
    return Line(cells, time)
