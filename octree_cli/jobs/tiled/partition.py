"""A survey divided in space into parts of about equal size, whatever its tiles are like.

The parts are the leaves of a k-d tree over a sample, so neither stray points nor uneven density
upset them. Each chunk's points are saved again in order of their parts. Then a part is some
stretches of those files, and the boxes of the stretches say where to find the points around it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from octree_cli.jobs.strays import Box
from octree_cli.jobs.subject import Frame
from octree_cli.jobs.tiled.chunks import Chunk
from octree_cli.jobs.tiled.scratch import Scratch
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.indexing import take_rows
from octree_cli.space.bounds import Bounds, host_bounds, is_inside
from octree_cli.survey import files

_SAMPLES_PER_PART = 128
_FILLED = 0.85  # of a task's points, since a sample misjudges a part's size by about a tenth

# A point goes to the upper side if its (coordinate, row) is at least the split's. So even a pile
# of equal points is divided. A side is another split, or else ~part.
_SPLIT = np.dtype([("axis", "i8"), ("value", "f8"), ("row", "i8"), ("sides", "i8", 2)])
_STRETCH = np.dtype(
    [("part", "i8"), ("chunk", "i8"), ("start", "i8"), ("stop", "i8"), ("box", "f8", (2, 3))]
)


class IndexedPoints(NamedTuple):
    """Some points of a cloud, with their row numbers."""

    rows: Array  # in the whole cloud
    stored: Array
    cartesian: Array  # the same points in true lengths; mostly the same array

    def take(self, places: Array) -> IndexedPoints:
        stored = take_rows(self.stored, places)
        cartesian = stored if self.cartesian is self.stored else take_rows(self.cartesian, places)
        return IndexedPoints(self.rows[places], stored, cartesian)

    @classmethod
    def joined(cls, some: Sequence[Self]) -> Self:
        stored = np.concatenate([own.stored for own in some])
        is_same = all(own.cartesian is own.stored for own in some)
        cartesian = stored if is_same else np.concatenate([own.cartesian for own in some])
        return cls(np.concatenate([own.rows for own in some]), stored, cartesian)

    def box(self) -> Box:
        return np.array(host_bounds(self.cartesian)[:2])


@dataclass(frozen=True)
class Partition:
    folder: Path

    def __reduce__(self) -> tuple[Any, ...]:
        return Partition, (self.folder,)  # a task maps the tables itself

    def __len__(self) -> int:
        return len(self.regions)

    @cached_property
    def regions(self) -> NDArray[np.float64]:
        """Each part's box. They do not overlap, and together they fill all space."""
        return np.array(files.mapped(self.folder / "splits.npz", "regions")[0])

    @cached_property
    def stretches(self) -> NDArray[np.void]:
        """A record for each run of one part's points in a chunk, by chunk and then by part."""
        return np.asarray(files.mapped(self.folder / "stretches.npz", "table")[0].view(_STRETCH))

    @cached_property
    def bounds(self) -> Bounds:
        low, high = self.stretches["box"].transpose(1, 0, 2)
        count = int((self.stretches["stop"] - self.stretches["start"]).sum())
        return Bounds(low.min(axis=0).tolist(), high.max(axis=0).tolist(), count)

    def read(self, stretch: np.void) -> IndexedPoints:
        return next(self.read_each([stretch]))

    def read_each(self, stretches: Iterable[np.void]) -> Iterator[IndexedPoints]:
        """The points of each stretch, as views of mapped files that count as memory while kept."""
        for chunk, own in groupby(stretches, key=lambda stretch: stretch["chunk"]):
            arrays = files.every_array(self.folder / f"{chunk}.npz")
            for rows in (slice(stretch["start"], stretch["stop"]) for stretch in own):
                stored = arrays["stored"][rows]
                cartesian = arrays["cartesian"][rows] if "cartesian" in arrays else stored
                yield IndexedPoints(arrays["rows"][rows], stored, cartesian)

    def points_of(self, part: int) -> IndexedPoints:
        """A part's points, sorted by row."""
        return IndexedPoints.joined(
            list(self.read_each(self.stretches[self.stretches["part"] == part]))
        )

    def touching(self, box: Box, except_part: int) -> NDArray[np.void]:
        """The stretches whose boxes touch `box`, apart from those of one part."""
        low, high = self.stretches["box"].transpose(1, 0, 2)
        touches = ((low <= box[1]) & (high >= box[0])).all(axis=1)
        return self.stretches.compress(touches & (self.stretches["part"] != except_part))

    def inside(
        self, box: Box, except_part: int, most: int
    ) -> list[tuple[int, IndexedPoints]] | None:
        """The points in a box, with their parts. None if they are more than `most`."""
        found, stretches = [], self.touching(box, except_part)
        for stretch, points in zip(stretches, self.read_each(stretches), strict=True):
            places = np.flatnonzero(is_inside(points.cartesian, box))
            if (most := most - len(places)) < 0:
                return None
            found.append((int(stretch["part"]), points.take(places)))
        return found


