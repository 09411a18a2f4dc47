"""The rigid motion that puts one cloud on another, or on a mesh."""

from typing import Any

import numpy as np

from octree_cli.cloud.transform import as_matrix
from octree_cli.engines import choice, effort
from octree_cli.engines.base import Engine
from octree_cli.engines.transfer import to_host
from octree_cli.jobs.subject import Subject
from octree_cli.registration import motion
from octree_cli.registration.fitting import Alignment, Fitting
from octree_cli.registration.scans import Scan, on_faces
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.errors import DataError, Option, Phrase, naming
from octree_cli.runtime.indexing import take_rows
from octree_cli.search.triangles import triangle_index
from octree_cli.space.bounds import is_inside
from octree_cli.surface.patches import spread

# More points than these would add time, and no exactness that counts.
_MOST_OF_SOURCE, _MOST_OF_REFERENCE = 1 << 18, 1 << 21
_NEARLY_RIGID = 1e-3


def align(
    source: Any,
    reference: Any,
    *,
    initial: Any = None,
    search: bool = False,
    device: str | None = None,
) -> Alignment:
    """The rigid fit of `source` to a cloud or a mesh, or an `AlignmentError` if none is found.

    It starts from where the source is, or from an `initial` 4 by 4 matrix. With `search`, the
    source may be in any pose.
    """
    ours, theirs = Subject(source, device), Subject(reference, device, source)
    if ours.metric or theirs.metric:
        raise DataError(
            "a rigid motion needs x, y and z in one unit of length",
            Phrase("reproject the clouds first, with {}", Option("to_crs")),
        )
    start = np.eye(4) if initial is None else as_matrix(initial)
    if (
        not np.allclose(np.linalg.svd(start[:3, :3])[1], 1, atol=_NEARLY_RIGID)
        or np.linalg.det(start) < 0
    ):
        raise DataError(
            Phrase("{} must be rigid, and this one scales or mirrors", Option("initial"))
        )
    points, targets = ours.in_input_order(), theirs.in_input_order()

    def fit(engine: Engine) -> Alignment:
        with engine.working_on(points):
            with naming("the source"):
                scan = Scan.of(engine, engine.adopt(points), _MOST_OF_SOURCE)
            some = to_host(scan.fine.planes.points[spread(scan.fine.index.rows)]) + scan.centre
            rigid = start if initial is None else motion.best_fit(some, motion.moved(some, start))
            around = None if search else motion.moved(some, rigid)
            with naming("the reference"):
                other, triangles = _reference(engine, engine.adopt(targets), theirs.faces, around)
            return Fitting(engine, scan, other, triangles).run(rigid, search)

    is_large = max(len(points), len(targets)) >= effort.LEAST_FOR_MANY_STEPS
    device = choice.for_work(ours.device, is_large, points, targets)
    return choice.first_that_fits(device, fit, "the alignment")


def _reference(
    engine: Engine, points: Array, faces: Array | None, around: Array | None
) -> tuple[Scan, Any]:
    """A large cloud is cut down to the part `around` some points before it is thinned."""
    if faces is not None:
        scan = Scan.of(engine, on_faces(points, faces := engine.adopt(faces)), _MOST_OF_REFERENCE)
        return scan, triangle_index(engine, points - namespace(points).asarray(scan.centre), faces)
    if around is not None and len(points) > _MOST_OF_REFERENCE:
        box = np.array([around.min(axis=0), around.max(axis=0)])
        box += np.ptp(box, axis=0).max() / 2 * np.array([[-1], [1]])
        if (
            len(near := namespace(points).flatnonzero(is_inside(points, box)))
            > _MOST_OF_SOURCE // 256
        ):
            points = take_rows(points, near)
    return Scan.of(engine, points, _MOST_OF_REFERENCE), None
