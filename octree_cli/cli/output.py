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
from typing import Any

# Control codes, line and direction marks, and the stand-ins for bytes that were not UTF-8.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ROWS_AT_ONCE = 500
_SECONDS_BEFORE_A_BAR = 0.2

Row = Sequence[Any]


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def note(message: str) -> None:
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


def fields(record: Mapping[str, Any], as_json: bool = False) -> None:
    """Names with their values, one to a row."""
    if as_json:
        json_line(record)
    elif is_terminal():
        rows = [(name.replace("_", " "), value) for name, value in record.items()]
        _draw(None, [row for row in rows if row[1] is not None])
    else:
        _write(record.items())


def table(columns: Sequence[str], rows: Iterable[Row]) -> None:
    if not is_terminal():
        _write([columns])
    rows = iter(rows)
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        if is_terminal():
            _draw(columns, some)
        else:
            _write(some)


def _cell(value: Any, separator: str = "\t") -> str:
    if type(value) in (int, float):
        return repr(value)
    if isinstance(value, list):
        return separator.join(map(_cell, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else printable(value)


def _write(rows: Iterable[Row]) -> None:
    sys.stdout.write("".join(["\t".join(map(_cell, row)) + "\n" for row in rows]))


def _draw(columns: Sequence[str] | None, rows: Sequence[Row]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    drawn = Table(box=box.SIMPLE_HEAD if columns else None, show_header=bool(columns))
    for index, values in enumerate(zip(*rows, strict=True)):
        is_text = not columns or any(isinstance(value, str) for value in values)
        drawn.add_column(
            columns[index].replace("_", " ") if columns else "",
            justify="left" if is_text else "right",
            style="bold" if not columns and index == 0 else None,
            overflow="fold",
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
