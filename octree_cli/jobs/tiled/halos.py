"""The task that finds one part's values, from its points and a halo of those around them.

A radius fixes the halo. For the k nearest it is a guess. The few points whose k-th nearest may lie
outside it then search the other parts, however far, and are measured again with what they find.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from octree_cli.engines import choice
from octree_cli.engines.transfer import to_host
from octree_cli.jobs.job import Measure, Surroundings
from octree_cli.jobs.pieces import Values
from octree_cli.jobs.strays import Box
from octree_cli.jobs.subject import Frame, Subject
from octree_cli.jobs.tiled.partition import IndexedPoints, Partition
from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.errors import Option, Phrase, TooLargeError
from octree_cli.space.bounds import is_inside
from octree_cli.space.rounding import MOST_RADIUS_SLACK
from octree_cli.survey import files

HALO = "halo"  # the array of rows, parts and linked values

_NO_PART = -1
_ROUNDING = 1 + 1e-5  # of a distance in float32
_FEWEST_TO_DIVIDE = 256
_NEIGHBOURS_AT_ONCE = 1 << 22
_OUTWARD = np.array([[-1.0], [1.0]])  # for the low and the high corner of a box


@dataclass(frozen=True)
class Measuring:
    own: Partition
    reference: Partition | None
    among: Partition | None  # see `Subject.among`; only for a radius
    values: Measure
    needed: Surroundings
    frame: Frame
    device: str
    most_points: int

    def save(self, part: int, linked: str | None, path: Path) -> str:
        """Saves the values of the part's points, by row. Returns the engine's name."""
        points = self.own.points_of(part)
        if self.reference:
            files.save(path, self._against(self.reference, points))
        else:
            files.save(path, self._among_own(part, points, linked))
        return choice.last_used.get()

    def _among_own(self, part: int, points: IndexedPoints, linked: str | None) -> Values:
        """The values of a part's points, measured among the cloud's own points."""
        region, room = self.own.regions[part], self.most_points - len(points.rows)
        for width in self._widths(points):
            box = region + width * _OUTWARD
            if (halo := self.own.inside(box, part, room)) is not None:
                break
        else:
            self._require_nearest()
            box, halo = region, []
        # In the cloud's order, on which the choice among equal points depends.
        both = IndexedPoints.joined([points, *(own for _, own in halo)])
        order = np.argsort(both.rows, kind="stable")
        both = both.take(order)
        subject = self._subject(both)
        found, is_own = self.values(subject, None), order < len(points.rows)
        values = {name: array[is_own] for name, array in found.items()}
        if linked:
            parts = np.repeat([own for own, _ in halo], [len(own.rows) for _, own in halo])
            parts = parts[order[~is_own] - len(points.rows)].astype(np.int64)
            values[HALO] = np.column_stack([both.rows[~is_own], parts, found[linked][~is_own]])
        if self.needed.radius is None:
            doubtful = np.flatnonzero(~self._is_certain(subject, both, box)[is_own])
            self._correct(values, points, doubtful, subject, both, box, part)
        return values

    def _against(self, reference: Partition, points: IndexedPoints) -> Values:
        """The values of points against a reference. They are halved until their halo fits."""
        extent, width = points.box(), self._widths(points)[0]
        box, room = extent + width * _OUTWARD, self.most_points - len(points.rows)
        halo = reference.inside(box, _NO_PART, room)
        around_own = self.among.inside(box, _NO_PART, room) if self.among else None
        halo = None if self.among and around_own is None else halo
        sizes = extent[1] / 2 - extent[0] / 2
        is_worth_dividing = self.needed.radius is not None or len(points.rows) > _FEWEST_TO_DIVIDE
        if halo is None and is_worth_dividing and sizes.max() > width / 8:
            halves = np.array_split(np.argsort(points.cartesian[:, sizes.argmax()]), 2)
            low, high = (self._against(reference, points.take(half)) for half in halves)
            back = np.argsort(np.concatenate(halves))
            return {name: np.concatenate([low[name], high[name]])[back] for name in low}
        if halo is None:
            self._require_nearest()
            box, halo = box[::-1], []  # no point is inside
        queries, around = self._subject(points), _halo_or_any(reference, halo)
        if self.among:
            queries.among = self._subject(_halo_or_any(self.among, around_own or []))
        subject = self._subject(around)
        values = self.values(queries, subject)
        if self.needed.radius is None:
            doubtful = np.arange(len(points.rows))
            self._correct(values, points, doubtful, subject, around, box, _NO_PART)
        return values

    def _subject(self, points: IndexedPoints) -> Subject:
        return Subject.in_frame(points.stored, self.device, self.frame)

    def _widths(self, points: IndexedPoints) -> list[float]:
        """The halo widths to try, in order. For k nearest they are guessed from the density."""
        if self.needed.radius is not None:
            return [self.needed.radius * (1 + MOST_RADIUS_SLACK) * _ROUNDING]
        some = points.cartesian[:: len(points.rows) // 1000 + 1].astype(np.float64)
        shortest, middle, longest = np.sort(np.ptp(np.quantile(some, [0.1, 0.9], axis=0), axis=0))
        share = self.needed.nearest / len(points.rows)
        on_a_surface = math.sqrt(share * middle * longest)
        in_a_volume = math.cbrt(share * shortest * middle * longest)
        width = 2.5 * max(on_a_surface, in_a_volume)
        width = max(width, longest / 50) if self.reference else width  # the clouds may lie apart
        return [width, width / 8]

    def _require_nearest(self) -> None:
        """Raise for a job with a radius: only one on the k nearest can do without a whole halo."""
        if self.needed.radius is not None:
            raise TooLargeError(
                f"a part and the points within {self.needed.radius:.3g} of it are more than the "
                f"{self.most_points:,} that a worker has room for",
                Phrase("give the workers more memory, or a smaller {}", Option("shard_points")),
            )

    def _is_certain(self, subject: Subject, points: IndexedPoints, box: Box) -> Array:
        """Whether each point's k nearest surely lie in the box, by runs of k along the curve."""
        k, order = self.needed.nearest, subject.search(lambda _, index, own: to_host(index.rows))
        groups = order[: len(order) // k * k].reshape(-1, k)
        members = points.cartesian.take(groups.T, axis=0)
        low, high = members.min(axis=0).astype(np.float64), members.max(axis=0)
        is_certain, size = np.zeros(len(order), np.bool_), np.linalg.norm(high - low, axis=1)
        is_certain[groups[_is_within(size, np.minimum(low - box[0], box[1] - high))]] = True
        return is_certain

    def _correct(
        self,
        values: Values,
        points: IndexedPoints,
        doubtful: Array,
        subject: Subject,
        around: IndexedPoints,
        box: Box,
        part: int,
    ) -> None:
        """Measure again the `doubtful` points whose nearest may lie outside the box.

        `around` are the points inside it, and `subject` searches them.
        """
        k, unsure = self.needed.nearest, [doubtful[:0]]
        for block in parallel.blocks(len(doubtful), _NEIGHBOURS_AT_ONCE // k + 1):
            some = points.take(doubtful[block])
            last = to_host(subject.nearest(k, some.stored)[0][:, -1])
            margins = np.minimum(some.cartesian - box[0], box[1] - some.cartesian)
            unsure.append(doubtful[block][~_is_within(last, margins)])
        places, at_once = np.concatenate(unsure), _NEIGHBOURS_AT_ONCE // (k + self.needed.ties) + 1
        for block in parallel.blocks(len(places), at_once):
            queries = points.take(places[block])
            near = list(self._nearest(queries, subject, around, part))
            if self.reference:
                again = self.values(self._subject(queries), self._subject(_distinct_by_row(near)))
            else:
                both = _distinct_by_row([queries, *near])
                own = both.rows.searchsorted(queries.rows)
                again = {n: v[own] for n, v in self.values(self._subject(both), None).items()}
            for name, array in again.items():
                values[name][places[block]] = array

    def _nearest(
        self, queries: IndexedPoints, subject: Subject, around: IndexedPoints, part: int
    ) -> Iterator[IndexedPoints]:
        """Batches of points that include each query's k nearest, and any that tie with them."""
        k = self.needed.nearest
        source = self.reference or self.own
        best, positions = (
            np.full((len(queries.rows), k), np.inf),
            queries.cartesian.astype(np.float64),
        )

        def search(among: Subject, points: IndexedPoints, own: Array) -> IndexedPoints:
            length = min(k + self.needed.ties, len(points.rows))
            distances, places = map(to_host, among.nearest(length, queries.stored[own]))
            best[own] = np.sort(np.hstack([best[own], distances]), axis=1)[:, :k]
            return points.take(np.unique(places[distances <= best[own, -1:] * _ROUNDING]))

        def reached(own: Array | slice) -> Box:
            reach = best[own, -1:] * _ROUNDING
            return np.array([(positions[own] - reach).min(0), (positions[own] + reach).max(0)])

        yield search(subject, around, np.arange(len(best)))
        stretches = source.touching(reached(slice(None)), part)
        nearest_first = np.argsort(_gaps(np.median(positions, axis=0), stretches["box"]))
        for stretch in stretches[nearest_first]:
            gaps = _gaps(positions, stretch["box"])
            if len(own := np.flatnonzero((gaps <= best[:, -1] * _ROUNDING) & (best[:, -1] > 0))):
                points = source.read(stretch)
                places = np.flatnonzero(is_inside(points.cartesian, reached(own)))
                known = around.rows.take(around.rows.searchsorted(points.rows[places]), mode="clip")
                if len(places := places[known != points.rows[places]]):
                    points = points.take(places)
                    yield search(self._subject(points), points, own)


def _is_within(distances: Array, margins: Array) -> Array:
    """Whether balls lie inside a box, from the margins along each axis. One of radius 0 does."""
    return (distances == 0) | (distances * _ROUNDING < margins.min(axis=1))


def _gaps(positions: Array, boxes: Array) -> Array:
    """The distances from positions to boxes."""
    return np.linalg.norm(positions - positions.clip(boxes[..., 0, :], boxes[..., 1, :]), axis=-1)


def _halo_or_any(cloud: Partition, halo: list[tuple[int, IndexedPoints]]) -> IndexedPoints:
    """The halo's points, or else any one, since a search needs a point."""
    near = [own for _, own in halo if len(own.rows)]
    return _distinct_by_row(near or [cloud.read(cloud.stretches[0]).take(np.zeros(1, int))])


def _distinct_by_row(some: list[IndexedPoints]) -> IndexedPoints:
    """The points joined and sorted by row, each once."""
    points = IndexedPoints.joined(some)
    return points.take(np.unique(points.rows, return_index=True)[1])
