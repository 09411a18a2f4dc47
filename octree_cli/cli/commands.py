"""The commands by name. Each is imported when it is asked for, so that a lookup starts quickly."""

import sys
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

import click

from octree_cli.cli import options, streams
from octree_cli.cli.errors import message_of
from octree_cli.runtime.errors import DataError, OptionError

# The module of each command that is no job.
_MODULES = {
    name: name
    for name in ("build", "neighbours", "nodes", "mesh", "align", "info", "view", "run", "bench")
} | {"knn": "search", "radius": "search"}

# The help lists any further commands under "Other".
_HEADINGS = {
    "The tree and searches": ("build", "neighbours", "nodes", "knn", "radius"),
    "Cleaning and converting": ("convert", "crop", "denoise", "thin"),
    "Measuring": ("normals", "features", "cluster"),
    "Surfaces and comparing": ("mesh", "align", "distance", "change"),
}


class Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        code = None
        try:
            with streams.until_unread(sys.stdout):  # click would exit with 1
                code = super().invoke(ctx)
        except OptionError as error:
            name = ctx.invoked_subcommand or ""
            own = click.Context(self.commands[name], ctx, name)
            raise click.UsageError(error.text(options.as_flag), own) from None
        except EOFError as error:  # click would take it for Ctrl-D, and say nothing
            raise DataError(message_of(error)) from None
        return code

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands under headings, each with the whole of its first sentence."""
        width = max(map(len, self.commands))
        listed = {name for names in _HEADINGS.values() for name in names}
        others = [name for name in self.commands if name not in listed]
        for heading, names in (*_HEADINGS.items(), ("Other", others)):
            summaries = {
                name: self.commands[name].get_short_help_str(sys.maxsize) for name in names
            }
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), summaries[name]) for name in names])


class Commands(Mapping[str, click.Command]):
    def __getitem__(self, name: str) -> click.Command:
        module = _MODULES.get(name)
        commands = vars(_module(module)) if module else _module("jobs").COMMANDS
        command: click.Command = commands[name]
        return command

    def __iter__(self) -> Iterator[str]:
        return iter([*_MODULES, *_module("jobs").COMMANDS])

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _module(name: str) -> Any:
    return import_module(f"{__package__}.{name}")
