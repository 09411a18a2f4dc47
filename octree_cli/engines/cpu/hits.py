"""A stable sort of one query's hits by squared distance, inside kernels.

A comparison sort would mispredict every other branch, so each hit's rank is counted instead.
"""

import numpy as np

from octree_cli.engines.cpu.bits import trailing_zeros
from octree_cli.engines.cpu.vectors import (
    WIDTH,
    Pointer,
    count_below,
    greater,
    greatest,
    lesser,
    load,
    scratch,
    spread,
    store,
)
from octree_cli.runtime.jit import helper

_FEW = 64  # hits that are each compared with all; they have a bit each in an integer
_RUN = 512  # hits that are sorted by buckets; longer lists are merged from such runs
_PER_BUCKET = 4  # on average, so that nearly all buckets fit one vector
_RUN_VECTORS = _RUN // WIDTH + 1


@helper
def _sort_few(squares: Pointer, places: Pointer, start: int, to: int, count: int) -> None:
    stop, taken = start + count, 0
    for at in range(stop, stop + WIDTH):
        squares[at] = np.inf
    for at in range(start, stop):
        rank = 0
        for part in range(start, stop, WIDTH):
            rank += count_below(load(squares, part), squares[at])
        rank += trailing_zeros(~(taken >> rank))  # after its equals
        taken |= 1 << rank
        squares[to + rank], places[to + rank] = squares[at], places[at]


@helper
def _least_and_greatest(squares: Pointer, start: int, count: int) -> tuple[float, float]:
    low = high = spread(squares[start])
    for at in range(start, start + count - count % WIDTH, WIDTH):
        low, high = lesser(low, load(squares, at)), greater(high, load(squares, at))
    for at in range(start + count - count % WIDTH, start + count):
        low, high = lesser(low, squares[at]), greater(high, squares[at])
    return -greatest(low * -1), greatest(high)


@helper
def _sort_run(squares: Pointer, places: Pointer, start: int, to: int, count: int) -> None:
    """A hit's rank is the start of its bucket, plus the lesser and the earlier equal hits there.

    On a surface, squared distances are spread evenly, so the buckets are of equal width.
    """
    by_bucket, bucket_of = scratch(_RUN_VECTORS, squares), scratch(_RUN_VECTORS, np.int32)
    starts, equals = scratch(_RUN_VECTORS, np.int32), scratch(_RUN_VECTORS, np.int32)
    (low, high), last = _least_and_greatest(squares, start, count), count // _PER_BUCKET
    scale = last / (np.float64(high - low) + 1e-300)
    for hit in range(count):
        bucket_of[hit] = np.int32((squares[start + hit] - low) * scale)
    for at in range(count + 2):
        starts[at] = equals[at] = 0

    for hit in range(count):
        starts[bucket_of[hit]] += 1
    for bucket in range(last + 1):
        starts[bucket + 1] += starts[bucket]  # its end, until it is filled from there down
    for hit in range(count):
        at = starts[bucket_of[hit]] = starts[bucket_of[hit]] - 1
        by_bucket[at] = squares[start + hit]
    store(by_bucket, count, spread(high))

    for hit in range(count):
        square, at, stop = squares[start + hit], starts[bucket_of[hit]], starts[bucket_of[hit] + 1]
        lesser_hits = at + count_below(load(by_bucket, at), square)
        while (at := at + WIDTH) < stop:
            lesser_hits += count_below(load(by_bucket, at), square)
        rank = lesser_hits + equals[lesser_hits]
        equals[lesser_hits] += 1
        squares[to + rank], places[to + rank] = square, places[start + hit]


@helper
def sort_hits(squares: Pointer, places: Pointer, start: int, other: int, count: int) -> int:
    """Sort `count` hits at `start`, with the help of the room at `other`; return their start."""
    at = start + 1
    while at < start + count and squares[at - 1] <= squares[at]:
        at += 1
    if at >= start + count:  # already sorted, as with duplicate points
        return start

    if count <= _FEW:
        _sort_few(squares, places, start, other, count)
        return other
    for run in range(0, count, _RUN):
        _sort_run(squares, places, start + run, other + run, min(_RUN, count - run))

    length = _RUN
    while length < count:
        start, other = other, start
        for run in range(0, count, 2 * length):
            left, stop = start + run, start + min(run + 2 * length, count)
            right = middle = min(left + length, stop)
            for to in range(other + run, other + stop - start):
                from_left = (right == stop) | ((left < middle) & (squares[left] <= squares[right]))
                at = right + (left - right) * from_left
                squares[to], places[to] = squares[at], places[at]
                left += from_left
                right += 1 - from_left
        length *= 2
    return other
