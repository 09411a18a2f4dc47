"""Turns the declaration of a job's options into a command, and into a step of `octree run`."""

import inspect
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from octree_cli.cli import options, output
from octree_cli.cli.errors import FAILED_TEST, message_of
from octree_cli.cli.streams import until_unread
from octree_cli.cloud.formats.paths import OUTPUT_SUFFIXES, WRITTEN_FORMATS
from octree_cli.runtime.errors import Option, Phrase, TooLargeError

if TYPE_CHECKING:
    from octree_cli.jobs.inputs import Inputs
    from octree_cli.jobs.job import Job
    from octree_cli.jobs.outputs import Outputs
    from octree_cli.jobs.steps import Context, Result
    from octree_cli.survey.request import ClusterSettings

SOURCES_HELP = "SOURCE is a cloud, a folder of clouds or a tree file. Several make one cloud."

_ON_A_CLUSTER = Phrase("{} does the job in parts, at any size", Option("scheduler", "local"))

COMMANDS: dict[str, click.Command] = {}
STEP_PARSERS: dict[str, click.Command] = {}  # they take only a job's own options, and --where

OUT_HELP = f"{OUTPUT_SUFFIXES}. Or FOLDER/, which gets a file for each input."

out = options.output(f"The cloud to write: {OUT_HELP}", required=True)
scalar_prefix = click.option(
    "--scalar-prefix",
    is_flag=True,
    help="In PLY, name the fields scalar_NAME, as CloudCompare's command line needs.",
)
shared_options = options.together(
    click.option(
        "--format",
        "format_name",
        type=click.Choice([*(suffix[1:] for suffix in WRITTEN_FORMATS), "copc"], False),
        metavar="FORMAT",
        help="For a folder: an extension such as laz or ply, or copc. By default each input's own.",
    ),
    options.device,
    scalar_prefix,
    options.columns,
    options.cluster("Work on Dask, in memory that does not grow with the inputs"),
    options.as_json,
)


class Step(NamedTuple):
    name: str
    jobs: list[Job]  # any selection, and then the job itself


def job_command(
    example: str,
    out: options.Decorator = out,
    compares_epochs: bool = False,
) -> Callable[[Callable[..., Job]], Callable[..., Job]]:
    """Decorates a function that takes a job's own options and returns the job.

    If it `compares_epochs`, it also gets the `selection`, and with --core the sources as `before`.
    """

    def register(make_job: Callable[..., Job]) -> Callable[..., Job]:
        name = make_job.__name__
        own = click.command()(options.where(make_job)).params

        def make_step(where: tuple[str, ...], core: str | None = None, **settings: Any) -> Step:
            from octree_cli.cloud.selection import Selection
            from octree_cli.jobs.select import Select

            if core is not None:
                raise click.UsageError("--core is not for a step")
            selection = Selection.parse(where)
            job = make_job(**settings, **({"selection": selection} if compares_epochs else {}))
            # Core points are only places, and need not have the epochs' fields.
            is_selected = selection and not job.among_paths()
            return Step(name, [Select(selection), job] if is_selected else [job])

        @click.command(
            name,
            options.Command,
            help=f"{inspect.getdoc(make_job)}\n\n{SOURCES_HELP}",
            epilog=f"Example: octree {name} {example}",
        )
        @options.together(options.sources, out, shared_options)
        def command(**given: Any) -> int:
            settings = {parameter.name: given.pop(str(parameter.name)) for parameter in own}
            if (core := settings.pop("core", None)) is not None:
                settings["before"], given["sources"] = given["sources"], (core,)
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
    format_name: str | None,
    device: str,
    scheduler: str | None,
    lists_steps: bool = False,
    **for_cluster: Any,
) -> int:
    """Checks and opens the outputs before any work, and reports once they are all in place."""
    started = time.perf_counter()
    from octree_cli.cli.destinations import destinations
    from octree_cli.jobs.inputs import Inputs
    from octree_cli.jobs.outputs import opening
    from octree_cli.jobs.steps import Context

    steps, cluster = make_steps(), options.cluster_settings(scheduler, for_cluster)
    jobs = [job for step in steps for job in step.jobs]
    references = [path for job in jobs if (path := job.reference_path()) is not None]
    references += [path for job in jobs for path in job.among_paths() or ()]
    names = [path for path in (out, *(job.side_output() for job in jobs)) if path is not None]
    planned = destinations(names, sources, references, format_name, scalar_prefix)
    if any(one.is_folder for one in planned) and not planned[0].is_folder:
        raise click.UsageError("--removed can be a folder only if the output is one")
    with opening(planned, out) as outputs:
        inputs, context = Inputs(sources, columns), Context(device, columns)
        if not cluster:
            each = sum(job.effort() for job in jobs) + outputs.effort()
            others = (of(job) for job in jobs for of in (context.reference_of, context.among_of))
            device = options.settled(device, each, inputs, *filter(None, others))
            context = replace(context, device=device)
        result = _run(inputs, jobs, outputs.on(device), context, cluster)
    written = [target.path for target in outputs.main.targets] if outputs.main else []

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
    if outputs.main and outputs.main.is_folder:
        facts["files"] = len(written)
    for note in [*(note for report in result.reports for note in report.notes), *result.notes]:
        output.note(note)
    with until_unread(sys.stdout):
        output.fields(output.summary(out, facts, started, written), as_json)
    return 0 if all(report.has_passed for report in result.reports) else FAILED_TEST


def _run(
    inputs: Inputs,
    jobs: list[Job],
    outputs: Outputs,
    context: Context,
    cluster: ClusterSettings | None,
) -> Result:
    if cluster:
        from octree_cli.survey.request import needing_dask

        with needing_dask():
            from octree_cli.jobs.tiled.pipeline import run_on_cluster
        return run_on_cluster(inputs, jobs, outputs, context, cluster)
    from octree_cli.jobs.pipeline import Pipeline

    try:
        return Pipeline(inputs, jobs, outputs, context).run()
    except TooLargeError as error:
        raise TooLargeError(error.cause, *error.advice, _ON_A_CLUSTER) from None
    except MemoryError as error:
        raise TooLargeError(message_of(error), _ON_A_CLUSTER) from None
