"""Results go to stdout, as tables on a terminal and as tab-separated rows in a pipe. Notes and
progress go to stderr. rich is imported only for a terminal."""

import json
import logging
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from octree_cli.cli.streams import until_unread
from octree_cli.runtime.errors import StrPath
from octree_cli.runtime.memory import size_text

# Control codes, line and direction marks, and the stand-ins for bytes that were not UTF-8.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ROWS_AT_ONCE = 500
_LENGTH_DIGITS, _POSITION_DIGITS = 4, 10
_SECONDS_BEFORE_A_BAR = 0.2

Row = Sequence[Any]


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def note(message: str) -> None:
    with until_unread(sys.stderr):
        print(f"octree: {printable(message)}", file=sys.stderr)


class NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


def is_terminal() -> bool:
    return sys.stdout.isatty()


def seconds_since(started: float) -> float:
    return round(time.perf_counter() - started, 3)


def json_line(record: Mapping[str, Any]) -> None:
    print(json.dumps(record, allow_nan=False))


def summary(
    out: str | None, facts: Mapping[str, Any], started: float, files: Sequence[StrPath] = ()
) -> dict[str, Any]:
    """The keys that every command with an output has, around its own. A folder has `files`."""
    from octree_cli.engines.choice import last_used

    size = out and sum(Path(file).stat().st_size for file in files or [out])
    seconds = seconds_since(started)
    return {"output": out, "engine": last_used.get(), **facts, "bytes": size, "seconds": seconds}


def fields(record: Mapping[str, Any], as_json: bool = False) -> None:
    """Names with their values, one to a row."""
    if as_json:
        json_line(record)
    elif is_terminal():
        rows = [(name, value) for name, value in _flattened(record) if value is not None]
        _draw(None, [(name.replace("_", " "), for_people(name, value)) for name, value in rows])
    else:
        tab_separated(_flattened(record))


def _flattened(record: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """A list of records, such as `steps`, gives names such as `steps.1.kept`."""
    for name, value in record.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            for number, inner in enumerate(value, 1):
                yield from ((f"{name}.{number}.{key}", part) for key, part in inner.items())
        elif name == "matrix":
            yield from ((f"{name}.{number}", row) for number, row in enumerate(value, 1))
        else:
            yield name, value


def for_people(name: str, value: Any) -> Any:
    """A size in bytes with its unit, a length to 4 digits, and a position to 10."""
    if name == "bytes":
        return size_text(value)
    if isinstance(value, list):
        return [rounded(part, _POSITION_DIGITS) for part in value]
    return rounded(value, _LENGTH_DIGITS)


def rounded(value: Any, digits: int) -> Any:
    """A float to some significant digits, but to no less than a whole unit."""
    if not isinstance(value, float):
        return value
    return float(round(value) if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}")


def table(columns: Sequence[str], rows: Iterable[Row]) -> None:
    if not is_terminal():
        tab_separated([columns])
    rows = iter(rows)
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        if is_terminal():
            _draw(columns, some)
        else:
            tab_separated(some)


def _cell(value: Any, separator: str = "\t") -> str:
    if type(value) in (int, float):
        return repr(value)
    if isinstance(value, list):
        return separator.join(map(_cell, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else printable(value)


def tab_separated(rows: Iterable[Row]) -> None:
    sys.stdout.write("".join(["\t".join(map(_cell, row)) + "\n" for row in rows]))


def _draw(columns: Sequence[str] | None, rows: Sequence[Row]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    drawn = Table(
        box=box.SIMPLE_HEAD if columns else None,
        show_header=bool(columns),
        pad_edge=False,
        show_edge=False,
        collapse_padding=bool(columns),
    )
    for index, values in enumerate(zip(*rows, strict=True)):
        is_text = not columns or any(isinstance(value, str) for value in values)
        drawn.add_column(
            Text(printable(columns[index]).replace("_", " ")) if columns else "",
            justify="left" if is_text else "right",
            style="bold" if not columns and index == 0 else None,
            overflow="fold",
            # Where the terminal is narrow, headings and text wrap, and numbers do not.
            min_width=max(
                (len(_cell(v)) for v in values if isinstance(v, int | float)), default=None
            ),
        )
    for row in rows:
        drawn.add_row(*(Text(_cell(value, "  ")) for value in row))
    Console().print(drawn)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """A bar that appears only if the work takes a while."""
    due = time.monotonic() + _SECONDS_BEFORE_A_BAR
    bar = None

    def show(fraction: float) -> None:
        nonlocal bar
        if bar is None and time.monotonic() > due:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

            columns = (
                TextColumn("{task.description}", markup=False),
                BarColumn(),
                TaskProgressColumn(),
            )
            bar = Progress(*columns, console=Console(stderr=True), transient=True)
            bar.add_task(printable(label), total=1)
            shown.enter_context(bar)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=fraction)

    with ExitStack() as shown:
        yield show
