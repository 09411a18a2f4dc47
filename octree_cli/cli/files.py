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


def refuse_to_overwrite(outputs: Sequence[str], inputs: Sequence[str]) -> None:
    """This also finds a missing input before the others are read."""
    if STDIN in outputs:
        raise click.UsageError("the output must be a file, not standard output")
    if STDIN in inputs:
        standard_input()
    found = (os.fstat(0) if file == STDIN else Path(file).stat() for file in cloud_files(inputs))
    read = {(status.st_dev, status.st_ino) for status in found}
    for out in outputs:
        if Path(out).exists() and ((status := Path(out).stat()).st_dev, status.st_ino) in read:
            raise click.UsageError(f"{out}: the output is also an input")


def refuse_one_name(inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """Names that differ only in case are one on many disks."""
    first_of_name = dict[str, str]()
    for cloud, out in zip(inputs, outputs, strict=True):
        if (name := out.casefold()) in first_of_name:
            raise click.UsageError(f"{first_of_name[name]} and {cloud} would both become {out}")
        first_of_name[name] = cloud


def check_npz_output(out: str, inputs: Sequence[str]) -> None:
    refuse_to_overwrite([out], inputs)
    trees = {Path(file).resolve() for file in inputs if (Path(file) / SHARD_INDEX).exists()}
    if Path(out).exists() and trees.intersection(Path(out).resolve().parents):
        raise click.UsageError(f"{out}: the output would replace a file of an input")
    # As in `octree build -o *.laz`, where the shell makes the first tile the output.
    if Path(out).suffix.lower() in READ_FORMATS:
        raise click.UsageError(f"{out}: that is a cloud's extension; the output is an .npz file")
