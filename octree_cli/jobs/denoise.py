"""Statistical and radius outliers."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.fields import is_numeric
from octree_cli.engines import effort
from octree_cli.engines.base import Engine
from octree_cli.engines.searching import Batch, Index
from octree_cli.jobs.defaults import DEVIATIONS, MIN_NEIGHBOURS, NEIGHBOURS, NOISE_CLASS
from octree_cli.jobs.job import Facts, Outcome, Parts, SpatialJob, Surroundings, kept_and_removed
from octree_cli.jobs.pieces import IndexPieces, Piece, Pieces, Values
from octree_cli.jobs.strays import SPACING, Box, ordinary_box
from octree_cli.jobs.subject import Subject
from octree_cli.runtime.arrays import Array, joined, namespace, on_its_device
from octree_cli.runtime.checks import (
    at_most_one,
    only_with,
    refusal,
    require_count,
    require_distance,
)
from octree_cli.runtime.errors import DataError, Option
from octree_cli.search.kinds import Ball, Nearest
from octree_cli.search.queries import Queries
from octree_cli.search.reduction import by_row
from octree_cli.space.bounds import is_inside


def denoise(
    cloud: Any,
    k: int | None = None,
    std: float | None = None,
    *,
    r: float | None = None,
    min_neighbours: int | None = None,
    device: str | None = None,
) -> Array:
    """The rows that are finite and not outliers, ascending.

    A point is an outlier if its mean distance to the `k` nearest others (16) is more than `std`
    standard deviations (2) above the cloud's mean of those; or, given `r`, if fewer than
    `min_neighbours` others (2) lie within that. Far strays are outliers, and no part of the mean.
    """
    is_kept = Denoise(k, std, r, min_neighbours).values(Subject(cloud, device), None)["is_kept"]
    with on_its_device(is_kept):
        return namespace(is_kept).flatnonzero(is_kept)


@dataclass(frozen=True)
class Denoise(SpatialJob):
    k: int | None = None
    std: float | None = None
    r: float | None = None
    min_neighbours: int | None = None
    mark: bool = False  # keep the outliers, as class 7
    removed: str | None = None  # a file for the outliers

    def __post_init__(self) -> None:
        at_most_one(k=self.k, r=self.r)
        at_most_one(std=self.std, r=self.r)
        at_most_one(mark=self.mark, removed=self.removed)
        only_with(Option("r"), self.r is not None, min_neighbours=self.min_neighbours)
        require_count("k", self.k)
        require_count("min_neighbours", self.min_neighbours)
        require_distance("r", self.r)
        if self.std is not None and not 0 <= self.std < math.inf:
            raise refusal("std", "a finite number, 0 or more", self.std)

    def effort(self) -> int:
        return effort.of_search(self.k, effort.LIGHT_SEARCH)

    def values(self, subject: Subject, reference: Subject | None) -> Values:
        rule = self._near_enough if self.r is None else self._with_enough_neighbours
        least = effort.least_for(self.k, effort.LEAST_FOR_MANY_STEPS)
        is_kept = subject.search(rule, None, least) if subject.rows else np.zeros(0, np.bool_)
        return {"is_kept": subject.beside_points(is_kept)}

    def across(self, parts: Parts) -> Facts:
        if self.r is not None:
            parts.measure(self.values, Surroundings(self.r))
        else:
            parts.measure(self._spacings_by_row, Surroundings(nearest=self._nearest.k + 1))
            parts.revise([partial(_judged, *self._limits(parts))] * len(parts))
        return {}

    def finish(self, cloud: Cloud, values: Values) -> Outcome:
        kept = np.flatnonzero(values["is_kept"])
        if self.mark:
            counts = kept_and_removed(len(cloud), len(cloud)) | {"marked": len(cloud) - len(kept)}
            return Outcome(_marked(cloud, kept), counts)
        removed = None if self.removed is None else cloud.take(np.flatnonzero(~values["is_kept"]))
        return Outcome(cloud.take(kept), kept_and_removed(len(cloud), len(kept)), removed=removed)

    def side_output(self) -> str | None:
        return self.removed

    @property
    def _nearest(self) -> Nearest:
        return Nearest(self.k or NEIGHBOURS, exclude_self=True)

    def _near_enough(self, engine: Engine, index: Index, own: Queries) -> Array:
        whole = IndexPieces(index, {SPACING: self._spacings(engine, index, own)})
        judged = whole.each(partial(_judged, *self._limits(whole)))
        is_kept = joined([values["is_kept"] for values in judged])
        return by_row(engine, own, [(Batch(index.points, index.rows), [is_kept])])[0]

    def _spacings(self, engine: Engine, index: Index, own: Queries) -> Array:
        """The mean distance to the nearest others, in the index's order."""
        if len(index.rows) == 1:
            return namespace(index.rows).zeros(1)
        return joined([self._nearest.mean_distances(engine, index, batch) for batch in own])

    def _spacings_by_row(self, subject: Subject, reference: Subject | None) -> Values:
        def search(engine: Engine, index: Index, own: Queries) -> Array:
            spacings = self._spacings(engine, index, own)
            return by_row(engine, own, [(Batch(index.points, index.rows), [spacings])])[0]

        return {SPACING: subject.beside_points(subject.search(search))}

    def _limits(self, pieces: Pieces) -> tuple[Box | None, float]:
        """The box without the strays, and the greatest spacing that is kept."""
        box = ordinary_box(pieces)
        counts, means, squares, least = np.array(pieces.each(partial(_moments, box))).T
        count = counts.sum()
        mean = max(math.fsum(counts * means) / count, least.min())  # equal values may round down
        variance = math.fsum(squares + counts * (means - mean) ** 2) / max(count - 1, 1)
        return box, mean + (DEVIATIONS if self.std is None else float(self.std)) * variance**0.5

    def _with_enough_neighbours(self, engine: Engine, index: Index, own: Queries) -> Array:
        least = self.min_neighbours or MIN_NEIGHBOURS
        return (
            Ball(float(self.r or 0), least, exclude_self=True).counts(engine, index, own) == least
        )


def _moments(box: Box | None, piece: Piece) -> list[float]:
    """Of the spacings in the box: the count, the mean, the squares about it, and the least."""
    xp, spacings = namespace(piece.rows), piece.values[SPACING]
    if not len(spacings := spacings if box is None else spacings[is_inside(piece.points, box)]):
        return [0, 0, 0, math.inf]
    mean = spacings.mean()
    return [
        len(spacings),
        *xp.stack([mean, xp.square(spacings - mean).sum(), spacings.min()]).tolist(),
    ]


def _judged(box: Box | None, limit: float, piece: Piece) -> Values:
    is_kept = piece.values[SPACING] <= limit
    return {"is_kept": is_kept if box is None else is_kept & is_inside(piece.points, box)}


def _marked(cloud: Cloud, kept: Array) -> Cloud:
    """The cloud with the noise class in all other rows. If it has no classes, the kept get 0."""
    has_classes = "classification" in cloud.fields
    old = cloud.field("classification") if has_classes else np.zeros(len(cloud), np.uint8)
    if not is_numeric(old.dtype):
        raise DataError("classification is text, so outliers cannot be given a class number")
    classes = np.full(len(cloud), NOISE_CLASS, np.result_type(old, np.uint8))
    classes[kept] = old[kept]
    return cloud.with_fields({"classification": classes})
