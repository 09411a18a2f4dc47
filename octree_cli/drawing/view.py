"""A tree's cells, as a picture or as a mesh."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from octree_cli.cloud.formats.writers.ply import write_elements
from octree_cli.drawing.wireframe import COLOURS, EDGES, Role, Wireframe
from octree_cli.engines.transfer import as_points
from octree_cli.runtime import memory
from octree_cli.runtime.checks import require_count
from octree_cli.runtime.errors import DataError, OptionError, StrPath, TooLargeError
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

Show = Callable[[BinaryIO, Tree, Wireframe, str], None]


def view(
    cloud: Any,
    path: StrPath,
    level: int | None = None,
    node: int | None = None,
    *,
    device: str = "auto",
) -> dict[str, int]:
    """Draw the points and a level's occupied cells to a .png, or write the cells to a .ply.

    `node` and its neighbours are picked out. Returns the `level` and the number of `cells`.
    """
    with viewing(path, level, node) as draw:
        return draw(cloud, "", device)


@contextmanager
def viewing(
    path: StrPath, level: int | None, node: int | None
) -> Iterator[Callable[..., dict[str, int]]]:
    """Checks the options and opens the output before a long read. Yields a function to draw."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".png", ".ply"):
        raise OptionError(f"{path}: the output must be .png or .ply")
    require_count("level", level, 0, MAX_DEPTH)
    require_count("node", node, 0)
    show: Show = _write_mesh
    if suffix == ".png":
        from octree_cli.drawing.pictures import draw_tree as show
    with replacing(path) as file:
        yield partial(_draw, file, show, level, node)


def _draw(
    file: BinaryIO,
    show: Show,
    level: int | None,
    node: int | None,
    cloud: Any,
    name: str,
    device: str,
) -> dict[str, int]:
    tree = cloud if isinstance(cloud, Tree) else _tree_of(as_points(cloud), level, device)
    tree.require_unsharded()
    tree = tree.to_host()
    if node is not None:
        lookup.require_node(tree, node)
    if level is None and node is not None:
        level = int(lookup.levels(tree, np.array(node)))
    elif level is None:
        level = max(1, int((tree.level_stats[1:, 0].cumsum() <= _ENOUGH_CELLS).sum()))
    if level > tree.depth:
        raise DataError(f"for this tree, the level must be 0 to {tree.depth}, not {level}")

    nodes = _occupied(tree, level)
    most = MAX_INDEX // 8 - COLUMNS if show is _write_mesh else _MOST_CELLS_IN_A_PICTURE
    if len(nodes) > most:
        raise TooLargeError(
            f"level {level} has {len(nodes):,} occupied cells, and this kind of file shows at most "
            f"{most:,}; choose a lower level"
        )
    memory.require(len(nodes) * _MESH_BYTES_PER_CELL, f"drawing {len(nodes):,} cells")
    title = f"level {level}, cells of {tree.cube.cell_size(level):.3g}"
    wireframe = Wireframe.of(tree, nodes, node)
    show(file, tree, wireframe, f"{name}: {title}" if name else title)
    return {"level": level, "cells": len(wireframe.roles)}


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


def _write_mesh(file: BinaryIO, tree: Tree, wireframe: Wireframe, title: str) -> None:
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
