"""Turns the declaration of a job's options into a command, and into a step of `octree run`."""

import inspect
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from octree_cli.cli import files, options, output
from octree_cli.cli.streams import until_unread
from octree_cli.cloud.formats.paths import OUTPUT_SUFFIXES, output_format

if TYPE_CHECKING:
    from octree_cli.jobs.job import Job

FAILED_TEST = 3  # the exit code
SOURCES_HELP = "SOURCE is a cloud, a folder of clouds or a tree file. Several form one cloud."

COMMANDS: dict[str, click.Command] = {}
STEP_PARSERS: dict[str, click.Command] = {}  # they take only a job's own options, and --where

out = options.output(f"The cloud to write: {OUTPUT_SUFFIXES}.", required=True)
scalar_prefix = click.option(
    "--scalar-prefix",
    is_flag=True,
    help="In PLY, name the fields scalar_NAME, as CloudCompare's command line needs.",
)


class Step(NamedTuple):
    name: str
    jobs: "list[Job]"  # any selection, and then the job itself


def job_command(
    example: str, out: options.Decorator = out, uses_engine: bool = True
) -> Callable[[Callable[..., "Job"]], Callable[..., "Job"]]:
    """Decorates a function that takes a job's own options and returns the job."""

    def register(make_job: Callable[..., "Job"]) -> Callable[..., "Job"]:
        name = make_job.__name__
        own = click.command()(options.where(make_job)).params

        def make_step(where: tuple[str, ...], **settings: Any) -> Step:
            from octree_cli.cloud.selection import Selection
            from octree_cli.jobs.select import Select

            selection, job = Selection.parse(where), make_job(**settings)
            return Step(name, [Select(selection), job] if selection else [job])

        @click.command(
            name,
            options.Command,
            help=f"{inspect.getdoc(make_job)}\n\n{SOURCES_HELP}",
            epilog=f"Example: octree {name} {example}",
        )
        @options.together(options.sources, out, *[options.device] * uses_engine)
        @options.together(scalar_prefix, options.columns, options.as_json)
        def command(**given: Any) -> int:
            settings = {parameter.name: given.pop(str(parameter.name)) for parameter in own}
            return run_steps(lambda: [make_step(**settings)], **given)

        command.params[1:1] = own = [*own[1:], own[0]]  # after SOURCE..., and --where last
        COMMANDS[name] = command
        STEP_PARSERS[name] = options.Command(
            name, params=own, callback=make_step, add_help_option=False
        )
        return make_job

    return register


def run_steps(
    make_steps: Callable[[], Sequence[Step]],
    sources: tuple[str, ...],
    out: str | None,
    columns: str | None,
    as_json: bool,
    scalar_prefix: bool,
    device: str = "cpu",
    lists_steps: bool = False,
) -> int:
    """Checks and opens the outputs before any work, and reports once they are all in place."""
    started = time.perf_counter()
    options.prepare(device)
    from octree_cli.jobs.inputs import Inputs
    from octree_cli.jobs.job import Context
    from octree_cli.jobs.pipeline import Pipeline
    from octree_cli.runtime.output import replacing

    steps = make_steps()
    jobs = [job for step in steps for job in step.jobs]
    inputs = [*sources, *(path for job in jobs for path in job.other_inputs())]
    outputs = [*([] if out is None else [out]), *(p for job in jobs for p in job.side_outputs())]
    check_outputs(outputs, inputs, scalar_prefix)
    with ExitStack() as stack:
        opened = {path: stack.enter_context(replacing(path)) for path in outputs}
        options.require(device)
        result = Pipeline(
            Inputs(sources, columns), jobs, out, Context(device, columns, scalar_prefix)
        ).run(opened)

    reports = iter(result.reports)
    by_step = [
        {name: value for _ in step.jobs for name, value in next(reports).facts.items()}
        for step in steps
    ]
    facts: dict[str, Any] = {"points": result.points, "dropped": result.dropped}
    if lists_steps:
        named = [{"job": step.name} | own for step, own in zip(steps, by_step, strict=True)]
        facts |= {"kept": result.kept, "steps": named}
    else:
        facts |= by_step[0]
    for note in [*(note for report in result.reports for note in report.notes), *result.notes]:
        output.note(note)
    with until_unread(sys.stdout):
        output.fields(output.summary(out, facts, started), as_json)
    return 0 if all(report.has_passed for report in result.reports) else FAILED_TEST


def check_outputs(outputs: Sequence[str], inputs: Sequence[str], scalar_prefix: bool) -> None:
    files.refuse_stdin_twice(inputs)
    for path in outputs:
        files.refuse_to_overwrite(path, inputs)
        output_format(path)
    if len(set(map(os.path.realpath, outputs))) < len(outputs):
        raise click.UsageError(f"{outputs[-1]}: two outputs cannot be the same file")
    if scalar_prefix and "ply" not in map(output_format, outputs):
        raise click.UsageError("--scalar-prefix is for a .ply output")
