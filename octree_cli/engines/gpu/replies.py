"""A few numbers that a kernel writes straight to the host, which saves a copy."""

from typing import Any

import cupy
import cupyx
import numpy as np

from octree_cli.engines.gpu.copies import upload

_BYTES = 128


class Reply:
    """The kernel writes to `pointer`. It may count its blocks in `counter`, and must leave 0."""

    def __init__(self, unused: list[Reply]) -> None:
        self._unused, self._pinned = unused, cupyx.empty_pinned(_BYTES, np.uint8)
        self.pointer: int = self._pinned.ctypes.data
        self.counter = upload(np.zeros(1, np.uint32))
        self._sent: Any = None

    def mark_as_sent(self) -> None:
        """`take` will not wait for work that is queued after this."""
        self._sent = cupy.cuda.get_current_stream().record()

    def take(self, count: int, dtype: type[np.number[Any]]) -> list[Any]:
        """Waits for the numbers. The reply is then free for another use."""
        (self._sent or cupy.cuda.get_current_stream()).synchronize()
        numbers: list[Any] = np.frombuffer(self._pinned, dtype, count).tolist()
        self._sent = None
        self._unused.append(self)
        return numbers


class Replies:
    """They are kept, since allocating and clearing one would keep the card waiting."""

    def __init__(self) -> None:
        self._unused: list[Reply] = []

    def new(self) -> Reply:
        try:
            return self._unused.pop()
        except IndexError:
            return Reply(self._unused)
