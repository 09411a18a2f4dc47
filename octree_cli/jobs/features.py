"""Features of each point's neighbourhood, from the eigenvalues of its covariance."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.metric import Metric
from octree_cli.engines import effort
from octree_cli.engines.base import Engine
from octree_cli.engines.searching import Batch, Index
from octree_cli.engines.transfer import moved_to, to_host
from octree_cli.jobs.job import Facts, Outcome, Parts, Report, SpatialJob, Surroundings, adding
from octree_cli.jobs.pieces import Values
from octree_cli.jobs.subject import Subject
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.checks import at_least_one, at_most_one, refusal, require_count
from octree_cli.search.kinds import MOST_TIES, Ball, Fitted, Nearest
from octree_cli.search.queries import Queries
from octree_cli.search.reduction import by_row

_EIGENVALUES = "eigenvalue1", "eigenvalue2", "eigenvalue3"
_SHAPES = "linearity", "planarity", "sphericity", "verticality", "roughness"
_TYPES = dict.fromkeys((*_EIGENVALUES, *_SHAPES), "float32") | {"neighbour_count": "int32"}


def features(
    cloud: Any,
    k: int | None = None,
    r: float | Sequence[float] | None = None,
    *,
    queries: Any = None,
    device: str | None = None,
) -> dict[str, Array]:
    """The features of each row by name, from its `k` nearest points or those within `r`.

    With several radii, each name gets a suffix such as `_r0.5`. With `queries`, the rows are
    those of the queries, and their neighbours are the cloud's points.
    """
    job = Features(k, () if r is None else tuple(np.ravel(r).astype(float).tolist()))
    if queries is None:
        return job.values(Subject(cloud, device), None)
    return job.values(Subject(queries, None), Subject(cloud, device, queries))


@dataclass(frozen=True)
class Features(SpatialJob):
    k: int | None = None
    r: tuple[float, ...] = ()
    reference: str | None = None  # the path of a cloud that has the neighbours

    def __post_init__(self) -> None:
        at_least_one(r=self.r or None, k=self.k)
        at_most_one(k=self.k, r=self.r or None)
        require_count("k", self.k, least=3)
        if len(self._searches()) < len(self.r):
            raise refusal("r", "different radii", " ".join(map(str, self.r)))

    def effort(self) -> int:
        return effort.of_search(self.k) * max(len(self.r), 1)

    def values(self, subject: Subject, reference: Subject | None) -> Values:
        source = reference or subject
        queries = reference and subject.in_input_order()
        values, least = {}, effort.least_for(self.k)
        for suffix, search in self._searches().items():
            describe = partial(_describe, search, source.metric, subject)
            found = source.search(describe, queries, least) if subject.rows else []
            for name, column in zip(_TYPES, found or _missing_columns(subject.rows), strict=True):
                values[name + suffix] = subject.beside_points(column)
        return values

    def across(self, parts: Parts) -> Facts:
        parts.measure(self.values, Surroundings(max(self.r, default=None), self.k or 0, MOST_TIES))
        return {}

    def finish(self, cloud: Cloud, values: Values) -> Outcome:
        is_missing = np.any([np.isnan(values[f"verticality{s}"]) for s in self._searches()], axis=0)
        return adding(cloud, values, without_plane=np.count_nonzero(is_missing))

    def report(self, facts: Facts, rows: int) -> Report:
        missing = facts["without_plane"]
        note = f"{missing:,} of {rows:,} points fix no plane; some of their features are NaN"
        return Report(facts, [note] if missing else [])

    def reference_path(self) -> str | None:
        return self.reference

    def _searches(self) -> dict[str, Nearest | Ball]:
        """The search for each suffix of the features' names."""
        if len(self.r) > 1:
            return {f"_r{np.format_float_positional(r, trim='-')}": Ball(r) for r in self.r}
        return {"": Nearest(self.k) if self.k else Ball(self.r[0])}


def _describe(
    search: Nearest | Ball,
    metric: Metric | None,
    rows: Subject,
    engine: Engine,
    index: Index,
    queries: Queries,
) -> list[Array]:
    """The columns of `_TYPES`; none if no query is finite."""
    stored = to_host(rows.in_input_order()) if metric else None

    def columns(fitted: Fitted) -> tuple[Batch, list[Array]]:
        batch, (normals, _, eigenvalues, roughness), counts = fitted
        if metric and stored is not None:
            local = metric.local_directions(to_host(normals), stored[to_host(batch.rows)])
            normals = moved_to(local, normals)
        xp = namespace(normals)
        l1, l2, l3 = eigenvalues.T
        with np.errstate(invalid="ignore"):
            ratios = (l1 - l2) / l1, (l2 - l3) / l1, l3 / l1
        verticality = xp.maximum(1 - abs(normals[:, 2]), 0)
        counts = xp.full(len(l1), counts, np.int32) if isinstance(counts, int) else counts
        return batch, [l1, l2, l3, *ratios, verticality, roughness, counts]

    fitted = search.shapes(engine, index, queries, in_full=True)
    return by_row(engine, queries, map(columns, fitted))


def _missing_columns(rows: int) -> list[Array]:
    return [np.full(rows, np.nan if kind == "float32" else 0, kind) for kind in _TYPES.values()]
