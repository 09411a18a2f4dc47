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
from octree_cli.jobs.strays import Box, is_inside
from octree_cli.jobs.subject import Frame, Subject
from octree_cli.jobs.tiled.partition import Partition, Points
from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.errors import Option, Phrase, TooLargeError
from octree_cli.space.rounding import MOST_RADIUS_SLACK
from octree_cli.survey import files

HALO = "halo"  # the array of rows, parts and linked values

_NO_PART = -1
_ROUNDING = 1 + 1e-5  # of a distance in float32
_FEWEST_TO_DIVIDE = 256
_NEIGHBOURS_AT_ONCE = 1 << 22
_GROWING = np.array([[-1.0], [1.0]])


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

    def _among_own(self, part: int, points: Points, linked: str | None) -> Values:
        region, room = self.own.regions[part], self.most_points - len(points.rows)
        for width in self._widths(points):
            box = region + width * _GROWING
            if (halo := self.own.inside(box, part, room)) is not None:
                break
        else:
            self._require_nearest()
            box, halo = region, []
        # In the cloud's order, on which the choice among equal points depends.
        both = Points.joined([points, *(own for _, own in halo)])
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
            doubtful = np.flatnonzero(~self._is_crowded(subject, both, box)[is_own])
            self._correct(values, points, doubtful, subject, both, box, part)
        return values

    def _against(self, reference: Partition, points: Points) -> Values:
        """Where the reference is much the denser, the points are halved until their halo fits."""
        extent, width = points.box(), self._widths(points)[0]
        box, room = extent + width * _GROWING, self.most_points - len(points.rows)
        halo = reference.inside(box, _NO_PART, room)
        around_own = self.among.inside(box, _NO_PART, room) if self.among else None
        halo = None if self.among and around_own is None else halo
        sizes = extent[1] / 2 - extent[0] / 2
        is_worth_dividing = self.needed.radius is not None or len(points.rows) > _FEWEST_TO_DIVIDE
        if halo is None and is_worth_dividing and sizes.max() > width / 8:
            halves = np.array_split(np.argsort(points.lengths[:, sizes.argmax()]), 2)
            low, high = (self._against(reference, points.take(half)) for half in halves)
            back = np.argsort(np.concatenate(halves))
            return {name: np.concatenate([low[name], high[name]])[back] for name in low}
        if halo is None:
            self._require_nearest()
            box, halo = box[::-1], []  # no point is inside
        asking, around = self._subject(points), _some_of(reference, halo)
        if self.among:
            asking.among = self._subject(_some_of(self.among, around_own or []))
        subject = self._subject(around)
        values = self.values(asking, subject)
        if self.needed.radius is None:
            doubtful = np.arange(len(points.rows))
            self._correct(values, points, doubtful, subject, around, box, _NO_PART)
        return values

    def _subject(self, points: Points) -> Subject:
        return Subject.in_frame(points.stored, self.device, self.frame)

    def _widths(self, points: Points) -> list[float]:
        """Of the halo, in the order to try them. The guess is several times the usual distance."""
        if self.needed.radius is not None:
            return [self.needed.radius * (1 + MOST_RADIUS_SLACK) * _ROUNDING]
        some = points.lengths[:: len(points.rows) // 1000 + 1].astype(np.float64)
        shortest, middle, longest = np.sort(np.ptp(np.quantile(some, [0.1, 0.9], axis=0), axis=0))
        share = self.needed.nearest / len(points.rows)
        on_a_surface = math.sqrt(share * middle * longest)
        in_a_volume = math.cbrt(share * shortest * middle * longest)
        width = 2.5 * max(on_a_surface, in_a_volume)
        width = max(width, longest / 50) if self.reference else width  # the clouds may lie apart
        return [width, width / 8]

    def _require_nearest(self) -> None:
        if self.needed.radius is not None:
            raise TooLargeError(
                f"a part and the points within {self.needed.radius:.3g} of it are more than the "
                f"{self.most_points:,} that a worker has room for",
                Phrase("give the workers more memory, or a smaller {}", Option("shard_points")),
            )

    def _is_crowded(self, subject: Subject, points: Points, box: Box) -> Array:
        """Whether a point's nearest surely lie in the box, judged by k points along the curve."""
        k, order = self.needed.nearest, subject.search(lambda _, index, own: to_host(index.rows))
        groups = order[: len(order) // k * k].reshape(-1, k)
        members = points.lengths.take(groups.T, axis=0)
        low, high = members.min(axis=0).astype(np.float64), members.max(axis=0)
        is_crowded, size = np.zeros(len(order), np.bool_), np.linalg.norm(high - low, axis=1)
        is_crowded[groups[_is_within(size, np.minimum(low - box[0], box[1] - high))]] = True
        return is_crowded

    def _correct(
        self,
        values: Values,
        points: Points,
        doubtful: Array,
        subject: Subject,
        around: Points,
        box: Box,
        part: int,
    ) -> None:
        """Measure those again whose nearest may not all be `around`, which fills the box."""
        k, unsure = self.needed.nearest, [doubtful[:0]]
        for block in parallel.blocks(len(doubtful), _NEIGHBOURS_AT_ONCE // k + 1):
            some = points.take(doubtful[block])
            last = to_host(subject.nearest(k, some.stored)[0][:, -1])
            margins = np.minimum(some.lengths - box[0], box[1] - some.lengths)
            unsure.append(doubtful[block][~_is_within(last, margins)])
        places, at_once = np.concatenate(unsure), _NEIGHBOURS_AT_ONCE // (k + self.needed.ties) + 1
        for block in parallel.blocks(len(places), at_once):
            asking = points.take(places[block])
            near = list(self._nearest(asking, subject, around, part))
            if self.reference:
                again = self.values(self._subject(asking), self._subject(_by_row(near)))
            else:
                both = _by_row([asking, *near])
                own = both.rows.searchsorted(asking.rows)
                again = {n: v[own] for n, v in self.values(self._subject(both), None).items()}
            for name, array in again.items():
                values[name][places[block]] = array

    def _nearest(
        self, asking: Points, subject: Subject, around: Points, part: int
    ) -> Iterator[Points]:
        """Points among which are the nearest of all that are asking, and any that tie with them."""
        k = self.needed.nearest
        source = self.reference or self.own
        best, positions = np.full((len(asking.rows), k), np.inf), asking.lengths.astype(np.float64)

        def search(among: Subject, points: Points, own: Array) -> Points:
            length = min(k + self.needed.ties, len(points.rows))
            distances, places = map(to_host, among.nearest(length, asking.stored[own]))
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
                places = np.flatnonzero(is_inside(points.lengths, reached(own)))
                known = around.rows.take(around.rows.searchsorted(points.rows[places]), mode="clip")
                if len(places := places[known != points.rows[places]]):
                    points = points.take(places)
                    yield search(self._subject(points), points, own)


def _is_within(distances: Array, margins: Array) -> Array:
    """Whether balls lie inside a box, from the margins along each axis. Duplicates need no more."""
    return (distances == 0) | (distances * _ROUNDING < margins.min(axis=1))


def _gaps(positions: Array, boxes: Array) -> Array:
    return np.linalg.norm(positions - positions.clip(boxes[..., 0, :], boxes[..., 1, :]), axis=-1)


def _some_of(cloud: Partition, halo: list[tuple[int, Points]]) -> Points:
    """The halo's points, or else any one, since a search needs a point."""
    near = [own for _, own in halo if len(own.rows)]
    return _by_row(near or [cloud.read(cloud.stretches[0]).take(np.zeros(1, int))])


def _by_row(some: list[Points]) -> Points:
    """Each point once."""
    points = Points.joined(some)
    return points.take(np.unique(points.rows, return_index=True)[1])