def divide(
    scratch: Scratch, name: str, chunks: Sequence[Chunk], frame: Frame, dtype: DTypeLike
) -> Partition:
    """The partition of the chunks' finite points, of which there must be at least one.

    `dtype` is the type of the points when they are merged.
    """
    folder, finite = scratch.folder(name), sum(chunk.finite for chunk in chunks)
    first_rows = accumulate((chunk.rows for chunk in chunks), initial=0)
    sources = [
        partial(_finite_points, chunk, first_row, frame, dtype)
        for chunk, first_row in zip(chunks, first_rows, strict=False)
    ]
    if not (folder / "splits.npz").exists():
        most = scratch.task_points
        parts = 1 if finite <= most else int(finite / most / _FILLED) + 1
        share = _SAMPLES_PER_PART * parts / finite
        samples = scratch.ask([partial(_sample, own, i, share) for i, own in enumerate(sources)])
        files.save(folder / "splits.npz", _k_d_tree(IndexedPoints.joined(samples), parts))
    tasks = [partial(_save_by_part, folder, number, own) for number, own in enumerate(sources)]
    found = scratch.run(name, "dividing the points", tasks)
    table = np.array([tuple(stretch) for own in found for stretch in own], _STRETCH)
    files.save(folder / "stretches.npz", {"table": table.view(np.uint8)})
    return Partition(folder)


def _finite_points(chunk: Chunk, first_row: int, frame: Frame, dtype: DTypeLike) -> IndexedPoints:
    stored, rows = chunk.load().measured_points().astype(dtype, copy=False), np.arange(chunk.rows)
    if chunk.finite < chunk.rows:
        rows = np.flatnonzero(np.isfinite(stored).all(axis=1))
        stored = stored[rows]
    return IndexedPoints(first_row + rows, stored, frame.in_lengths(stored))


def _sample(source: Callable[[], IndexedPoints], seed: int, share: float) -> IndexedPoints:
    points = source()
    count = min(len(points.rows), int(share * len(points.rows)) + 1)
    return points.take(np.random.default_rng(seed).choice(len(points.rows), count, replace=False))


def _k_d_tree(sample: IndexedPoints, parts: int) -> dict[str, Array]:
    """The splits, and the regions of the parts. Each gets some of the sample, so none is empty."""
    splits, regions = list[Any](), list[Box]()

    def side(places: Array, count: int, region: Box) -> int:
        if min(count, len(places)) == 1:
            regions.append(region)
            return ~(len(regions) - 1)
        # Strays would make any axis the longest, so the middle half of the points decides.
        quartiles = np.quantile(sample.cartesian[places], [0.25, 0.75], axis=0, method="lower")
        axis = int(np.argmax(quartiles[1] / 2 - quartiles[0] / 2))
        places = places[np.lexsort([sample.rows[places], sample.cartesian[places, axis]])]
        middle = max(1, len(places) * (count // 2) // count)
        value, below, above = sample.cartesian[places[middle], axis], region.copy(), region.copy()
        below[1, axis] = above[0, axis] = value
        number, sides = len(splits), list[int]()
        splits.append((axis, value, sample.rows[places[middle]], sides))
        sides.append(side(places[:middle], count // 2, below))
        sides.append(side(places[middle:], count - count // 2, above))
        return number

    side(np.arange(len(sample.rows)), parts, np.full((2, 3), [[-np.inf], [np.inf]]))
    return {"splits": np.array(splits, _SPLIT).view(np.uint8), "regions": np.array(regions)}


def _by_part(
    points: IndexedPoints, splits: Array, side: int, places: Array
) -> Iterator[tuple[int, Array]]:
    """Each part below `side` that has some of the points at `places`, with those places."""
    if len(places) and side < 0:
        yield ~side, places
    elif len(places):
        axis, value, row, sides = splits[side]
        own = points.cartesian[:, axis][places]
        is_above = (own > value) | ((own == value) & (points.rows[places] >= row))
        yield from _by_part(points, splits, int(sides[0]), places[~is_above])
        yield from _by_part(points, splits, int(sides[1]), places[is_above])


def _save_by_part(folder: Path, chunk: int, source: Callable[[], IndexedPoints]) -> list[Any]:
    """Saves a chunk's points by part, and returns its stretches."""
    points, splits = source(), files.mapped(folder / "splits.npz", "splits")[0].view(_SPLIT)
    found = dict(_by_part(points, splits, 0 if len(splits) else ~0, np.arange(len(points.rows))))
    if not found:
        return []
    points = points.take(np.concatenate(list(found.values())))
    arrays = points._asdict()
    if points.cartesian is points.stored:
        del arrays["cartesian"]
    files.save(folder / f"{chunk}.npz", arrays)
    ranges = pairwise(accumulate(map(len, found.values()), initial=0))
    return [
        (part, chunk, start, stop, host_bounds(points.cartesian[start:stop])[:2])
        for part, (start, stop) in zip(found, ranges, strict=True)
    ]
