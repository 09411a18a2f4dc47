"""The commands by name. Each is imported when it is asked for, so that a lookup starts quickly."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

import click

# The module of each command that is no job. The help lists them in the order of a user's work.
_BEFORE_JOBS = {
    "info": "info",
    "build": "build",
    "neighbours": "neighbours",
    "nodes": "nodes",
    "knn": "search",
    "radius": "search",
}
_AFTER_JOBS = {"run": "run", "mesh": "mesh", "align": "align", "view": "view", "bench": "bench"}


class Commands(Mapping[str, click.Command]):
    def __getitem__(self, name: str) -> click.Command:
        module = (_BEFORE_JOBS | _AFTER_JOBS).get(name)
        commands = vars(_module(module)) if module else _module("jobs").COMMANDS
        command: click.Command = commands[name]
        return command

    def __iter__(self) -> Iterator[str]:
        return iter([*_BEFORE_JOBS, *_module("jobs").COMMANDS, *_AFTER_JOBS])

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _module(name: str) -> Any:
    return import_module(f"{__package__}.{name}")
