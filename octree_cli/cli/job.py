"""What the commands that turn a scan into another have in common."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from octree_cli import progress
from octree_cli.cli import files, options, output
from octree_cli.errors import blaming

if TYPE_CHECKING:
    from octree_cli.formats.scan import Fields, Scan

FORMATS = ".ply, .las, .laz, .npy, or text as .xyz, .txt, .asc, .csv or .tsv"
FROM_A_TREE = ("all but the coordinates, since a tree file has no more",)

source = click.argument("source", type=files.PATH)
out = options.output(f"The cloud to write: {FORMATS}.", required=True)
shared_options = options.together(options.device, options.columns, options.as_json)


@dataclass
class Job:
    columns: str | None
    outputs: dict[str, BinaryIO]
    summary: dict[str, Any]
    notes: list[str]

    def open(self, path: str, with_fields: bool = True) -> tuple[Any, "Scan"]:
        """A tree or the points of a cloud, for a job's function; and the scan, to be written."""
        from octree_cli.formats import read_scan
        from octree_cli.formats.scan import Scan

        if not files.is_tree(path):
            scan = read_scan(path, self.columns, with_fields)
            return scan.points, scan
        from octree_cli.check import input_points
        from octree_cli.loading import load

        tree = load(path)
        with blaming(path):
            return tree, Scan(input_points(tree), left_out=FROM_A_TREE)

    def write(self, path: str, scan: "Scan", added: "Fields | None" = None) -> None:
        from octree_cli.formats.writers import write_scan

        if replaced := [name for name in added or () if name in scan.field_names()]:
            self.notes.append(f"{path}: new values replace the source's {', '.join(replaced)}")
        if left_out := write_scan(self.outputs[path], path, scan.with_fields(added or {})):
            self.notes.append(f"{path}: left out {'; '.join(left_out)}")


@contextmanager
def running(
    inputs: list[str], outputs: list[str | None], device: str, columns: str | None, as_json: bool
) -> Iterator[Job]:
    """Checks and opens the outputs before any work, and reports once they are all in place."""
    started, paths = time.perf_counter(), [path for path in outputs if path is not None]
    files.refuse_stdin_twice(*inputs)
    options.prepare(device)
    from octree_cli.formats.writers import FORMAT_OF_SUFFIX
    from octree_cli.storage.output import replacing

    for path in paths:
        files.refuse_to_overwrite(path, inputs)
        if Path(path).suffix.lower() not in FORMAT_OF_SUFFIX or path.lower().endswith(".copc.laz"):
            raise click.UsageError(f"{path}: the output must be {FORMATS}; COPC is not written")
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise click.UsageError(f"{paths[-1]}: two outputs cannot be the same file")

    with ExitStack() as stack:
        job = Job(columns, {path: stack.enter_context(replacing(path)) for path in paths}, {}, [])
        options.require(device)
        yield job
    for note in job.notes:
        output.note(note)
    output.fields(summary(outputs[0], job.summary, started), as_json)


def summary(out: str | None, facts: dict[str, Any], started: float) -> dict[str, Any]:
    """The keys that every command with an output has, around its own."""
    from octree_cli import engines

    size, seconds = out and Path(out).stat().st_size, output.seconds_since(started)
    engine = engines.last_used.get()
    return {"output": out, "engine": engine, **facts, "bytes": size, "seconds": seconds}


def point_counts(points: Any) -> dict[str, int]:
    from octree_cli.bounds import host_bounds

    finite = host_bounds(points).finite
    return {"points": finite, "dropped": len(points) - finite}


@contextmanager
def working(*paths: str) -> Iterator[None]:
    """Errors name the inputs."""
    from octree_cli.formats import display_name

    with blaming(" and ".join(map(display_name, paths))), progress.task("working"):
        yield
