"""Rigid motions, on the host. A pose is a 4 by 4 matrix, and a twist is 3 turns and 3 shifts."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]


def shift(step: Matrix) -> Matrix:
    """The pose that translates by `step`."""
    pose = np.eye(4)
    pose[:3, 3] = step
    return pose


def moved(points: Matrix, pose: Matrix) -> Matrix:
    return points @ pose[:3, :3].T + pose[:3, 3]


def screw(twist: Matrix) -> Matrix:
    """The pose that a twist leads to: the exponential map of SE(3)."""
    angle, turn, pose = float(np.linalg.norm(twist[:3])), _cross_matrix(twist[:3]), np.eye(4)
    sine, versine = np.sinc(angle / np.pi), np.sinc(angle / (2 * np.pi)) ** 2 / 2
    rest = (1 - sine) / angle**2 if angle > 1e-4 else 1 / 6
    pose[:3, :3] += sine * turn + versine * turn @ turn
    pose[:3, 3] = (np.eye(3) + versine * turn + rest * turn @ turn) @ twist[3:]
    return pose


def degrees_of(pose: Matrix) -> float:
    """The angle of a pose's rotation."""
    return float(np.degrees(np.arccos(np.clip((np.trace(pose[:3, :3]) - 1) / 2, -1, 1))))


def best_fit(points: Matrix, targets: Matrix) -> Matrix:
    """The pose that takes the points nearest to their targets (Kabsch, 1976)."""
    centre, their_centre, pose = points.mean(axis=0), targets.mean(axis=0), np.eye(4)
    left, _, right = np.linalg.svd((targets - their_centre).T @ (points - centre))
    pose[:3, :3] = left * (1, 1, np.linalg.det(left @ right)) @ right
    pose[:3, 3] = their_centre - pose[:3, :3] @ centre
    return pose


def jacobian(points: Matrix, directions: Matrix) -> Matrix:
    """An (n, 6) array: how far each component of a twist moves each point along its direction."""
    x, y, z = points.T
    u, v, w = directions.T
    return np.column_stack([y * w - z * v, z * u - x * w, x * v - y * u, u, v, w])


class Body(NamedTuple):
    """The mean and covariance of some points, which put turns and shifts on one scale."""

    centre: Matrix
    covariance: Matrix

    @classmethod
    def of(cls, points: Matrix) -> Self:
        return cls(points.mean(axis=0), np.cov(points.T, bias=True))

    @property
    def radius(self) -> float:
        return float(np.sqrt(np.trace(self.covariance)))

    def at(self, pose: Matrix) -> Body:
        return Body(moved(self.centre, pose), pose[:3, :3] @ self.covariance @ pose[:3, :3].T)

    def mass(self) -> Matrix:
        """The 6 by 6 matrix for which `twist @ mass @ twist` is the mean squared displacement."""
        about_centre, to_centre = np.eye(6), np.eye(6)
        # A line would have no inertia about itself.
        about_centre[:3, :3] = (1 + 1e-9) * self.radius**2 * np.eye(3) - self.covariance
        to_centre[3:, :3] = -_cross_matrix(self.centre)
        return to_centre.T @ about_centre @ to_centre

    def twists(self, without: Matrix) -> Matrix:
        """Columns of twists that are orthonormal under `mass`, and orthogonal to `without`."""
        root = np.linalg.cholesky(self.mass()).T
        others = np.eye(6)
        if without.size:
            others = np.linalg.svd(root @ without)[0][:, without.shape[1] :]
        return np.asarray(np.linalg.solve(root, others))


NO_TWISTS = np.zeros((6, 0))


def _cross_matrix(vector: Matrix) -> Matrix:
    """The matrix whose product with any `v` is the cross product of `vector` and `v`."""
    x, y, z = vector
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
