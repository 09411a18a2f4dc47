"""A stable, parallel radix sort of keys with their rows."""

import numpy as np

from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import kernel

MOST_DIGIT_BITS = 11

Pairs = tuple[Array, Array]  # keys and rows


@kernel
def _count_digits(keys: Array, shift: int, counts: Array) -> None:
    mask = len(counts) - 1
    for key in keys:
        if key >= 0:
            counts[np.uint64(key >> shift & mask)] += 1


@kernel
def _scatter(
    keys: Array, rows: Array, first: int, shift: int, places: Array, target: Pairs
) -> None:
    """The first pass, with `shift` 0, numbers the rows from `first` instead of reading them."""
    keys_out, rows_out = target
    mask = len(places) - 1
    for at in range(len(keys)):
        key = keys[at]
        if key >= 0:
            digit = np.uint64(key >> shift & mask)
            place = np.uint64(places[digit])
            places[digit] += 1
            keys_out[place] = key
            rows_out[place] = rows[at] if shift else first + at


@kernel
def _turn_into_places(counts: Array) -> None:
    """Each part writes a digit's keys after all lower digits, and after the parts before it."""
    place = 0
    for digit in range(counts.shape[1]):
        for part in range(len(counts)):
            counts[part, digit], place = place, place + counts[part, digit]


def _sort_pass(source: Pairs, target: Pairs, shift: int, digit_bits: int) -> None:
    keys, rows = source
    parts = parallel.parts(len(keys))
    places = np.zeros((len(parts), 1 << digit_bits), np.int32)
    parallel.each(lambda i: _count_digits(keys[parts[i]], shift, places[i]), range(len(parts)))
    _turn_into_places(places)

    def scatter(i: int) -> None:
        _scatter(keys[parts[i]], rows[parts[i]], parts[i].start, shift, places[i], target)

    parallel.each(scatter, range(len(parts)))


def sort(keys: Array, bits: int, kept: int) -> Pairs:
    """The `kept` keys that are not negative, sorted, and the row of each. Overwrites `keys`."""
    passes = -(-bits // MOST_DIGIT_BITS)
    digit_bits = -(-bits // passes)
    source = keys, np.empty(len(keys), np.int32)
    target = np.empty(kept, keys.dtype), np.empty(kept, np.int32)
    for shift in range(0, bits, digit_bits):
        _sort_pass(source, target, shift, digit_bits)
        source, target = target, (source[0][:kept], source[1][:kept])
    return source
