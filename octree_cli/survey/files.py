"""The files that tasks hand to each other. Each appears whole, so any task may run twice."""

from collections.abc import Mapping
from pathlib import Path

from octree_cli.runtime.arrays import Array
from octree_cli.runtime.errors import naming
from octree_cli.runtime.output import replacing
from octree_cli.tree.npz_reader import Archive
from octree_cli.tree.npz_writer import write_npz


def save(path: Path, arrays: Mapping[str, Array], compress: bool = False) -> None:
    with replacing(path) as file:
        # Dask would count mapped pages against the worker's memory limit.
        write_npz(file, arrays, compress, may_map=False)


def mapped(path: Path, *names: str) -> list[Array]:
    with naming(path):
        return list(map(Archive(path).array, names))


def every_array(path: Path) -> dict[str, Array]:
    with naming(path):
        archive = Archive(path)
        return {name: archive.array(name) for name in archive}
