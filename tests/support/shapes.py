"""Seeded samples of surfaces with their true normals, and checks of meshes."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation

TILT = Rotation.from_rotvec([0.2, 0.4, 0.6]).as_matrix()

BOX_CORNERS = np.indices((2, 2, 2)).reshape(3, 8).T * 1.0
BOX_QUADS = np.array(
    [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]
)
BOX_FACES = BOX_QUADS[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def sphere(count, seed=0):
    points = np.random.default_rng(seed).normal(size=(count, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points, points.copy()


def torus(count, seed=0):
    around, across = np.random.default_rng(seed).uniform(0, 2 * np.pi, (2, count))
    ring = np.column_stack([np.cos(around), np.sin(around), np.zeros(count)])
    normals = ring * np.cos(across)[:, None] + np.sin(across)[:, None] * (0, 0, 1)
    return ring + 0.35 * normals, normals


def from_torus(points):
    return np.hypot(np.hypot(points[:, 0], points[:, 1]) - 1, points[:, 2]) - 0.35


def box(count, sizes, seed=0):
    random, sizes = np.random.default_rng(seed), np.array(sizes)
    axes = np.eye(3)[random.choice(3, count, p=(1 / sizes) / (1 / sizes).sum())]
    normals = axes * random.choice([-1, 1], (count, 1))
    return (random.uniform(-1, 1, (count, 3)) * (1 - axes) + normals) * sizes / 2, normals


def hills(count, seed=0):
    x, y = np.random.default_rng(seed).uniform(0, 100, (2, count))
    return np.column_stack([x, y, 5 * np.sin(x / 13) * np.cos(y / 17)])


class Topology(NamedTuple):
    pieces: int
    euler: int
    border_edges: int


def topology(mesh):
    """Asserts that the mesh is an oriented manifold, at its edges and at its vertices."""
    faces, count = np.asarray(mesh.faces, np.int64), len(mesh.vertices)
    starts, ends = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    assert (starts != ends).all()
    assert len(np.unique(starts)) == count
    edges, order = starts * count + ends, np.argsort(starts * count + ends)
    assert len(np.unique(edges)) == len(edges)
    twins = order[np.searchsorted(edges, ends * count + starts, sorter=order) % len(edges)]
    inner = np.flatnonzero(edges[twins] == ends * count + starts)
    # The corner at an edge's start and the one at its twin's end are in one fan.
    following = twins[inner] // 3 * 3 + (twins[inner] + 1) % 3
    assert _components(len(edges), inner, following) == count
    border = len(edges) - len(inner)
    return Topology(
        _components(count, starts, ends), count - len(inner) // 2 - border + len(faces), border
    )


def _components(count, ones, others):
    graph = coo_matrix((np.ones(len(ones)), (ones, others)), (count, count))
    return connected_components(graph, directed=False)[0]


def volume(mesh):
    return np.linalg.det((mesh.vertices - mesh.vertices.mean(axis=0))[mesh.faces]).sum() / 6
