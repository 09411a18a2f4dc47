"""`octree run`."""

import shlex
from typing import Any

import click

from octree_cli.cli import job_command, options
from octree_cli.cli.job_command import Step
from octree_cli.cli.jobs import STEP_PARSERS
from octree_cli.runtime.errors import OptionError, Phrase


@click.command(
    epilog="Example: octree run tiles/ --step 'denoise -k 12' --step 'thin --cell-size 0.5' "
    "--step normals -o clean.laz"
)
@options.sources
@click.option(
    "--step",
    "steps",
    multiple=True,
    required=True,
    metavar="'JOB OPTIONS'",
    help=f"A job and its options, without SOURCE and -o. Repeat it for each step. The jobs are "
    f"{', '.join(STEP_PARSERS)}.",
)
@options.where
@job_command.out
@job_command.shared_options
def run(steps: tuple[str, ...], where: tuple[str, ...], **shared: Any) -> int:
    """Run several jobs in a row, reading and writing only once.

    The output is the same as that of the separate commands. SOURCE is a cloud, a folder of clouds
    or a tree file. Several sources are merged into one cloud.
    """

    def make_steps() -> list[Step]:
        return [_parsed(text, () if index else where) for index, text in enumerate(steps)]

    return job_command.run_steps(make_steps, lists_steps=True, **shared)


def _parsed(text: str, where: tuple[str, ...]) -> Step:
    """One step, with `where` added to its own conditions."""
    try:
        name, *words = _words(text) or [""]
        if name not in STEP_PARSERS:
            raise click.UsageError(f"a step starts with one of {', '.join(STEP_PARSERS)}")
        parser = STEP_PARSERS[name]
        with parser.make_context(name, words, click.get_current_context()) as context:
            context.params["where"] += where
            step: Step = parser.invoke(context)
    except click.UsageError as error:
        raise click.UsageError(f"--step {text!r}: {error.format_message()}") from None
    except OptionError as error:
        raise OptionError(Phrase("--step {!r}: {}", text, error.cause), *error.advice) from None
    return step


def _words(text: str) -> list[str]:
    """As a shell splits them, except that a backslash is plain, as in a Windows path."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    try:
        return list(lexer)
    except ValueError as error:
        raise click.UsageError(str(error).lower()) from None
