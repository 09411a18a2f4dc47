"""The kernels that make normals consistent. `gpu/cuda/orientation.cu` gives the same votes."""

import math

import numpy as np

from octree_cli.engines.cpu.geometry import dot, position
from octree_cli.engines.cpu.vectors import pointer
from octree_cli.engines.orienting import FULL_VOTE, Links, Voters
from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import helper, kernel, read_only

_HALF, _ONE, _TWO, _FULL = map(np.float32, (0.5, 1, 2, FULL_VOTE))


class CpuOrientation:
    def vote(self, voters: Voters, places: Array, nearest: Array, links: Links) -> None:
        voters = voters._replace(points=read_only(voters.points))
        parallel.each(
            lambda part: _vote(voters, part.start, part.stop, places, nearest, links),
            parallel.parts(len(places), 1 << 12),
        )

    def join_groups(self, links: Links, sizes: Array, least: float, marks: Array) -> Array:
        steps, joined = np.empty_like(marks), np.empty_like(marks)
        _choose(links, sizes, least, np.zeros(len(sizes), np.float32), steps)
        _follow(steps, sizes, joined, marks)
        return joined

    def merge_links(self, links: Links, count: int, marks: Array) -> tuple[Links, int]:
        merged = Links(*(np.empty_like(own) for own in links))
        count = _merge(links, marks, np.zeros(len(marks) + 2, np.int64), merged)
        return Links(*(own[:count] for own in merged)), count


@kernel
def _vote(
    voters: Voters, start: int, stop: int, places: Array, nearest: Array, links: Links
) -> None:
    points, normals, each = (
        pointer(voters.points),
        pointer(voters.normals),
        len(links.votes) // len(places),
    )
    for row in range(start, stop):
        one = places[row]
        here, own = position(points, one), position(normals, one)
        for turn in range(each):
            other = nearest[row, turn * (nearest.shape[1] - 1) // max(each - 1, 1)]
            there, theirs = position(points, other), position(normals, other)
            step = (
                np.float32(there[0] - here[0]),
                np.float32(there[1] - here[1]),
                np.float32(there[2] - here[2]),
            )
            along = dot(own, step) * dot(theirs, step) / (dot(step, step) + voters.noise[one])
            cosine = dot(own, theirs)
            agreement = (cosine - _TWO * along) * (_ONE - _HALF * abs(along))
            trust = _ONE if agreement * cosine < 0 else voters.trust[one] * voters.trust[other]
            votes, link = _FULL * trust * agreement * abs(agreement), each * row + turn
            links.ends[link, 0], links.ends[link, 1] = one, other
            links.votes[link] = int(votes) if math.isfinite(votes) else 0


@kernel
def _choose(links: Links, sizes: Array, least: float, strengths: Array, steps: Array) -> None:
    """Each group's step is the mark of the one that it joins, or its own."""
    for link, votes in enumerate(links.votes):
        strength = np.float32(abs(votes))
        for end in range(2):
            own, other = links.ends[link, end], links.ends[link, 1 - end]
            step = 2 * other + (votes < 0)
            if own != other and (strength, step) > (strengths[own], np.int64(steps[own])):
                strengths[own], steps[own] = strength, step
    for group, strength in enumerate(strengths):
        if not strength or strength <= least * math.sqrt(
            min(sizes[group], sizes[steps[group] >> 1]) - 1
        ):
            steps[group] = 2 * group


@helper
def _is_last(steps: Array, group: int) -> bool:
    """Of two groups that choose each other, the first stays."""
    return bool(group <= steps[group] >> 1 and steps[steps[group] >> 1] >> 1 == group)


@kernel
def _follow(steps: Array, sizes: Array, joined: Array, marks: Array) -> None:
    for group in range(len(steps)):
        mark = 2 * group
        while not _is_last(steps, mark >> 1):
            mark = steps[mark >> 1] ^ mark & 1
        joined[group] = mark
        if mark >> 1 != group:
            sizes[mark >> 1] += sizes[group]
    for point, mark in enumerate(marks):
        marks[point] = joined[mark >> 1] ^ mark & 1


@kernel
def _merge(links: Links, marks: Array, starts: Array, merged: Links) -> int:
    """Sorts the links by their lesser group, and then sums those of each such group in place."""
    ends, votes = merged
    for link in range(len(links.votes)):
        one, other = marks[links.ends[link, 0]] >> 1, marks[links.ends[link, 1]] >> 1
        starts[min(one, other) + 2] += one != other
    for group in range(1, len(starts)):
        starts[group] += starts[group - 1]
    for link, own in enumerate(links.votes):
        one, other = marks[links.ends[link, 0]], marks[links.ends[link, 1]]
        if one ^ other > 1:
            lesser, at = min(one, other) >> 1, starts[(min(one, other) >> 1) + 1]
            ends[at, 0], ends[at, 1] = lesser, max(one, other) >> 1
            votes[at], starts[lesser + 1] = own * (1 - 2 * ((one ^ other) & 1)), at + 1

    count, total, latest = 0, starts[-1], starts  # now each group's latest link, as its greater end
    latest[:] = -1
    for link in range(total):
        one, other = ends[link, 0], ends[link, 1]
        if latest[other] >= 0 and ends[latest[other], 0] == one:
            votes[latest[other]] += votes[link]
        else:
            ends[count, 0], ends[count, 1], votes[count], latest[other] = (
                one,
                other,
                votes[link],
                count,
            )
            count += 1
    return count
