"""The errors that a user can cause. Each message is one line that names the cause."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

StrPath = str | os.PathLike[str]


class OctreeError(Exception):
    """The base of this package's errors."""


class DataError(OctreeError, ValueError):
    """A file, array or argument cannot be used as given."""


class DeviceError(OctreeError):
    """The GPU was asked for and cannot be used."""


class TooLargeError(OctreeError, MemoryError):
    """The result would not fit in memory, on the disk or in 32-bit indices."""


class OutOfMemoryError(TooLargeError):
    """This engine's memory is too small; another's may do."""


class DiskFullError(TooLargeError):
    """No engine and no cluster would help."""


class ClusterError(OctreeError):
    """A Dask cluster cannot be reached, started or used."""


@contextmanager
def blaming(path: StrPath) -> Iterator[None]:
    """Put a file's name in front of any error about its contents."""
    try:
        yield
    except (DataError, TooLargeError) as error:
        if str(error).startswith((f"{path}: ", os.path.join(path, ""))):  # noqa: PTH118
            raise
        raise type(error)(f"{path}: {error}") from error.__cause__
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = os.fspath(path)
        raise
