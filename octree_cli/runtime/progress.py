"""Progress of long tasks. The command draws a bar; in Python, reports are ignored."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass

Listener = Callable[[float], None]  # takes the fraction that is done


@dataclass
class _Task:
    listener: Listener
    start: float = 0  # the fractions of the task that reports now lie between
    stop: float = 1


def _no_display(label: str) -> AbstractContextManager[Listener | None]:
    return nullcontext()


display = ContextVar("display", default=_no_display)
_task: ContextVar[_Task | None] = ContextVar("task", default=None)


@contextmanager
def task(label: str) -> Iterator[None]:
    with display.get()(label) as listener:
        token = _task.set(listener and _Task(listener))
        try:
            yield
        finally:
            _task.reset(token)


def begin_part(start: int, stop: int, total: int) -> None:
    """Later reports are about the part of the task from `start` to `stop`."""
    if (current := _task.get()) and total:
        current.start, current.stop = start / total, stop / total
        report(0, 1)


def report(done: int, total: int) -> None:
    if current := _task.get():
        current.listener(current.start + (current.stop - current.start) * done / total)
