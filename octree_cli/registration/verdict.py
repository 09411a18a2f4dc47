"""Whether a fit is a true match of two clouds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from octree_cli.engines.jobs import Planes
from octree_cli.engines.transfer import to_host
from octree_cli.registration.freedom import free_twists, share_resisting
from octree_cli.registration.motion import NO_TWISTS, Body, Matrix, jacobian
from octree_cli.registration.sample import Sample
from octree_cli.runtime.errors import AlignmentError, Option, Phrase
from octree_cli.surface.patches import spread

_FEWEST_PAIRS = 10
_NEAR = 25  # tolerances: a point that is farther from the reference lies on something else
_LEAST_MERIT, _LEAST_SUPPORT = 0.15, 0.45
_MOST_UNMATCHED = 0.03  # of each cloud, that would have fixed what the fit leaves free
_BETTER = 1.02  # times the merit


class Verdict(NamedTuple):
    overlap: float = 0  # the share of the smaller area that agrees
    support: float = 0  # see `_least_support`
    free: Matrix = NO_TWISTS

    @property
    def merit(self) -> float:
        return self.overlap * self.support

    @property
    def is_a_match(self) -> bool:
        return self.merit >= _LEAST_MERIT and self.support >= _LEAST_SUPPORT

    def beats(self, other: Verdict) -> bool:
        """Whether this is clearly better, so that a symmetric shape is not turned needlessly."""
        return (self.is_a_match, self.merit) > (other.is_a_match, _BETTER * other.merit)

    def error(self, has_searched: bool) -> AlignmentError:
        cause = f"only {self.overlap:.0%} of the smaller one lies on the other"
        if self.overlap >= _LEAST_MERIT / _LEAST_SUPPORT:
            cause = f"only {self.support:.0%} of the overlap that would fix the pose agrees"
        options = Option("initial"), Option("search", True)
        advice = [] if has_searched else [Phrase("give a start with {}, or try {}", *options)]
        return AlignmentError(f"the clouds do not match: at the best fit, {cause}", *advice)


def judge(sample: Sample, tolerances: Matrix, reference: Planes, area_ratio: float) -> Verdict:
    """The verdict on a fit. `area_ratio` is the source's area over the smaller of the two."""
    if (agreeing := sample.agreeing(tolerances)).sum() < _FEWEST_PAIRS:
        return Verdict()
    overlap = min(agreeing.sum() / sample.is_flat.sum() * area_ratio, 1)
    free = free_twists(sample, agreeing)
    if free.size and _unmatched(sample, reference, free) > _MOST_UNMATCHED:
        return Verdict(overlap)
    near = sample.near(_NEAR * float(np.median(tolerances[agreeing])))
    return Verdict(overlap, _least_support(sample, agreeing, near, free), free)


def _unmatched(sample: Sample, reference: Planes, free: Matrix) -> float:
    """The share of points that resist the free twists, in whichever cloud has fewer.

    If both have many, the fit ignores them, as with two towns that share only the ground plane.
    """
    own = sample.is_covered
    ours = sample.points[own], sample.normals[own] * sample.own_trust[own, None]
    points, normals = (to_host(array[spread(array)]) for array in reference[:2])
    return min(share_resisting(*ours, free), share_resisting(points, normals, free))


def _least_support(
    sample: Sample, agreeing: NDArray[np.bool_], near: NDArray[np.bool_], free: Matrix
) -> float:
    """The share that agree among the near pairs that resist a motion, for the worst motion.

    So a fit of the ground alone does not pass where there are walls too.
    """
    chosen, twists = near | agreeing, Body.of(sample.points[agreeing]).twists(free)
    rows = jacobian(sample.points[chosen], sample.their_normals[chosen]) @ twists
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(1)  # or a few far pairs would decide
    own = rows[agreeing[chosen]]
    shares = np.linalg.eigvals(np.linalg.pinv(rows.T @ rows) @ (own.T @ own)).real
    return float(shares.min()) if len(shares) else 0.0
