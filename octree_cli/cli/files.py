"""The files that commands are given."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

PATH = click.Path(readable=False)  # opening it gives a better message than click's


def is_tree(file: str) -> bool:
    from octree_cli.storage.npz_reader import ZIP_SIGNATURE

    if file == "-" or Path(file).is_fifo():  # a look would use up its first bytes
        return False
    if Path(file).is_dir():
        return True
    with Path(file).open("rb") as stream:
        return stream.read(4) == ZIP_SIGNATURE or file.lower().endswith(".npz")


def tree_or_points(file: str, columns: str | None) -> Any:
    import octree_cli

    return octree_cli.load(file) if is_tree(file) else octree_cli.read_points(file, columns)


def refuse_stdin_twice(*inputs: str | None) -> None:
    if inputs.count("-") > 1:
        raise click.UsageError("only one input can be standard input")


def refuse_to_overwrite(out: str, inputs: Sequence[str]) -> None:
    """This also finds a missing input before the others are read."""
    if out == "-":
        raise click.UsageError("the output must be a file, not standard output")
    found = [os.fstat(0) if file == "-" else Path(file).stat() for file in inputs]
    if Path(out).exists() and any(os.path.samestat(one, Path(out).stat()) for one in found):
        raise click.UsageError(f"{out}: the output is also an input")


def check_npz_output(out: str, inputs: Sequence[str]) -> None:
    from octree_cli.formats import SUFFIXES

    refuse_to_overwrite(out, inputs)
    trees = {Path(file).resolve() for file in inputs if (Path(file) / "index.npz").exists()}
    if Path(out).exists() and trees.intersection(Path(out).resolve().parents):
        raise click.UsageError(f"{out}: the output would replace a file of an input")
    # As in `octree build -o *.laz`, where the shell makes the first tile the output.
    if Path(out).suffix.lower() in SUFFIXES:
        raise click.UsageError(f"{out}: that is a cloud's extension; the output is an .npz file")
