"""Output files that appear whole or not at all."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from octree_cli.runtime.errors import DataError, StrPath


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` if the block succeeds.

    It is opened at once, so an unwritable path is refused before any work is done.
    """
    target = Path(os.path.realpath(path))  # write through a link, as the shell does
    draft = target.with_name(f".octree-{os.urandom(6).hex()}.part")
    if os.fspath(path).endswith(os.sep) or (Path(path).exists() and not target.is_file()):
        raise DataError(f"{path}: the output must be a regular file, not a folder, pipe or device")
    try:
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        nameless = _open_nameless(target.parent)
        with nameless or draft.open("x+b") as file:
            if target.exists():
                with suppress(PermissionError):  # FAT and some shares keep no permissions
                    os.chmod(file.fileno() if nameless else draft, target.stat().st_mode)  # noqa: PTH101
            yield file
            file.flush()
            if nameless:
                _give_name(file, draft)
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft), str(target)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def free_space(path: StrPath) -> int:
    return shutil.disk_usage(Path(os.path.realpath(path)).parent).free


def _open_nameless(folder: Path) -> BinaryIO | None:
    """A file that leaves nothing behind if the process is killed; None if the system has none."""
    if not hasattr(os, "O_TMPFILE") or not Path("/proc/self/fd").is_dir():
        return None
    try:
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "r+b")
    except OSError:
        return None


def _give_name(file: BinaryIO, name: Path) -> None:
    # Python follows the link only if it is given a descriptor; an absolute path ignores which.
    os.link(f"/proc/self/fd/{file.fileno()}", name, src_dir_fd=file.fileno())
