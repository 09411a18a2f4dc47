"""The files that tasks hand to each other. Each appears whole, so any task may run twice."""

from collections.abc import Mapping
from pathlib import Path

from octree_cli.arrays import Array
from octree_cli.errors import blaming
from octree_cli.storage.npz_reader import Archive
from octree_cli.storage.npz_writer import write_npz
from octree_cli.storage.output import replacing


def save(path: Path, arrays: Mapping[str, Array], compress: bool = False) -> None:
    with replacing(path) as file:
        write_npz(file, arrays, compress)


def mapped(path: Path, *names: str) -> list[Array]:
    with blaming(path):
        return list(map(Archive(path).array, names))
