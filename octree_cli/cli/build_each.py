"""`octree build --each`."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import click

from octree_cli.cli import files, output
from octree_cli.cli.errors import BAD_DATA, USERS_ERRORS, message_of
from octree_cli.cli.streams import until_unread
from octree_cli.cloud.formats.paths import STDIN, cloud_files
from octree_cli.runtime import progress
from octree_cli.runtime.errors import DataError

_COLUMNS = "input", "output", "points", "dropped", "depth", "nodes", "bytes"

Summary = dict[str, Any]


def outputs_for(clouds: Sequence[str], folder: str) -> dict[str, str]:
    """The tree file of each input."""
    if STDIN in clouds:
        raise click.UsageError("--each names a tree after its file, and standard input has no name")
    if Path(folder).exists() and not Path(folder).is_dir():
        raise DataError(f"{folder}: with --each the output is a folder, and this is a file")
    inputs = cloud_files(clouds)
    outputs = [str(Path(folder, f"{Path(cloud).stem}.npz")) for cloud in inputs]
    files.refuse_one_name(inputs, outputs)
    files.refuse_to_overwrite(outputs, list(filter(os.path.exists, inputs)))
    return dict(zip(inputs, outputs, strict=True))


def build_each(
    build: Callable[[Sequence[str], str, float], Summary], outputs: dict[str, str], as_json: bool
) -> int:
    """Reports on each file in the inputs' order, and returns the exit code."""
    from octree_cli.runtime.overlap import overlapping

    clouds = list(outputs)

    def one(number: int) -> Summary:
        cloud = clouds[number]
        return {"input": cloud} | build([cloud], outputs[cloud], time.perf_counter())

    built, failed = list[Summary](), 0
    with (
        nullcontext() if as_json else progress.task("building"),
        closing(overlapping(one, clouds)) as futures,
    ):
        for cloud, future in zip(outputs, futures, strict=True):
            try:
                built.append(summary := future.result())
            except USERS_ERRORS as error:
                message, failed = message_of(error), failed + 1
                summary = {"input": cloud, "output": None, "error": message}
                output.note(message if message.startswith(cloud) else f"{cloud}: {message}")
            progress.report(len(built) + failed, len(outputs))
            if as_json:
                with until_unread(sys.stdout):
                    output.json_line(summary)
                    sys.stdout.flush()
    if failed:
        output.note(f"{failed:,} of {len(outputs):,} files were not built")
    if built and not as_json:
        shown = output.for_people if output.is_terminal() else lambda _, value: value
        with until_unread(sys.stdout):
            output.table(_COLUMNS, ([shown(name, one[name]) for name in _COLUMNS] for one in built))
    return BAD_DATA if failed else 0
