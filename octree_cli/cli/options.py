"""Options that several commands share. They only parse: the library checks the values."""

import os
import re
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from octree_cli.cli.files import PATH
from octree_cli.cloud.formats.paths import STDIN
from octree_cli.engines.gpu.driver import wake_first_card
from octree_cli.runtime import start_up
from octree_cli.runtime.checks import only_with
from octree_cli.runtime.errors import Option
from octree_cli.runtime.limits import MAX_SHARD_POINTS, WORKER_TIMEOUT

if TYPE_CHECKING:
    from octree_cli.jobs.inputs import Inputs
    from octree_cli.survey.request import ClusterSettings

Decorator = Callable[[Any], Any]
Position = tuple[float, float, float]

_NUMBER = re.compile(r"(?i)[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf")


def as_flag(option: Option) -> str:
    """How an option that a library error names is spelt on the command line."""
    name, value = option.name.replace("_", "-"), option.value
    name = "from" if name == "viewpoint" else name  # a word that Python keeps for itself
    if value is False:
        return f"--no-{name}"
    flag = f"-{name}" if len(name) == 1 else f"--{name}"
    return flag if value is None or value is True else f"{flag} {value}"


def _amount(text: str) -> int:
    """The number in a text such as 2.5M or 4GiB; 0 for any other text."""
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


class Numbers(click.Option):
    """Takes all the numbers that follow it, as in `-r 1 2 4`, and may be repeated."""

    def __init__(self, names: Any, **settings: Any) -> None:
        super().__init__(names, type=float, multiple=True, **settings)


class Names(click.Option):
    """May take a list of names with commas between. Alone, it has the value ""."""

    def __init__(self, names: Any, **settings: Any) -> None:
        super().__init__(names, is_flag=False, flag_value="", **settings)


class Command(click.Command):
    """Spells out for click where the values of `Numbers` and `Names` end."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        kinds = {flag: type(own) for own in self.params for flag in own.opts}
        spelt = list[str]()
        for word in args:
            if len(spelt) > 1 and kinds.get(spelt[-2]) is Numbers and _NUMBER.fullmatch(word):
                spelt.append(spelt[-2])
            elif spelt and kinds.get(spelt[-1]) is Names and _is_input(word):
                spelt.append("")
            spelt.append(word)
        return super().parse_args(ctx, spelt)


def _is_input(word: str) -> bool:
    path = Path(word)
    is_like_a_path = path.suffix or path.name != word
    return word == STDIN or bool(is_like_a_path and os.path.exists(word))  # noqa: PTH110


def together(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda done, add: add(done), reversed(decorators), command)


def output(purpose: str, **settings: Any) -> Decorator:
    return click.option("-o", "--output", "out", metavar="OUT", type=PATH, help=purpose, **settings)


def cell_size(purpose: str, required: bool = False) -> Decorator:
    return click.option("--cell-size", type=float, metavar="S", required=required, help=purpose)


def level(purpose: str) -> Decorator:
    return click.option("--level", type=int, metavar="L", help=purpose)


def positions(purpose: str) -> Decorator:
    return click.option(
        "--point", "positions", type=(float,) * 3, multiple=True, metavar="X Y Z", help=purpose
    )


device = click.option(
    "--device",
    type=click.Choice(["auto", "gpu", "cpu"]),
    default="auto",
    show_default=True,
    help="auto takes the GPU if the work is large enough to gain from it, and fits.",
)


def settled(device: str, effort_each: int, *inputs: Inputs) -> str:
    """As `device_for`. The engine may start while the inputs are read."""
    from octree_cli.engines import choice

    device = device_for(device, effort_each, *inputs)
    if effort_each:
        start_up.offer(partial(choice.start, device))
    return device


def device_for(device: str, effort_each: int, *inputs: Inputs) -> str:
    """The device for work on these inputs. A card that is wanted is woken in the background."""
    from octree_cli.engines import effort
    from octree_cli.engines.gpu.probe import require_card

    if device == "gpu":
        require_card()
    if device == "auto":
        work = effort_each and effort_each * max(own.estimated_rows() for own in inputs)
        device = "auto" if work >= effort.LEAST_FOR_A_PROCESS else "cpu"
    if device != "cpu":
        wake_first_card()
    return device


as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object a line.")


def _check_columns(_: click.Context, __: click.Parameter, columns: str | None) -> str | None:
    if columns is not None:
        from octree_cli.cloud.formats.text.columns import chosen_axes

        chosen_axes(columns, None)
    return columns


columns = click.option(
    "--columns",
    metavar="LIST",
    callback=_check_columns,
    help="For text: the columns' names in order (id,y,x,z), or the numbers of x, y and z (3,2,4).",
)

sources = click.argument("sources", metavar="SOURCE...", nargs=-1, required=True, type=PATH)

where = click.option(
    "--where",
    multiple=True,
    metavar="CONDITION",
    help="Use only the points that meet a condition, such as 'classification == 2,9' or "
    "'z < 310'. May be repeated: all must hold.",
)


def cluster(purpose: str) -> Decorator:
    return together(
        click.option(
            "--scheduler",
            metavar="local|ADDRESS",
            help=f"{purpose}: on this machine, or on a running cluster.",
        ),
        click.option("--workers", type=int, metavar="N", help="With local: how many to start."),
        click.option(
            "--memory-limit",
            type=byte_count,
            metavar="SIZE",
            help="With local: the memory of each worker, such as 4GB.",
        ),
        click.option(
            "--shard-points",
            type=point_count(MAX_SHARD_POINTS),
            metavar="N",
            help="With --scheduler: the points for one task. By default what suits the workers.",
        ),
        click.option(
            "--worker-timeout",
            default=WORKER_TIMEOUT,
            metavar="SECONDS",
            help="With --scheduler: stop after this long without a worker.  "
            f"[default: {WORKER_TIMEOUT:g}]",
        ),
    )


def cluster_settings(scheduler: str | None, given: dict[str, Any]) -> ClusterSettings | None:
    if scheduler is None:
        local = {name: given[name] for name in ("workers", "memory_limit")}
        only_with(Option("scheduler", "local"), False, **local)
        only_with(Option("scheduler"), False, shard_points=given["shard_points"])
        return None
    from octree_cli.survey.request import ClusterSettings

    return ClusterSettings(scheduler, **given)
