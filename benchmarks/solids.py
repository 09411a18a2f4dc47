"""Closed surfaces, as `trimesh` meshes, against which a reconstruction's error is measured."""

import numpy as np


def _creator(function, *arguments, scale=1, tilted=False, **keywords):
    def create():
        import trimesh

        solid = getattr(trimesh.creation, function)(*arguments, **keywords).apply_scale(scale)
        tilt = trimesh.transformations.rotation_matrix(0.9, (3, 1, 2))
        return solid.apply_transform(tilt) if tilted else solid

    return create


SOLIDS = {
    "sphere": _creator("icosphere", 7),
    "torus": _creator("torus", 1, 0.3, 768, 384),
    "box": _creator("box", (1, 0.8, 0.4), tilted=True),
    "cylinder": _creator("cylinder", 0.3, 1, sections=512),
    "ellipsoid": _creator("icosphere", 7, scale=(1, 0.6, 0.3), tilted=True),
    "cone": _creator("cone", 0.4, 1, sections=512, tilted=True),
    "capsule": _creator("capsule", 1, 0.25, count=(256, 256), tilted=True),
    "square_ring": _creator("annulus", 0.6, 1, 0.4, sections=512, tilted=True),
}


def points_on(solid, count, seed):
    """Evenly drawn points, and their true normals."""
    from trimesh.sample import sample_surface

    points, faces = sample_surface(solid, count, seed=seed)
    return np.array(points), np.array(solid.face_normals[faces])
