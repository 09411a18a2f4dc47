"""Standard streams that are closed, or whose reader has gone. Neither changes the exit code."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO


def stand_in_for_closed() -> None:
    """Python sets a stream that was closed to None."""
    sys.stdout = sys.stdout or Path(os.devnull).open("w")  # noqa: SIM115
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115


@contextmanager
def until_unread(stream: TextIO) -> Iterator[None]:
    """Leaves the block once the pipe's reader has gone, and drops whatever is printed later."""
    try:
        yield
        stream.flush()
    except OSError as error:
        on_windows = os.name == "nt" and error.errno == errno.EINVAL and error.filename is None
        if not (isinstance(error, BrokenPipeError) or on_windows):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
