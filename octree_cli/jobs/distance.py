"""How far one cloud lies from another, or from a mesh."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.mesh import Mesh
from octree_cli.engines import choice, effort
from octree_cli.engines.base import Engine
from octree_cli.engines.transfer import moved_to, to_host
from octree_cli.jobs.inputs import Inputs
from octree_cli.jobs.job import Facts, Outcome, Parts, Report, SpatialJob, Surroundings, adding
from octree_cli.jobs.percentiles import percentiles
from octree_cli.jobs.pieces import Piece, Values
from octree_cli.jobs.subject import Subject
from octree_cli.runtime.arrays import Array, by_blocks, namespace, on_its_device
from octree_cli.runtime.checks import require_distance
from octree_cli.runtime.errors import DataError, Option, Phrase
from octree_cli.runtime.limits import require_indexable
from octree_cli.search.triangles import distances_to, triangle_index
from octree_cli.space.rounding import Reach, rounding_of
from octree_cli.tree.arrays import Tree

_STATISTICS = "mean", "rms", "median", "p95", "max"
_SIGNED = "signed_mean", "signed_min", "signed_max"
_PERCENTILES = 50, 95


def distance(
    cloud: Any, reference: Any, *, signed: bool = False, device: str | None = None
) -> Array:
    """Each row's distance to `reference`: to a mesh's triangles, or else to the nearest point.

    If `signed`, it is negative behind the faces, or behind the normals in a cloud's fields. A row
    that is not finite gets NaN.
    """
    return _distances(Subject(cloud, device), Subject(reference, device, cloud), signed)


def _distances(subject: Subject, reference: Subject, signed: bool) -> Array:
    points = subject.in_input_order()
    if reference.faces is not None:
        return subject.beside_points(_to_mesh(points, reference, signed))
    if signed and reference.normals is None:
        raise DataError(
            Phrase("{} needs a reference with faces or normals", Option("signed")),
            Phrase("the job normals adds them, best with {}", Option("consistent", True)),
        )
    distances, nearest = (column.reshape(-1) for column in reference.nearest(1, points))
    with on_its_device(distances):
        xp = namespace(distances)
        distances = xp.where(distances == math.inf, math.nan, distances)
        if signed:
            is_behind = _are_behind(to_host(points), reference, to_host(nearest))
            distances = xp.where(moved_to(is_behind, distances), -distances, distances)
    return subject.beside_points(distances)


def _to_mesh(points: Array, mesh: Subject, signed: bool) -> Array:
    vertices, dtype = mesh.in_input_order(), np.result_type(points.dtype, mesh.dtype)
    if mesh.metric:
        points, vertices = (mesh.metric.cartesian(to_host(own)) for own in (points, vertices))
    require_indexable(len(points))

    def measure(engine: Engine) -> Array:
        with engine.working_on(points):
            index = triangle_index(engine, engine.adopt(vertices), engine.adopt(mesh.faces))
            distances = distances_to(engine, index, engine.adopt(points), signed)
            return distances.astype(dtype, copy=False)

    is_large = max(len(points), len(vertices)) >= effort.LEAST_TO_QUERY
    device = choice.for_work(mesh.device, is_large, points, vertices)
    return choice.first_that_fits(choice.for_result_in(points, device), measure, "the search")


def _are_behind(points: Array, reference: Subject, nearest: Array) -> Array:
    """The nearest point that has a normal decides."""
    others = to_host(reference.in_input_order())
    normals, metric = reference.normals, reference.metric
    assert normals is not None
    if len(again := np.flatnonzero(np.isnan(normals[nearest, 0]))):
        with_normals = np.where(np.isnan(normals[:, :1]), np.nan, others)
        among = Subject.in_frame(with_normals, reference.device, reference.frame)
        nearest[again] = to_host(among.nearest(1, points[again])[1])[:, 0]

    def heights(block: slice) -> Array:
        near = others.take(nearest[block], axis=0)
        with np.errstate(invalid="ignore"):
            steps = points[block] - near
            if metric:
                steps = metric.cartesian(points[block]) - metric.cartesian(near)
                steps = metric.local_directions(steps, near)
            return np.einsum("ij,ij->i", steps, normals.take(nearest[block], axis=0))

    return by_blocks(heights, points) < 0


def distance_statistics(distances: Array) -> dict[str, float]:
    """The mean, RMS, median, 95th percentile and maximum of the distances, without sign or NaN."""
    xp = namespace(distances)
    with on_its_device(distances):
        finite = abs(distances[~xp.isnan(distances)].astype(np.float64, copy=False))
        if not len(finite):
            raise DataError("no point has finite coordinates")
        median, high = xp.percentile(finite, _PERCENTILES).tolist()
        mean, square, most = (float(x) for x in (finite.mean(), (finite**2).mean(), finite.max()))
    return dict(zip(_STATISTICS, (mean, math.sqrt(square), median, high, most), strict=True))


@dataclass(frozen=True)
class Distance(SpatialJob):
    reference: str  # the path of a cloud, a folder of clouds, a tree or a mesh
    tolerance: float | None = None
    signed: bool = False
    vertices: bool = False  # whether a mesh counts as the cloud of its vertices

    def __post_init__(self) -> None:
        require_distance("tolerance", self.tolerance)

    def effort(self) -> int:
        return effort.LIGHT_SEARCH

    def values(self, subject: Subject, reference: Subject | None) -> Values:
        assert reference
        signed = np.zeros(0, subject.dtype)
        if subject.rows:
            signed = _distances(subject, reference, self.signed)
        distances = abs(signed) if self.signed else signed
        values = {"distance": distances} | ({"signed": signed} if self.signed else {})
        if self.tolerance is None:
            return values
        # A point at the tolerance, to within the coordinates' rounding, is not over it.
        rows = np.flatnonzero(is_over := distances > np.float64(self.tolerance))
        points = subject.in_input_order()[rows]
        points = reference.metric.cartesian(points) if reference.metric else points
        reach = Reach.of(float(self.tolerance), rounding_of(subject.dtype, reference.dtype))
        is_over[rows] = distances[rows] > reach.around(points)
        return values | {"is_over": is_over}

    def needs_whole_reference(self, inputs: Inputs) -> bool:
        return self.signed or (not self.vertices and inputs.are_meshes())

    def read_reference(self, inputs: Inputs) -> Tree | Cloud | Mesh:
        if not self.vertices and inputs.are_meshes():
            try:
                return inputs.mesh()
            except DataError as error:
                advice = Phrase("{} reads only the vertices", Option("vertices", True))
                raise DataError(error.cause, *error.advice, advice) from None
        return inputs.read() if self.signed else inputs.tree_or_cloud()

    def facts(self, values: Values) -> Facts:
        distances = values["distance"]
        if not len(distances):
            return dict.fromkeys([*_STATISTICS, *_SIGNED * self.signed])
        sums = [_signed_sums(values)] if self.signed else []
        return distance_statistics(distances) | _signed_statistics(sums)

    def across(self, parts: Parts) -> Facts:
        parts.measure(self.values, Surroundings(nearest=1))
        count, (sums, squares, most) = parts.bounds.finite, zip(*parts.each(_sums), strict=True)
        mean, rms = math.fsum(sums) / count, math.sqrt(math.fsum(squares) / count)
        median, high = percentiles(parts, "distance", _PERCENTILES)
        facts = dict(zip(_STATISTICS, (mean, rms, median, high, max(most)), strict=True))
        return facts | _signed_statistics(parts.each(_signed_sums_of_piece) if self.signed else [])

    def finish(self, cloud: Cloud, values: Values) -> Outcome:
        fields = {"distance": values["signed" if self.signed else "distance"]}
        if self.tolerance is None:
            return adding(cloud, fields)
        measured = np.count_nonzero(~np.isnan(values["distance"]))
        return adding(cloud, fields, over_tolerance=values["is_over"].sum(), measured=measured)

    def report(self, facts: Facts, rows: int) -> Report:
        shown = {name: value for name, value in facts.items() if name != "measured"}
        if not (over := facts.get("over_tolerance")):
            return Report(shown)
        note = f"{over:,} of {facts['measured']:,} points lie over {self.tolerance:g} away"
        return Report(shown, [note], has_passed=False)

    def reference_path(self) -> str:
        return self.reference


def _sums(piece: Piece) -> tuple[float, float, float]:
    distances = piece.values["distance"].astype(np.float64)
    return float(distances.sum()), float((distances**2).sum()), float(distances.max())


def _signed_sums(values: Values) -> tuple[int, float, float, float]:
    """The count, the sum, the least and the greatest."""
    finite = (signed := values["signed"])[~np.isnan(signed)].astype(np.float64)
    ends = finite.min(initial=math.inf), finite.max(initial=-math.inf)
    return len(finite), float(finite.sum()), float(ends[0]), float(ends[1])


def _signed_sums_of_piece(piece: Piece) -> tuple[int, float, float, float]:
    return _signed_sums(piece.values)


def _signed_statistics(sums: list[tuple[int, float, float, float]]) -> dict[str, float]:
    if not sums:
        return {}
    counts, totals, least, most = zip(*sums, strict=True)
    return dict(zip(_SIGNED, (math.fsum(totals) / sum(counts), min(least), max(most)), strict=True))
