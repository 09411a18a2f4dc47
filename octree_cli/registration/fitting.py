"""The alignment of two scans: ICP from coarse cells to the points themselves."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from octree_cli.engines.base import Engine
from octree_cli.engines.searching import Index
from octree_cli.engines.transfer import to_host
from octree_cli.registration import motion
from octree_cli.registration.freedom import motion_names, without_free_motion
from octree_cli.registration.guessing import guesses
from octree_cli.registration.icp import MOST_ITERATIONS, Fit, Stage, iterate
from octree_cli.registration.motion import Body, Matrix
from octree_cli.registration.sample import Sample
from octree_cli.registration.scans import Level, Scan, Triangles, stratified_sample
from octree_cli.registration.verdict import Verdict, judge
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.errors import AlignmentError
from octree_cli.surface.patches import PATCH_POINTS, median, spread

_MIDDLE_CELLS = 16_000  # over the smaller area. The coarse cells are 4 times as wide.
_DOUBLINGS = 3  # of the cells' size, at most, where there is noise
# For the lower quartile of the patches' thickness: thin enough, and too thick for a surface.
_THIN, _SHAPELESS = 0.1, 0.3
_FEWEST_FOR_NORMALS = 1000  # cells; a sparser source gives no usable normals
_FLAT = 0.2  # the median thickness up to which the points' normals beat those of cells
_BLURRED = 20  # cells are this much rougher than the points, and rougher than this part of a cell
_OVER_A_STEP = np.float32(0.015)  # the thickness of a patch that may lean across a roof's edge

# A pair agrees within this share of the reference's reach, or this many times the usual roughness.
_TOLERANCE, _ROUGHNESSES = 0.1, 4.0
# Without a search, a fit is looked for within this turn and shift of the start.
_MOST_DEGREES, _MOST_RADII = 45, 1.2


class Alignment(NamedTuple):
    matrix: Matrix  # 4 by 4, from the source to the reference
    rms: float  # of the overlapping points from the reference's surface
    overlap: float  # the share of the source's points that lie on it
    iterations: int
    free: list[str]  # the motions that the shape leaves free, and that were not made


class Fitting:
    """The alignment of one pair. Its poses go from the source's centre to the reference's."""

    def __init__(
        self, engine: Engine, source: Scan, reference: Scan, triangles: Index | None
    ) -> None:
        """`triangles` are those of the reference about its centre, if it stands for a mesh."""
        self._engine, self._source, self._reference = engine, source, reference
        self._triangles = triangles
        least_cell = math.sqrt(min(source.area, reference.area) / _MIDDLE_CELLS)
        cell, their_middle, their_coarse = _flat_cells(engine, reference, least_cell)
        middle, coarse = source.in_cells(engine, cell, (0, 2))
        self._cell = cell
        self._body = Body.of(to_host(coarse.planes.points).astype(np.float64))
        self._area_ratio = max(len(middle.index.rows) / len(their_middle.index.rows), 1)
        first = max(self._body.radius / 4, 4 * cell)
        self._coarse = Stage(*coarse.planes[:2], their_coarse, first, 4 * cell, 2 * cell, cell / 10)
        most, scales = max(len(middle.index.rows), _MIDDLE_CELLS), (2 * cell, cell, cell / 5)
        self._middle = Stage(*_sampled(middle, most), their_middle, *scales, cell / 100)

        # A fit goes through these stages, and is judged on the last.
        self._stages, self._judged_cell = [self._coarse, self._middle], cell
        self._noise = _ROUGHNESSES * min(map(_usual_roughness, (middle, their_middle)))
        self._is_blurred = _is_blurred(reference.fine, their_middle, least_cell)
        if self._is_blurred:
            self._add_points_stage(least_cell, most)

    def _add_points_stage(self, least_cell: float, most: int) -> None:
        ours, theirs = self._source.fine, self._reference.fine
        (points, normals), roughness = _sampled(ours, most), _usual_roughness(theirs)
        if _usual_radius(ours) > max(least_cell, 2 * _usual_radius(theirs)):
            normals = normals * np.float32(0)  # a sparse source's patches are blurred too
        else:
            roughness = max(roughness, _usual_roughness(ours))
        level = Level.of(self._engine, theirs.index, theirs.patches, _OVER_A_STEP)
        scales = self._cell, least_cell / 2, least_cell / 20, least_cell / 1000
        self._stages.append(Stage(points, normals, level, *scales))
        self._judged_cell, self._noise = least_cell, min(_ROUGHNESSES * roughness, self._noise)

    def run(self, initial: Matrix, search: bool) -> Alignment:
        """The best fit from `initial` or from guessed poses. An AlignmentError if none matches."""
        into, out_of = motion.shift(self._source.centre), motion.shift(self._reference.centre)
        start = np.linalg.inv(out_of) @ initial @ into
        fit, verdict = self._fit_from(start)
        if self._is_blurred:  # cells may have led away from a good start
            direct, other = self._fit_from(start, self._stages[-1:])
            if other.beats(verdict):
                fit, verdict = direct, other
        if search or not verdict.is_a_match:
            guessed = [own for own in self._guesses() if search or self._is_near(own, start)]
            for other_fit, other in map(self._fit_from, guessed):
                if other.beats(verdict):
                    fit, verdict = other_fit, other
        if not verdict.is_a_match:
            raise verdict.error(has_searched=search)

        if (free := verdict.free).size:
            points = to_host(self._coarse.points).astype(np.float64)
            fit = fit._replace(pose=without_free_motion(fit.pose, start, free, points))
            fit = iterate(self._engine, self._stages[-1], self._body, fit, free)
        stage = self._last_stage()
        fit = iterate(self._engine, stage, self._body, fit, free)
        if not fit.has_converged:
            raise AlignmentError(
                f"no convergence: the fit still moved after {MOST_ITERATIONS} steps"
            )

        sample = Sample.of(self._engine, stage, fit.pose)
        most = np.maximum(self._tolerances(sample), 5 * fit.deviation)
        heights = sample.heights[sample.is_covered & (sample.heights <= most)]
        rms, overlap = math.sqrt(np.mean(heights**2)), len(heights) / len(sample.heights)
        matrix = out_of @ fit.pose @ np.linalg.inv(into)
        names = motion_names(free, self._body.at(fit.pose))
        return Alignment(matrix, rms, overlap, fit.iterations, names)

    def _fit_from(self, start: Matrix, stages: Sequence[Stage] = ()) -> tuple[Fit, Verdict]:
        """The fit ahead of the last stage, and the verdict on it."""
        fit = Fit(start)
        for stage in stages or self._stages:
            fit = iterate(self._engine, stage, self._body, fit)
        sample, planes = Sample.of(self._engine, stage, fit.pose), stage.reference.planes
        return fit, judge(sample, self._tolerances(sample), planes, self._area_ratio)

    def _tolerances(self, sample: Sample) -> Matrix:
        """The distance from the reference within which each pair of the sample agrees."""
        reaches = sample.their_reaches.clip(self._judged_cell)
        return np.asarray(_TOLERANCE * reaches).clip(self._noise)

    def _guesses(self) -> list[Matrix]:
        cell = 2 * self._cell
        (ours,) = self._source.in_cells(self._engine, cell, (0,))
        (theirs,) = self._reference.in_cells(self._engine, cell, (0,))
        return guesses(self._engine, ours, theirs, cell)

    def _is_near(self, pose: Matrix, start: Matrix) -> bool:
        moved = np.linalg.norm(self._body.at(pose).centre - self._body.at(start).centre)
        degrees = motion.degrees_of(pose @ np.linalg.inv(start))
        return degrees <= _MOST_DEGREES and bool(moved <= _MOST_RADII * self._body.radius)

    def _last_stage(self) -> Stage:
        """The stage on the points, or on the reference's cells if noise swamps its normals."""
        points, cell = self._source.fine.planes.points, self._cell
        reference: Level | Triangles = self._reference.fine
        thickness = self._reference.fine.patches.thickness
        if self._triangles:
            points, reference = points.astype(np.float64), Triangles.of(self._triangles, cell / 10)
        elif median(thickness[spread(thickness)]) >= _FLAT:
            reference = self._middle.reference
        # Only the reference's normals count, since the source may be just a few points.
        normals, least = namespace(points).zeros(points.shape, np.float32), 1e-6 * self._body.radius
        most = max(cell / 2, 2 * self._noise)
        return Stage(points, normals, reference, most, most, least, least / 10)


