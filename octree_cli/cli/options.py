"""Options that several commands share."""

import math
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import click

from octree_cli.cli.files import PATH
from octree_cli.driver import wake_first_card
from octree_cli.limits import MAX_DEPTH, MAX_INDEX

Decorator = Callable[[Any], Any]
Position = tuple[float, float, float]


class _NumberRange(click.FloatRange):
    """click's own range lets NaN through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


DEPTH = click.IntRange(1, MAX_DEPTH)
COUNT = click.IntRange(1, MAX_INDEX)
DISTANCE = _NumberRange(0)
FINITE_DISTANCE = _NumberRange(0, math.inf, max_open=True)
FINITE = _NumberRange(-math.inf, math.inf, min_open=True, max_open=True)
_SIZE = _NumberRange(0, math.inf, min_open=True, max_open=True)


def _amount(text: str) -> int:
    """Such as 2.5M or 4GiB; 0 for anything else."""
    found = re.fullmatch(r"(?i)(\d+(?:\.\d+)?(?:e\d)?) ?([kmgt]?)(i?)b?", text.replace("_", ""))
    if not found:
        return 0
    unit: int = (1024 if found[3] else 1000) ** " kmgt".index(found[2].lower())
    return round(float(found[1]) * unit)


def point_count(most: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if text[-1:] in "bB" or not 1 <= (count := _amount(text)) <= most:
            raise click.BadParameter(
                f"{text!r} is not a number of points up to {most:,}, such as 50000, 100k or 2.5M"
            )
        return count

    return convert


def byte_count(text: str) -> int:
    if not (count := _amount(text)):
        raise click.BadParameter(f"{text!r} is not a size, such as 2GB or 1.5GiB")
    return count


def at_most_one(given: dict[str, Any]) -> None:
    names = [name for name, value in given.items() if value is not None and value is not False]
    if len(names) > 1:
        raise click.UsageError(f"give {names[0]} or {names[1]}, not both")


def together(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda done, add: add(done), reversed(decorators), command)


def output(purpose: str, **settings: Any) -> Decorator:
    return click.option("-o", "--output", "out", metavar="OUT", type=PATH, help=purpose, **settings)


def cell_size(purpose: str, required: bool = False) -> Decorator:
    return click.option("--cell-size", type=_SIZE, metavar="S", required=required, help=purpose)


def level(purpose: str) -> Decorator:
    return click.option("--level", type=click.IntRange(0, MAX_DEPTH), metavar="L", help=purpose)


def positions(purpose: str) -> Decorator:
    return click.option(
        "--point", "positions", type=(float,) * 3, multiple=True, metavar="X Y Z", help=purpose
    )


device = click.option(
    "--device",
    type=click.Choice(["auto", "gpu", "cpu"]),
    default="auto",
    show_default=True,
    help="auto takes the GPU where one is usable and the work fits.",
)


def prepare(device: str) -> None:
    """Let the card start while the imports run."""
    if device != "cpu":
        wake_first_card()


def require(device: str) -> None:
    """Refuse a missing GPU before a long read."""
    if device == "gpu":
        from octree_cli.engines import gpu_engine

        gpu_engine()


as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object a line.")


def _check_columns(_: click.Context, __: click.Parameter, columns: str | None) -> str | None:
    if columns is not None:
        from octree_cli.errors import DataError
        from octree_cli.formats.text.columns import chosen_axes

        try:
            chosen_axes(columns, None)
        except DataError as error:
            raise click.UsageError(str(error)) from None
    return columns


columns = click.option(
    "--columns",
    metavar="LIST",
    callback=_check_columns,
    help="For text: the columns' names in order (id,y,x,z), or the numbers of x, y and z (3,2,4).",
)
