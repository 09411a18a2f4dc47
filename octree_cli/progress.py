"""How far a long read or write is. The command draws it; in Python nobody listens."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Listener = Callable[[float], None]  # takes the fraction that is done


def _unseen(label: str) -> AbstractContextManager[Listener | None]:
    return nullcontext()


display = ContextVar("display", default=_unseen)
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def task(label: str) -> Iterator[None]:
    with display.get()(label) as listener:
        token = _listener.set(listener)
        try:
            yield
        finally:
            _listener.reset(token)


def report(done: int, total: int) -> None:
    if listener := _listener.get():
        listener(done / total)
