"""A picture of a cloud or a mesh among its cells, or the cells as a mesh."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from octree_cli.cloud.formats.writers.ply import write_elements
from octree_cli.cloud.mesh import points_of
from octree_cli.drawing.scene import Scene, camera, colour_range
from octree_cli.drawing.wireframe import COLOURS, EDGES, Role, Wireframe
from octree_cli.runtime import memory
from octree_cli.runtime.checks import require_count
from octree_cli.runtime.errors import DataError, Option, OptionError, Phrase, StrPath, TooLargeError
from octree_cli.runtime.limits import MAX_DEPTH, MAX_INDEX
from octree_cli.runtime.output import replacing
from octree_cli.space.adjacency import COLUMNS
from octree_cli.space.marching import FACES
from octree_cli.tree import lookup
from octree_cli.tree.arrays import Tree
from octree_cli.tree.builder import build_somewhere
from octree_cli.tree.options import Options

_ENOUGH_CELLS = 1500
_MOST_CELLS_IN_A_PICTURE = 200_000
_MESH_BYTES_PER_CELL = 1200


def view(
    cloud: Any,
    path: StrPath,
    level: int | None = None,
    node: int | None = None,
    *,
    colour: Any = None,
    range: tuple[float, float] | None = None,
    viewpoint: Any = None,
    cells: bool = True,
    device: str = "auto",
) -> dict[str, Any]:
    """Draw a cloud or a mesh and a level's occupied cells to a .png, or write the cells to a .ply.

    `node` and its neighbours are picked out. `colour` is a field's name, "rgb", or a value for each
    point, and `range` fixes the ends of its colour bar. `viewpoint` is "top", "front", "side", or
    an azimuth and an elevation. Returns the `level` and the number of `cells`.
    """
    job = View(path, level, node, colour, range, viewpoint, cells)
    with replacing(path) as file:
        return job.draw(file, cloud, None, "", device)


@dataclass(frozen=True)
class View:
    path: StrPath
    level: int | None
    node: int | None
    colour: Any
    range: Any
    viewpoint: Any
    cells: bool

    def __post_init__(self) -> None:
        if Path(self.path).suffix.lower() not in (".png", ".ply"):
            raise OptionError(f"{self.path}: the output must be .png or .ply")
        require_count("level", self.level, 0, MAX_DEPTH)
        require_count("node", self.node, 0)
        camera(self.viewpoint)
        colour_range(self.range)
        if not self.cells and (self.level, self.node) != (None, None):
            raise OptionError(Phrase("with {} there is no level or node", Option("cells", False)))
        if self.is_picture:
            import_module(f"{__package__}.pictures")  # which names a missing matplotlib
        elif not self.cells or any(
            own is not None for own in (self.colour, self.range, self.viewpoint)
        ):
            raise OptionError("a .ply gets only the cells; the other choices are for a .png")

    @property
    def is_picture(self) -> bool:
        return Path(self.path).suffix.lower() == ".png"

    def draw(
        self, file: BinaryIO, cloud: Any, faces: Any, name: str, device: str
    ) -> dict[str, Any]:
        """`faces` are any triangles over the points of a `Cloud`."""
        if isinstance(cloud, Tree):
            cloud.require_unsharded()
            cloud = cloud.to_host()
        scene = Scene.of(cloud, faces, self.colour, not self.cells) if self.is_picture else None
        wireframe, level, title = None, None, ""
        if self.cells:
            tree = (
                cloud if isinstance(cloud, Tree) else _tree_of(points_of(cloud), self.level, device)
            )
            wireframe, level = self._cells(tree.to_host())
            title = f"level {level}, cells of {tree.cube.cell_size(level):.3g}"
        if scene:
            from octree_cli.drawing.pictures import draw_scene

            draw_scene(
                file,
                scene,
                wireframe,
                camera(self.viewpoint),
                ": ".join(filter(None, (name, title))),
                colour_range(self.range),
            )
        elif wireframe:
            _write_mesh(file, wireframe)
        return {"level": level, "cells": len(wireframe.roles) if wireframe else 0}

    def _cells(self, tree: Tree) -> tuple[Wireframe, int]:
        level, node = self.level, self.node
        if node is not None:
            lookup.require_node(tree, node)
        if level is None and node is not None:
            level = int(lookup.levels(tree, np.array(node)))
        elif level is None:
            level = max(1, int((tree.level_stats[1:, 0].cumsum() <= _ENOUGH_CELLS).sum()))
        if level > tree.depth:
            raise DataError(f"for this tree, the level must be 0 to {tree.depth}, not {level}")

        nodes = _occupied(tree, level)
        most = _MOST_CELLS_IN_A_PICTURE if self.is_picture else MAX_INDEX // 8 - COLUMNS
        if len(nodes) > most:
            raise TooLargeError(
                f"level {level} has {len(nodes):,} occupied cells, and this kind of file shows at "
                f"most {most:,}; choose a lower level"
            )
        memory.require(len(nodes) * _MESH_BYTES_PER_CELL, f"drawing {len(nodes):,} cells")
        return Wireframe.of(tree, nodes, node), level


def _tree_of(points: Any, level: int | None, device: str) -> Tree:
    """The tree that `build` makes by default, or a deeper one with the same node numbers."""
    tree = build_somewhere(points, Options(neighbours=False), device)
    if level is not None and tree.depth < level:
        return build_somewhere(points, Options(int(level), neighbours=False), device)
    return tree


def _occupied(tree: Tree, level: int) -> Any:
    """The nodes with points on a level, and the leaves with points above it."""
    start, stop = tree.level_offsets[level : level + 2].tolist()
    shown = tree.point_count[:stop] > 0
    shown[:start] &= tree.first_child[:start] < 0
    return np.flatnonzero(shown)


def _write_mesh(file: BinaryIO, wireframe: Wireframe) -> None:
    """With faces as well as edges, since not every viewer reads edges."""
    x, y, z = wireframe.corners.reshape(-1, 3).T
    red, green, blue = np.array([COLOURS[role] for role in Role], "u1")[wireframe.roles.repeat(8)].T
    firsts = np.arange(0, len(x), 8, dtype=np.int32)[:, None, None]
    starts, ends = (firsts + EDGES).reshape(-1, 2).T
    elements = {
        "vertex": {"x": x, "y": y, "z": z, "red": red, "green": green, "blue": blue},
        "face": {"vertex_indices": (firsts + np.array(FACES, np.int32)).reshape(-1, 4)},
        "edge": {"vertex1": starts, "vertex2": ends},
    }
    write_elements(file, elements)
