"""A part of a command's start that may be done early, by whoever would otherwise only wait."""

from collections.abc import Callable
from contextlib import suppress

type Work = Callable[[], None]

_offered: list[Work] = []


def offer(work: Work) -> None:
    """Nothing may depend on `work`, since it may never be taken."""
    _offered[:] = [work]


def take() -> Work | None:
    """The work on offer, for only one of several threads."""
    with suppress(IndexError):
        return _offered.pop()
    return None
