"""Connected components of occupied cells."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.engines import choice, effort
from octree_cli.engines.base import Engine
from octree_cli.jobs.cells import group_by_cell
from octree_cli.jobs.job import Facts, Outcome, Parts, SpatialJob, Surroundings, adding
from octree_cli.jobs.pieces import Piece, Values
from octree_cli.jobs.subject import Subject
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.checks import require_count, require_size
from octree_cli.runtime.indexing import put_rows, repeat_indices
from octree_cli.space.lattice import Lattice
from octree_cli.space.rounding import MOST_CELL_SLACK


def cluster(
    cloud: Any, cell_size: float, min_points: int = 1, *, device: str | None = None
) -> Array:
    """Each row's cluster, numbered from 0 by falling number of points.

    Occupied cells connect through faces, edges and corners. A row that is not finite, or whose
    cluster has fewer than `min_points`, gets -1.
    """
    return Cluster(cell_size, min_points).values(Subject(cloud, device), None)["cluster"]


@dataclass(frozen=True)
class Cluster(SpatialJob):
    cell_size: float
    min_points: int = 1

    uses_cells, no_value = True, -1

    def __post_init__(self) -> None:
        require_size("cell_size", self.cell_size)
        require_count("min_points", self.min_points)

    def effort(self) -> int:
        return effort.LIGHT_SEARCH

    def values(self, subject: Subject, reference: Subject | None) -> Values:
        labels = np.zeros(0, np.int32)
        if subject.rows:
            labels = subject.work(self._label, effort.LEAST_TO_CLUSTER)
        return {"cluster": subject.beside_points(labels)}

    def facts(self, values: Values) -> Facts:
        return {"clusters": int(values["cluster"].max(initial=-1)) + 1}

    def across(self, parts: Parts) -> Facts:
        """Each part labels its points and those around it, and labels that share a point join."""
        needed = Surroundings((2 + MOST_CELL_SLACK) * self.cell_size)
        parts.measure(Cluster(self.cell_size).values, needed, linked="cluster")
        sizes, cells = zip(*parts.each(self._sizes_and_first_cells), strict=True)
        starts = np.cumsum([0, *map(len, sizes)])
        pairs = []
        for start, own_sizes, links in zip(starts, sizes, parts.links(), strict=False):
            label, part, its_label = links[links[:, 0] < len(own_sizes)].T
            pairs.append([start + label, starts[part] + its_label])
        roots = _joined(int(starts[-1]), *np.hstack(pairs))

        totals = np.bincount(roots, np.concatenate(sizes), len(roots))
        by_cell = roots[np.lexsort(np.concatenate(cells).T[::-1])]
        in_order = by_cell[np.sort(np.unique(by_cell, return_index=True)[1])]
        ranks = _ranks(totals, in_order[totals[in_order] >= self.min_points])[roots]
        parts.revise([partial(_relabelled, own) for own in np.split(ranks, starts[1:-1])])
        return self.facts({"cluster": ranks})

    def finish(self, cloud: Cloud, values: Values) -> Outcome:
        labels = values["cluster"]
        return adding(cloud, values, largest=(labels == 0).sum(), unlabelled=(labels < 0).sum())

    def _sizes_and_first_cells(self, piece: Piece) -> tuple[Array, Array]:
        """Each label's point count and first cell. With no points here, that is at infinity."""
        rows = group_by_cell(choice.cpu_engine(), piece.points, self.cell_size).rows
        sizes = np.bincount(labels := piece.values["cluster"][rows])
        firsts = np.full(len(sizes), len(rows) - 1)
        np.minimum.at(firsts, labels, np.arange(len(rows)))
        lattice = Lattice.of(self.cell_size, piece.points.dtype)
        cells = lattice.cells(piece.points[rows[firsts]].astype(np.float64))
        return sizes, np.where(sizes[:, None], cells, np.inf)

    def _label(self, engine: Engine, points: Array) -> Array:
        xp = namespace(points)
        rows, offsets, cells = group_by_cell(engine, points, self.cell_size)
        point_count = xp.diff(offsets).astype(np.int32)
        roots, sizes = engine.jobs.join_cells(cells(), point_count)
        del offsets, cells
        rank = _ranks(sizes, xp.flatnonzero(sizes >= self.min_points))
        labels = xp.full(len(points), -1, np.int32)
        put_rows(labels, rows, rank[roots][repeat_indices(point_count)])
        return labels


def _ranks(sizes: Array, kept: Array) -> Array:
    """Labels by falling size, or -1. The `kept` components are in order of their first cells."""
    xp = namespace(sizes)
    ranks = xp.full(len(sizes), -1, np.int32)
    ranks[kept[xp.argsort(-sizes[kept], kind="stable")]] = xp.arange(len(kept), dtype=np.int32)
    return ranks


def _joined(count: int, ones: Array, others: Array) -> Array:
    """For each of `count` labels, the least label that the pairs connect it with."""
    roots = np.arange(count)
    while ((a := roots[ones]) != (b := roots[others])).any():
        np.minimum.at(roots, np.maximum(a, b), np.minimum(a, b))
        while ((above := roots[roots]) != roots).any():
            roots = above
    return roots


def _relabelled(labels: Array, piece: Piece) -> Values:
    return {"cluster": labels[piece.values["cluster"]]}
