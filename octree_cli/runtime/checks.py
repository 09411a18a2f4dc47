"""Checks of options. The command and the Python functions both rely on these."""

import math
import operator
from typing import Any

from octree_cli.runtime.errors import Option, OptionError, Phrase
from octree_cli.runtime.limits import MAX_INDEX


def refusal(name: str, expected: str, given: Any) -> OptionError:
    return OptionError(Phrase("{} must be {}, not {}", Option(name), expected, given))


def require_count(name: str, value: int | None, least: int = 1, most: int = MAX_INDEX) -> None:
    if value is not None and not least <= operator.index(value) <= most:
        raise refusal(name, f"{least} to {most}", value)


def require_distance(name: str, value: float | None) -> None:
    """Zero and infinity are allowed."""
    if value is not None and not value >= 0:
        raise refusal(name, "a number, 0 or more", value)


def require_size(name: str, value: float | None) -> None:
    if value is not None and not 0 < value < math.inf:
        raise refusal(name, "a positive number", value)


def at_most_one(**options: Any) -> None:
    if len(given := _given(options)) > 1:
        raise OptionError(Phrase("give {} or {}, not both", *given[:2]))


def at_least_one(**options: Any) -> None:
    if not _given(options):
        choices = " or ".join(["{}"] * len(options))
        raise OptionError(Phrase(f"give either {choices}", *map(Option, options)))


def only_with(needed: Option, is_given: bool, **options: Any) -> None:
    if not is_given and (given := _given(options)):
        raise OptionError(Phrase("{} needs {}", given[0], needed))


def _given(options: dict[str, Any]) -> list[Option]:
    return [Option(n) for n, value in options.items() if value is not None and value is not False]
