"""What `-o` and the jobs' side outputs name, checked before any work."""

import os
from collections.abc import Sequence
from pathlib import Path

import click

from octree_cli.cli import files
from octree_cli.cloud.formats.paths import (
    COPC,
    MESH_SUFFIXES,
    STDIN,
    WRITTEN_FORMATS,
    Target,
    cloud_files,
    mesh_format,
    output_format,
    suffix_of,
)
from octree_cli.jobs.outputs import Destination


def destinations(
    outputs: Sequence[str],
    sources: Sequence[str],
    others: Sequence[str],
    format_name: str | None,
    scalar_prefix: bool,
    are_meshes: bool = False,
) -> list[Destination]:
    """The files that each output stands for. `others` are further inputs, such as a reference.

    An output is a folder if its name ends in a slash, or if a folder of that name exists. If the
    sources `are_meshes`, an output may also have a mesh's format.
    """
    files.refuse_stdin_twice([*sources, *others])
    found, of_meshes = list[Destination](), MESH_SUFFIXES if are_meshes else ()
    for name in outputs:
        is_folder = name.endswith((os.sep, "/")) or Path(name).is_dir()
        if format_name and not found and not is_folder:
            raise click.UsageError("--format is for a folder: end the name of the output with /")
        if not (is_folder or suffix_of(name) or name == STDIN) and len(cloud_files(sources)) > 1:
            raise click.UsageError(
                f"{name}: the output needs an extension such as .laz to be one file, or a final / "
                "to be a folder with a file for each input"
            )
        paths = _in_folder(name, sources, format_name, of_meshes) if is_folder else [name]
        files.refuse_to_overwrite(paths, [*sources, *others])
        found.append(Destination(name, is_folder, [Target(p, scalar_prefix) for p in paths]))
    every = [target.path for destination in found for target in destination.targets]
    formats = [(mesh_format if suffix_of(p) in of_meshes else output_format)(p) for p in every]
    if len(set(map(os.path.realpath, every))) < len(every):
        raise click.UsageError(f"{outputs[-1]}: two outputs cannot be the same file")
    if scalar_prefix and "ply" not in formats:
        raise click.UsageError("--scalar-prefix is for a .ply output")
    return found


def _in_folder(
    folder: str, sources: Sequence[str], format_name: str | None, of_meshes: Sequence[str]
) -> list[str]:
    if STDIN in sources:
        raise click.UsageError(
            "a folder's files are named after the inputs; standard input has none"
        )
    clouds, paths = cloud_files(sources), []
    for cloud in clouds:
        name, suffix = Path(cloud).absolute().name, suffix_of(cloud)
        if format_name:
            name = name[: len(name) - len(suffix)] + {"copc": COPC}.get(
                format_name, f".{format_name}"
            )
        elif suffix not in (COPC, *WRITTEN_FORMATS, *of_meshes):
            raise click.UsageError(f"{cloud}: that format is not written; choose one with --format")
        paths.append(str(Path(folder, name)))
    files.refuse_one_name(clouds, paths)
    return paths
