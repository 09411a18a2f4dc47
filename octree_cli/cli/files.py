"""Checks of the files that commands are given."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from octree_cli.cloud.formats.paths import (
    READ_FORMATS,
    SHARD_INDEX,
    STDIN,
    cloud_files,
    standard_input,
)

PATH = click.Path(readable=False)  # opening it gives a better message than click's


def refuse_stdin_twice(inputs: Iterable[str | None]) -> None:
    if list(inputs).count(STDIN) > 1:
        raise click.UsageError("only one input can be standard input")


def refuse_to_overwrite(out: str, inputs: Sequence[str]) -> None:
    """This also finds a missing input before the others are read."""
    if out == STDIN:
        raise click.UsageError("the output must be a file, not standard output")
    if STDIN in inputs:
        standard_input()
    found = [os.fstat(0) if file == STDIN else Path(file).stat() for file in cloud_files(inputs)]
    if Path(out).exists() and any(os.path.samestat(one, Path(out).stat()) for one in found):
        raise click.UsageError(f"{out}: the output is also an input")


def check_npz_output(out: str, inputs: Sequence[str]) -> None:
    refuse_to_overwrite(out, inputs)
    trees = {Path(file).resolve() for file in inputs if (Path(file) / SHARD_INDEX).exists()}
    if Path(out).exists() and trees.intersection(Path(out).resolve().parents):
        raise click.UsageError(f"{out}: the output would replace a file of an input")
    # As in `octree build -o *.laz`, where the shell makes the first tile the output.
    if Path(out).suffix.lower() in READ_FORMATS:
        raise click.UsageError(f"{out}: that is a cloud's extension; the output is an .npz file")
