"""Statistical and radius outliers."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.fields import is_numeric
from octree_cli.engines.base import Engine
from octree_cli.engines.searching import Index, Lists
from octree_cli.jobs.defaults import DEVIATIONS, MIN_NEIGHBOURS, NEIGHBOURS, NOISE_CLASS
from octree_cli.jobs.job import Context, Job, Outcome, Report, kept_and_removed
from octree_cli.jobs.strays import stray_places
from octree_cli.jobs.subject import Subject
from octree_cli.runtime.arrays import Array, namespace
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
    return Denoise(k, std, r, min_neighbours).kept_rows(Subject(cloud, device))


@dataclass(frozen=True)
class Denoise(Job):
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

    def kept_rows(self, subject: Subject) -> Array:
        if subject.is_empty:
            return subject.beside_points(np.zeros(0, np.int64))
        rule = self._near_enough if self.r is None else self._with_enough_neighbours
        return subject.beside_points(subject.search(rule))

    def apply(self, cloud: Cloud, context: Context) -> Outcome:
        kept = self.kept_rows(context.subject(cloud))
        if self.mark:
            facts = kept_and_removed(len(cloud), len(cloud)) | {"marked": len(cloud) - len(kept)}
            return Outcome(_marked(cloud, kept), Report(facts))
        report, removed = Report(kept_and_removed(len(cloud), len(kept))), {}
        if self.removed is not None:
            removed[self.removed] = cloud.take(np.delete(np.arange(len(cloud)), kept))
        return Outcome(cloud.take(kept), report, removed)

    def side_outputs(self) -> list[str]:
        return [] if self.removed is None else [self.removed]

    def _near_enough(self, engine: Engine, index: Index, own: Queries) -> Array:
        xp = namespace(index.rows)
        if len(index.rows) == 1:
            return index.rows.astype(np.int64)
        nearest = Nearest(self.k or NEIGHBOURS, exclude_self=True)
        pieces = nearest.in_pieces(engine, index, own)
        (means,) = by_row(engine, own, ((piece, [_means(lists)]) for piece, lists in pieces))
        strays = stray_places(index, lambda places: means[index.rows[places]])
        if len(strays):
            means[index.rows[strays]] = np.nan
        finite = means[~xp.isnan(means)] if own.dropped or len(strays) else means
        mean = xp.maximum(finite.mean(), finite.min())  # the mean of equal values may round down
        deviation = xp.sqrt(xp.square(finite - mean).sum() / (len(finite) - 1))
        deviations = DEVIATIONS if self.std is None else float(self.std)
        return xp.flatnonzero(means <= mean + deviations * deviation)

    def _with_enough_neighbours(self, engine: Engine, index: Index, own: Queries) -> Array:
        least = self.min_neighbours or MIN_NEIGHBOURS
        counts = Ball(float(self.r or 0), least, exclude_self=True).counts(engine, index, own)
        return namespace(counts).flatnonzero(counts == least)


def _means(lists: Lists) -> Array:
    return lists.distances.reshape(-1, lists.longest).mean(axis=1, dtype=np.float64)


def _marked(cloud: Cloud, kept: Array) -> Cloud:
    """The cloud with the noise class in all other rows. If it has no classes, the kept get 0."""
    has_classes = "classification" in cloud.fields
    old = cloud.field("classification") if has_classes else np.zeros(len(cloud), np.uint8)
    if not is_numeric(old.dtype):
        raise DataError("classification is text, so outliers cannot be given a class number")
    classes = np.full(len(cloud), NOISE_CLASS, np.result_type(old, np.uint8))
    classes[kept] = old[kept]
    return cloud.with_fields({"classification": classes})
