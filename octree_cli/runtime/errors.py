"""The errors that a user can cause. Each is one line: the cause, and then any advice.

An option that a message names is kept as data. Python callers see it as a keyword argument, and
the command spells it as a flag.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

StrPath = str | os.PathLike[str]


class Option(NamedTuple):
    """An option by its name in Python, and perhaps a value to give it."""

    name: str
    value: Any = None


Spelling = Callable[[Option], str]


def as_keyword(option: Option) -> str:
    return option.name if option.value is None else f"{option.name}={option.value!r}"


class Phrase:
    """A template with a `{}` for each part. A part is an `Option`, a `Phrase` or plain data."""

    def __init__(self, template: str, *parts: Any) -> None:
        self.template, self.parts = template, parts

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        return f"<Phrase: {self}>"

    @property
    def options(self) -> list[Option]:
        nested = (part.options if isinstance(part, Phrase) else [part] for part in self.parts)
        return [part for parts in nested for part in parts if isinstance(part, Option)]

    def text(self, spell: Spelling = as_keyword) -> str:
        def shown(part: Any) -> Any:
            if isinstance(part, Option):
                return spell(part)
            return part.text(spell) if isinstance(part, Phrase) else part

        return self.template.format(*map(shown, self.parts))


class OctreeError(Exception):
    """The base of this package's errors."""

    def __init__(self, cause: str | Phrase, *advice: str | Phrase) -> None:
        super().__init__(cause, *advice)
        self.cause, *self.advice = (
            part if isinstance(part, Phrase) else Phrase("{}", part) for part in (cause, *advice)
        )

    def __str__(self) -> str:
        return self.text()

    def text(self, spell: Spelling = as_keyword) -> str:
        return "; ".join(phrase.text(spell) for phrase in (self.cause, *self.advice))


class DataError(OctreeError, ValueError):
    """A file, array or argument cannot be used as given."""


class OptionError(DataError):
    """The options are wrong whatever the data."""


class FieldError(DataError, KeyError):
    """A cloud has no field of that name."""


class AlignmentError(OctreeError):
    """No fit was found."""


class DeviceError(OctreeError):
    """The GPU was asked for and cannot be used."""


class TooLargeError(OctreeError, MemoryError):
    """The result would not fit in memory, on the disk or in 32-bit indices."""


class OutOfMemoryError(TooLargeError):
    """This engine's memory is too small; the other engine's may be enough."""


class DiskFullError(TooLargeError):
    """The disk is too small, so no other engine and no cluster would help."""


class ClusterError(OctreeError):
    """A Dask cluster cannot be reached, started or used."""


@contextmanager
def naming(path: StrPath) -> Iterator[None]:
    """Put a file's name in front of any error about its contents."""
    try:
        yield
    except (DataError, TooLargeError, AlignmentError) as error:
        if str(error).startswith((f"{path}: ", os.path.join(path, ""))):  # noqa: PTH118
            raise
        cause = Phrase("{}: {}", path, error.cause)
        raise type(error)(cause, *error.advice) from error.__cause__
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = os.fspath(path)
        raise
