"""The cases of marching cubes, derived from one rule for each face of the cube.

A face's segments cut off its inside corners, so two cubes always agree on the face that they share.
No other edge of a triangle lies in a face. So the surface is a manifold, even where corners of a
cube are one and the same coarser cell.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from octree_cli.space.morton import OCTANTS

# Corners are numbered like children. Faces go anticlockwise, seen from outside.
FACES = (0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)
END = -1

Edge = tuple[int, int]  # its low and its high corner


@cache
def cases() -> NDArray[np.int8]:
    """For each bit mask of inside corners, three edges for each triangle, and then END.

    An edge is 4 times its low corner, plus its axis. Triangles go anticlockwise, seen from outside.
    """
    table = np.full((256, 16), END, np.int8)
    for inside, row in enumerate(table):
        edges = [edge for loop in _loops(inside) for edge in _triangulated(loop)[1]]
        row[: len(edges)] = [4 * low + 3 - (high - low).bit_length() for low, high in edges]
    return table


def _loops(inside: int) -> list[tuple[Edge, ...]]:
    """The closed loops of cube edges that the surface crosses, for a bit mask of inside corners."""
    following = dict[Edge, Edge]()
    for face in FACES:
        sides = [(a, b) for a, b in zip(face, (*face[1:], face[0]), strict=True)]
        crossed = [(a, b) for a, b in sides if (inside >> a ^ inside >> b) & 1]
        for entry, leaving in zip(crossed, [*crossed[1:], *crossed[:1]], strict=True):
            if inside >> entry[1] & 1:
                following[min(entry), max(entry)] = min(leaving), max(leaving)
    loops = []
    while following:
        loop = [min(following)]
        while (edge := following.pop(loop[-1])) != loop[0]:
            loop.append(edge)
        loops.append(tuple(loop))
    return loops


@cache
def _triangulated(loop: tuple[Edge, ...]) -> tuple[float, tuple[Edge, ...]]:
    """The least cost of the diagonals, and the corners of the triangles that have it."""
    if len(loop) < 3:
        return 0, ()
    choices = []
    for tip in range(1, len(loop) - 1):
        parts = loop[: tip + 1], loop[tip:]
        (one, before), (other, after) = map(_triangulated, parts)
        cost = one + other + sum(_cost(part[0], part[-1]) for part in parts if len(part) > 2)
        choices.append((cost, (*before, loop[0], loop[tip], loop[-1], *after)))
    return min(choices)


@cache
def _cost(one: Edge, other: Edge) -> float:
    """A cost that grows with the diagonal between two edges; infinite if that lies in a face."""
    if any({*one, *other} <= set(face) for face in FACES):
        return np.inf
    return float(((OCTANTS[[*one]] - OCTANTS[[*other]]).sum(axis=0) ** 2).sum())
