"""Output files that appear whole or not at all."""

import atexit
import errno
import os
import shutil
import sys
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
    draft = _draft_beside(target)
    require_writable(path)
    try:
        nameless = _open_nameless(target.parent)
        with nameless or draft.open("x+b") as file:
            if target.exists():
                with suppress(PermissionError):  # FAT and some shares keep no permissions
                    os.chmod(file.fileno() if nameless else draft, target.stat().st_mode)  # noqa: PTH101
            yield file
            file.flush()
            if nameless:
                _give_name(file, draft)
        _replace(target, draft)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft), str(target)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        try_to_remove(draft)


def require_writable(path: StrPath) -> None:
    target = Path(os.path.realpath(path))
    if os.fspath(path).endswith((os.sep, "/")) or (Path(path).exists() and not target.is_file()):
        raise DataError(f"{path}: the output must be a regular file, not a folder, pipe or device")
    if any(one.exists() and not os.access(one, os.W_OK) for one in (target, target.parent)):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))


def try_to_remove(path: Path) -> bool:
    """Whether it is gone. Windows keeps a file that is open or mapped."""
    try:
        path.unlink(missing_ok=True)
    except OSError:
        return False
    return True


def open_replaceable(path: StrPath) -> BinaryIO:
    """For reading, in a way that lets `replacing` put another file in its place meanwhile."""
    if sys.platform != "win32":
        return Path(path).open("rb")
    import _winapi
    import msvcrt

    share_all = 7  # reading, writing, and removing or renaming, which `open` does not share
    try:
        handle = _winapi.CreateFile(
            os.fspath(path), _winapi.GENERIC_READ, share_all, 0, _winapi.OPEN_EXISTING, 0, 0
        )
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    return os.fdopen(msvcrt.open_osfhandle(handle, os.O_RDONLY), "rb")


def free_space(path: StrPath) -> int:
    return shutil.disk_usage(Path(os.path.realpath(path)).parent).free


def _draft_beside(target: Path) -> Path:
    return target.with_name(f".octree-{os.urandom(6).hex()}.part")


def _replace(target: Path, draft: Path) -> None:
    """Windows does not replace a mapped file, but lets it be moved aside."""
    try:
        draft.replace(target)
    except PermissionError:
        if not target.exists():
            raise
        aside = target.rename(_draft_beside(target))
        try:
            draft.replace(target)
        except BaseException:
            aside.rename(target)
            raise
        if not try_to_remove(aside):
            atexit.register(try_to_remove, aside)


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
