"""The usual distance between a cloud's points, the same however they are ordered or divided."""

import math
from functools import partial

import numpy as np

from octree_cli.engines import choice
from octree_cli.engines.transfer import in_precision, to_host
from octree_cli.jobs.pieces import Piece, Pieces
from octree_cli.runtime.arrays import Array, blockwise, namespace, on_gpu
from octree_cli.runtime.errors import DataError, Option, Phrase
from octree_cli.search.kinds import Nearest, by_place
from octree_cli.search.queries import OwnQueries
from octree_cli.search.searcher import distinct_index

_SAMPLES = 1 << 15
_NEIGHBOURS = 8
_MIXERS = 0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93  # odd, with well-mixed bits


def spacing_of(pieces: Pieces) -> float:
    """The usual spacing: the root of the area per point, from the neighbours within a sample."""
    share = min(_SAMPLES / pieces.bounds.finite, 1)
    samples = pieces.each(partial(_sample, share))
    engine = choice.choose("gpu" if on_gpu(samples[0]) else "cpu")
    index = distinct_index(engine, namespace(samples[0]).concatenate(samples))
    if len(index.rows) <= _NEIGHBOURS:
        raise DataError(
            "there are too few distinct points to tell their spacing",
            Phrase("give {}", Option("radius")),
        )
    own = OwnQueries(by_place(index), len(index.rows))
    distances, _ = Nearest(_NEIGHBOURS, exclude_self=True).table(engine, index, own)
    radius = float(np.median(to_host(distances[:, -1].copy())))
    return radius * math.sqrt(math.pi * share / _NEIGHBOURS)


def _sample(share: float, piece: Piece) -> Array:
    """A share of the points, chosen by a hash of their coordinates."""

    def is_chosen(points: Array) -> Array:
        mixed: Array = np.uint64(0)
        axes = in_precision(points, np.float64).view(np.uint64).T
        for bits, mixer in zip(axes, _MIXERS, strict=True):
            mixed = (mixed ^ bits ^ bits >> np.uint64(29)) * np.uint64(mixer)
            mixed ^= mixed >> np.uint64(32)
        return mixed * np.uint64(_MIXERS[0]) >> np.uint64(32) <= int(share * (2**32 - 1))

    return piece.points[blockwise(is_chosen, piece.points)]