def _usual_roughness(level: Level) -> float:
    return median(np.nan_to_num(to_host(level.patches.roughness[spread(level.index.rows)])))


def _usual_radius(level: Level) -> float:
    return median(to_host(level.patches.radii[spread(level.index.rows)]))


def _sampled(level: Level, most: int) -> tuple[Array, Array]:
    """Up to `most` points of the source, and their normals if it is dense enough to have any."""
    points, normals, _ = level.planes
    some = stratified_sample(points, most)
    return points[some], normals[some] * np.float32(len(some) > _FEWEST_FOR_NORMALS)


def _is_blurred(fine: Level, middle: Level, cell: float) -> bool:
    """Whether cells mix surfaces that the points keep apart, such as a town's roofs and streets."""
    return _usual_roughness(middle) > max(_BLURRED * _usual_roughness(fine), cell / _BLURRED)


def _flat_cells(engine: Engine, scan: Scan, cell: float) -> tuple[float, Level, Level]:
    """The size of the middle cells, which must exceed the noise; the middle and coarse levels."""
    tried = []
    for edge in (cell * 2**doubling for doubling in range(_DOUBLINGS + 1)):
        middle, coarse = scan.in_cells(engine, edge, (0, 2))
        thickness = np.quantile(to_host(middle.patches.thickness[spread(middle.index.rows)]), 0.25)
        tried.append((thickness, edge, middle, coarse))
        if thickness < _THIN or len(coarse.index.rows) < 8 * PATCH_POINTS:
            break
    thickness, edge, middle, coarse = min(tried, key=lambda own: own[0])
    if thickness > _SHAPELESS:
        raise AlignmentError("the reference shows no surface: its points fill a volume")
    return edge, middle, coarse
